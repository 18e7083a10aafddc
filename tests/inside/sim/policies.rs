//! Policies as their authors mean them. The service gets them as text, and the checker as data.

use fastrand::Rng;

use super::model::LOOK;
use crate::domain::{Address, Choice, Permission};

/// One of each kind of tool.
pub const TOOLS: [&str; 9] = [
    "shell",
    "file_write",
    "file_read",
    "spawn_agent",
    "check_agent_run",
    "send_to_agent",
    "ask_user",
    "tool_output_read",
    "report_failure",
];
/// The commands that can have a rule of their own.
const COMMANDS: [&str; 3] = ["git push", "git fetch", "deploy"];
const LOANS: [&[&str]; 3] = [&[], &["KEY"], &["KEY", "TOKEN"]];
const SUBJECTS: usize = TOOLS.len() + COMMANDS.len();

pub fn approvers_channel() -> Address {
    Address { platform: "slack".into(), channel: "OPS".into(), thread: String::new() }
}

/// Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub effect: Permission,
    /// With none, it is the requester's to answer.
    pub approvers: &'static [&'static str],
    pub quorum: usize,
    pub excludes_requester: bool,
    pub expires: Option<i64>,
    pub remind: Option<i64>,
    pub posts_elsewhere: bool,
    pub choices: Option<&'static [Choice]>,
    pub always_by_ops: bool,
    pub grant_expires: Option<i64>,
    pub escalates: bool,
    pub lends: &'static [&'static str],
}

impl Rule {
    pub const fn plain(effect: Permission) -> Self {
        Self {
            effect,
            approvers: &[],
            quorum: 1,
            excludes_requester: false,
            expires: None,
            remind: None,
            posts_elsewhere: false,
            choices: None,
            always_by_ops: false,
            grant_expires: None,
            escalates: false,
            lends: &[],
        }
    }

    fn draw(subject: &str, effect: Permission, rng: &mut Rng) -> Self {
        let mut rule = Self::plain(effect);
        if subject == "deploy" && effect != Permission::Deny {
            rule.lends = rng.choice(LOANS).unwrap();
        }
        // A rule for all of `shell` would bear on each command as well.
        if effect != Permission::Ask || subject == "shell" {
            return rule;
        }
        let mut sometimes = |seconds| (rng.u8(..4) == 0).then(|| rng.i64(seconds));
        (rule.expires, rule.remind) = (sometimes(5..90), sometimes(20..60));
        rule.grant_expires = sometimes(5..60);
        (rule.posts_elsewhere, rule.escalates) = (rng.u8(..4) == 0, rng.u8(..4) == 0);
        if rng.u8(..5) < 2 {
            let lists =
                [&["role:ops"][..], &["role:ops", "requester"], &["bob", "slack:U9", "admin"]];
            rule.approvers = rng.choice(lists).unwrap();
            (rule.quorum, rule.excludes_requester) = (rng.usize(1..3), rng.u8(..3) == 0);
        } else {
            use Choice::{Always, Once, Session};
            let lists = [&[Once][..], &[Once, Session], &[Once, Always], &[Once, Session, Always]];
            rule.choices = rng.choice(lists).filter(|_| rng.bool());
            rule.always_by_ops = rng.u8(..4) == 0;
        }
        rule
    }

    fn keys(&self) -> String {
        let seconds = |key, span: Option<i64>| span.map(|span| format!("{key} = '{span}s'"));
        let flag = |is_set: bool, line: &str| is_set.then(|| line.to_owned());
        let Self { effect, approvers, quorum, lends, .. } = self;
        let words = |choices: &[Choice]| choices.iter().map(|it| it.as_str()).collect::<Vec<_>>();
        let lines = [
            Some(format!("effect = '{effect}'")),
            (!approvers.is_empty())
                .then(|| format!("approvers = {approvers:?}\nquorum = {quorum}")),
            flag(self.excludes_requester, "exclude_requester = true"),
            seconds("expires", self.expires),
            seconds("remind", self.remind),
            seconds("grant_expires", self.grant_expires),
            flag(self.posts_elsewhere, "post_to = 'slack:OPS'"),
            self.choices.map(|choices| format!("choices = {:?}", words(choices))),
            flag(self.always_by_ops, "always_by = 'role:ops'"),
            flag(self.escalates, "unattended = 'escalate'"),
            (!lends.is_empty()).then(|| format!("lend.secrets = {lends:?}")),
        ];
        lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }
}

/// One audience's policy: a rule, or none, for each tool and each command.
#[derive(Clone, Copy)]
pub struct Rules([Option<Rule>; SUBJECTS]);

pub fn subjects() -> impl Iterator<Item = &'static str> {
    TOOLS.into_iter().chain(COMMANDS)
}

impl Rules {
    /// What has side effects asks, and the rest is allowed.
    pub fn draw(rng: &mut Rng) -> Self {
        let mut rules = Self([None; SUBJECTS]);
        for (slot, subject) in rules.0.iter_mut().zip(subjects()) {
            let is_harmless = TOOLS[2..].contains(&subject);
            let effect = if is_harmless { Permission::Allow } else { Permission::Ask };
            *slot = Some(Rule::draw(subject, effect, rng));
        }
        rules
    }

    pub fn get(&self, subject: &str) -> Option<Rule> {
        self.0[subjects().position(|known| known == subject)?]
    }

    pub fn slot(&mut self, subject: &str) -> &mut Option<Rule> {
        &mut self.0[subjects().position(|known| known == subject).unwrap()]
    }

    pub fn edit(&mut self, subject: &str, rng: &mut Rng) {
        use Permission::{Allow, Ask, Deny};
        let effect = rng.choice([None, Some(Allow), Some(Deny), Some(Ask), Some(Ask), Some(Ask)]);
        let slot = self.slot(subject);
        match slot {
            // Any other change would mostly be what makes the call ask again.
            Some(rule) if subject == "deploy" && rule.effect == Ask && rng.bool() => {
                rule.lends = LOANS[2]
            }
            _ => *slot = effect.unwrap().map(|effect| Rule::draw(subject, effect, rng)),
        }
    }

    pub fn text(&self) -> String {
        let mut tools = "[tools]\n".to_owned();
        let mut rules =
            format!("[[rule]]\ncommand = '{LOOK}'\nread_only = true\neffect = 'allow'\n");
        for (subject, rule) in subjects().filter_map(|it| Some((it, self.get(it)?))) {
            if COMMANDS.contains(&subject) {
                rules += &format!("[[rule]]\ncommand = '{subject}'\n{}\n", rule.keys());
                continue;
            }
            tools += &format!("{subject} = '{}'\n", rule.effect);
            if rule.effect == Permission::Ask && subject != "shell" {
                rules += &format!("[[rule]]\ntool = '{subject}'\n{}\n", rule.keys());
            }
        }
        tools + &rules
    }
}
