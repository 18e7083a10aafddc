//! A service with people in roles, and a model that makes whatever calls a message spells out.

use super::*;

const PEOPLE: &str = "
[people.olga]
ids = ['slack:U11', 'slack:U12']
roles = ['oncall']
token = 'olga-test-token'

[people.omar]
ids = ['slack:U21']
roles = ['oncall']
token = 'omar-test-token'

[people.audrey]
roles = ['auditor', 'oncall']
token = 'audrey-test-token'
";

pub struct Office {
    service: Option<Service>,
    pub model: FakeModel,
    pub slack: FakeSlack,
    pub home: Home,
}

fn spelled_out(seen: &Seen) -> Step {
    let opening = seen.place().0;
    let calls = opening.split_once("do ").unwrap().1;
    // A job's opening goes on after its prompt.
    Step::Calls(serde_json::Deserializer::from_str(calls).into_iter().next().unwrap().unwrap())
}

/// The message that makes the model take this step.
pub fn words_for(step: Step) -> String {
    let Step::Calls(calls) = step else { panic!("only calls can be spelled out") };
    format!("do {}", json!(calls))
}

impl Office {
    /// `policy` follows `[tools]` in the team's file.
    pub fn open(policy: &str) -> Self {
        Self::prepared("", |home| home.team_policy(policy))
    }

    pub fn prepared(config: &str, prepare: impl FnOnce(&mut Home)) -> Self {
        let model = FakeModel::new([(NOTICE, vec![]), ("do [", vec![Step::From(spelled_out)])]);
        let slack = FakeSlack::start();
        let mut home = Home::with(&model, &format!("{config}\n{}{PEOPLE}", slack.config()));
        prepare(&mut home);
        Self { service: Some(home.serve()), model, slack, home }
    }

    pub fn stop(&mut self) {
        self.service = None;
    }

    /// `kill -9`, and a new start.
    pub fn crash(&mut self) {
        self.stop();
        self.service = Some(self.home.serve());
    }

    pub fn admin(&self) -> &Api {
        self.service.as_ref().unwrap()
    }

    pub fn person(&self, name: &str) -> Api {
        self.admin().with_token(&format!("{name}-test-token"))
    }

    pub fn alice(&self) -> Api {
        self.person("alice")
    }

    /// Alice's run in a new session.
    pub fn start(&self, step: Step) -> String {
        self.alice().start(&words_for(step)).1
    }

    /// Waits for the park, and returns its one request.
    #[track_caller]
    pub fn request(&self, run: &str) -> Value {
        let [id] = self.admin().parked(run).try_into().unwrap();
        self.approval(&id)
    }

    #[track_caller]
    pub fn approval(&self, id: &str) -> Value {
        expect(200, self.admin().get(&format!("/v1/approvals/{id}")))
    }

    #[track_caller]
    pub fn asks(&self, step: Step) -> Value {
        self.request(&self.start(step))
    }

    /// It ends without a park. Returns what the model was told of its last call.
    #[track_caller]
    pub fn goes(&self, step: Step) -> String {
        self.result(&self.start(step))
    }

    #[track_caller]
    pub fn result(&self, run: &str) -> String {
        self.admin().completed(run);
        self.model.last("").results().pop().unwrap()
    }

    #[track_caller]
    pub fn answer(&self, name: &str, request: &Value, body: Value) -> (u16, Value) {
        let api = if name == "admin" { self.admin().clone() } else { self.person(name) };
        let body = if body.is_string() { json!({"choice": body}) } else { body };
        api.post(&format!("/v1/approvals/{}/answer", text(&request["id"])), body)
    }

    /// Alice answers, and the run completes.
    #[track_caller]
    pub fn settle(&self, request: &Value, body: Value) -> String {
        expect(200, self.answer("alice", request, body));
        self.result(&text(&request["run"]))
    }

    pub fn exists(&self, file: &str) -> bool {
        self.home.path("workspace").join(file).exists()
    }

    /// As alice, in the thread. Returns the prompt that follows.
    #[track_caller]
    pub fn asks_in_slack(&self, step: Step) -> Value {
        let before = self.slack.workspace().messages.len();
        let words = words_for(step).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let ts = format!("1.{before}");
        self.admin().slack_event(&slack_message("U01", &ts, &format!("<@UBOT> {words}")));
        until("a prompt", || {
            let messages = self.slack.workspace().messages[before..].to_vec();
            messages.into_iter().find(|it| !buttons(it).is_empty() && it["thread_ts"] == ROOT)
        })
    }
}

/// A `[[rule]]` table.
pub fn rule(id: &str, effect: &str, more: &str) -> String {
    format!("\n[[rule]]\nid = '{id}'\neffect = '{effect}'\n{}\n", more.replace("; ", "\n"))
}
