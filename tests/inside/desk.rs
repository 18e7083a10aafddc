//! One session and its runs, stepped by hand.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::sim::store::MemoryStore;
use super::sim::world::{LAYOUT, at_once};
use crate::config::parse_policy;
use crate::domain::sample::id;
use crate::domain::*;
use crate::machine::{
    self, Effect, Env, Input, NewAnswer, NewSession, RunMachine, Said, SessionMachine,
};
use crate::policy::{Files, Policy, Site};
use crate::runtime::load::{self, Asker};
use crate::runtime::model_call::{Next, prepare};
use crate::store::Store;
use crate::store::conformance::commit;
use crate::tools::Toolbox;

pub const SECRET: &str = "swordfish";

/// A disk on which every path holds this text.
pub struct OneFile(pub String);

impl Files for OneFile {
    fn text(&self, _: &Path) -> Result<String, String> {
        Ok(self.0.clone())
    }

    fn without_secrets(&self, text: String) -> String {
        text.replace(SECRET, "[redacted]")
    }
}

pub struct Desk {
    pub file: OneFile,
    pub store: MemoryStore,
    pub delegation: Delegation,
    pub bounds: Bounds,
    pub now: Time,
    /// The model's, in tokens.
    pub window: u64,
    recent: load::Recent,
    pub draining: bool,
    policy: Policy,
    tools: Toolbox,
    pub catalog: Catalog,
    machines: BTreeMap<RunId, RunMachine>,
    /// The effects that each run has asked for and that are left to the test.
    pub effects: BTreeMap<RunId, Vec<Effect>>,
    ids: u128,
}

impl Desk {
    pub fn new(audience: Audience, tools: &str) -> Self {
        let agent = Agent {
            name: "worker".into(),
            description: "Does one job.".into(),
            prompt: "You are the worker.".into(),
            ..Agent::default()
        };
        let mut desk = Self {
            file: OneFile(String::new()),
            store: MemoryStore::new(),
            delegation: Delegation { max_children: 2, ..Delegation::default() },
            bounds: Bounds::default(),
            now: Time::UNIX_EPOCH,
            window: 100_000,
            recent: Default::default(),
            draining: false,
            policy: parse_policy("", &LAYOUT).unwrap(),
            tools: Toolbox::new(),
            catalog: Catalog {
                agents: [(agent.name.clone(), Arc::new(agent))].into(),
                conventions: "House rules.".into(),
                persona: "A persona.".into(),
                ..Catalog::default()
            },
            machines: BTreeMap::new(),
            effects: BTreeMap::new(),
            ids: 0,
        };
        desk.set_policy(tools);
        desk.commit(
            NewSession::plain(audience, PersonId("alice".into()), None)
                .into_changes(id(1), Time::UNIX_EPOCH),
        );
        desk
    }

    pub fn set_policy(&mut self, tools: &str) {
        self.set_whole_policy(&format!("[tools]\n{tools}"));
    }

    pub fn set_whole_policy(&mut self, text: &str) {
        self.policy = parse_policy(text, &LAYOUT).unwrap();
    }

    fn with_env<T>(&mut self, step: impl FnOnce(&Env) -> T) -> T {
        self.ids += 0x10;
        step(&Env {
            now: self.now,
            bounds: &self.bounds,
            jobs: &JobSettings::default(),
            ids: IdMint::new(id(self.ids)),
            epoch: self.store.epoch(),
            policy: &self.policy,
            standing: &at_once(self.store.orders()).unwrap().into_iter().collect(),
            people: &["alice", "bob"]
                .map(|name| Person::unlisted(PersonId(name.into())))
                .into_iter()
                .collect(),
            site: Site { layout: &LAYOUT, files: &self.file, tools: self.tools.infos() },
            shelf: &Arc::new(self.catalog.clone()),
            model_named: &|name, _| name.contains('/').then(|| name.to_owned()),
            delegation: &self.delegation,
            touring: false,
            draining: self.draining,
        })
    }

    /// Commits, and then lets every machine that has mail or has yet to start take its step.
    pub fn commit(&mut self, changes: Vec<Change>) {
        at_once(commit(&self.store, changes)).unwrap();
        for actor in at_once(self.store.actors_with_work()).unwrap() {
            match actor {
                ActorId::Session(session) => {
                    let (mut machine, letters) =
                        (self.session(), at_once(self.store.session_inbox(session)).unwrap());
                    let changes = self.with_env(|env| machine.read(letters, env));
                    return self.commit(changes);
                }
                ActorId::Run(run) => {
                    let letters = at_once(self.store.run_inbox(run)).unwrap();
                    if !letters.is_empty() || !self.machines.contains_key(&run) {
                        return self.step(run, Input::Mail(letters));
                    }
                }
            }
        }
    }

    fn session(&self) -> SessionMachine {
        at_once(load::session(&self.store, id(1))).unwrap().unwrap()
    }

    pub fn step(&mut self, run: RunId, input: Input) {
        let mut machine = self
            .machines
            .remove(&run)
            .unwrap_or_else(|| at_once(load::run(&self.store, run)).unwrap());
        let step = self.with_env(|env| machine.step(input, env)).unwrap();
        self.machines.insert(run, machine);
        self.commit(step.changes);
        for effect in step.effects {
            match effect {
                Effect::Proceed => self.step(run, Input::Proceeded),
                Effect::AwaitSlot => self.step(run, Input::Admitted),
                Effect::Inquire(inquiry) => {
                    let input = at_once(load::inquire(&self.store, &self.asker(run), inquiry));
                    self.step(run, Input::Found(input.unwrap()))
                }
                other => self.effects.entry(run).or_default().push(other),
            }
        }
    }

    fn asker(&self, run: RunId) -> Asker<'_> {
        let machine = &self.machines[&run];
        Asker {
            recent: &self.recent,
            run: machine.run(),
            setup: machine.setup(),
            budgets: &self.bounds.budgets,
            now: self.now,
        }
    }

    /// What the runtime would do for the model call in hand.
    pub fn prepare(&self, run: RunId) -> Next {
        at_once(prepare(&self.store, &self.asker(run), self.window)).unwrap()
    }

    /// Ends the first of its calls that is under way.
    pub fn end_tool(&mut self, run: RunId, result: ToolResult) {
        let batch = self.run(run).batch().unwrap().clone();
        let Message::Reply(reply) = self.store.tables().messages[&(run, batch.reply)].clone()
        else {
            panic!("no reply")
        };
        let started = batch.stages.iter().position(|it| matches!(it, Stage::Started(_))).unwrap();
        self.step(run, Input::ToolEnded(reply.calls[started].id, result));
    }

    pub fn crash(&mut self) {
        self.store.tables().epoch.0 += 1;
        self.machines.clear();
        self.commit(Vec::new());
    }

    pub fn try_say(&mut self, by: &str, text: &str) -> Option<RunId> {
        let (mut session, said) = (
            self.session(),
            Said {
                by: PersonId(by.into()),
                text: text.into(),
                unattended: false,
                claim: None,
                enclosed: Default::default(),
            },
        );
        let (run, changes) = self.with_env(|env| session.hear(said, env)).ok()?;
        self.commit(changes);
        Some(run)
    }

    pub fn say(&mut self, text: &str) -> RunId {
        self.try_say("alice", text).unwrap()
    }

    pub fn reply(&mut self, run: RunId, text: &str, calls: &[(&str, Value)]) {
        let call = |(tool, arguments): &(&str, Value)| {
            self.ids += 0x10;
            ToolCall {
                id: id(self.ids),
                tool: tool.to_string(),
                arguments: arguments.clone(),
                provider_id: String::new(),
                extra: Map::new(),
            }
        };
        let (model, usage) = (
            ModelName { name: "test".into(), scripted: true },
            Usage { output_tokens: 10, ..Usage::default() },
        );
        let reply = Reply {
            text: text.into(),
            calls: calls.iter().map(call).collect(),
            truncated: false,
            usage,
            model,
            context_size: 0,
            window: None,
            prefix: Digest([0; 32]),
            extra: Map::new(),
        };
        let spent = vec![Spend { model: "test".into(), usage }];
        self.step(run, Input::Replied(Attempt { reply: Ok(reply), spent }));
    }

    pub fn fail(&mut self, run: RunId, reason: Reason) {
        let reply = Err(Failure::new(reason, "it broke"));
        self.step(run, Input::Replied(Attempt { reply, spent: Vec::new() }));
    }

    pub fn answer(&mut self, run: RunId, choice: Choice, note: Option<&str>) {
        let request = self
            .store
            .tables()
            .open_approvals()
            .find(|request| request.run == run)
            .cloned()
            .unwrap();
        let requester = Person::unlisted(request.authority.requester.clone());
        let verdict = NewAnswer { note: note.map(str::to_owned), ..choice.into() };
        let (_, changes) =
            self.with_env(|env| machine::answer(&request, &[], &requester, &verdict, env));
        self.commit(changes);
    }

    pub fn run(&self, run: RunId) -> Run {
        self.store.tables().runs[&run].clone()
    }

    pub fn newest_run(&self) -> RunId {
        *self.store.tables().runs.keys().last().unwrap()
    }

    pub fn facts(&self) -> Vec<Fact> {
        self.store.tables().audit.values().map(|line| line.entry().unwrap().record.fact).collect()
    }

    pub fn context(&self, run: RunId) -> Context {
        let machine = &self.machines[&run];
        at_once(load::conversation(
            &self.store,
            &self.recent,
            machine.run(),
            machine.setup().clone(),
        ))
        .unwrap()
        .context
    }

    pub fn last_results(&self, run: RunId) -> Vec<ToolResult> {
        let mut entries = self.context(run).entries.into_iter().rev().map(Arc::unwrap_or_clone);
        entries
            .find_map(|entry| {
                if let Shown::Exchange { results, .. } = entry { Some(results) } else { None }
            })
            .unwrap()
    }

    /// All that the run's model is shown.
    pub fn shown(&self, run: RunId) -> String {
        let Context { setup, entries, .. } = self.context(run);
        let tools: Vec<_> = setup.tools.iter().map(|tool| tool.name.as_str()).collect();
        let entry = |entry: Shown| match entry {
            Shown::User(text) => format!("USER {text}\n"),
            Shown::Note(text) => format!("NOTE {text}\n"),
            Shown::Exchange { reply, results } => {
                let results = reply
                    .calls
                    .iter()
                    .zip(results)
                    .map(|(call, result)| format!("CALL {} -> {}\n", call.tool, result.text));
                format!("MODEL {:?}\n{}", reply.text, results.collect::<String>())
            }
        };
        format!(
            "SYSTEM {}\nTOOLS {}\n{}",
            setup.system,
            tools.join(" "),
            entries.into_iter().map(std::sync::Arc::unwrap_or_clone).map(entry).collect::<String>()
        )
    }
}
