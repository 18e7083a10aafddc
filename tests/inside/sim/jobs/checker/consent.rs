//! With nobody there, a gated call runs only on a grant or an answer.

use super::super::service::{Author, Write};
use super::super::{ALLOWED, ESCALATED, Seen, owners_chat};
use super::{Checker, Checking, KnownRequest, updates};
use crate::domain::*;
use crate::machine::Effect;

fn command(call: &ToolCall) -> &str {
    call.arguments["command"].as_str().unwrap()
}

impl Checker {
    pub(super) fn follow_consent(&mut self, write: &Write) {
        for change in &write.changes {
            match change {
                Change::Ask(approval) => self.asked(approval, write),
                Change::Settle(id, settlement) => {
                    let request = self.requests.get_mut(id).unwrap();
                    request.settled = Some(self.commits);
                    request.is_approved = write.author == Author::Person
                        && settlement.answer().is_some_and(|it| it.choice != Choice::Deny);
                }
                Change::Stand(Order::Grant(grant)) => {
                    assert_eq!(write.author, Author::Person, "a grant that nobody gave");
                    self.grants.insert(grant.key(), (**grant).clone());
                }
                Change::Lift(key) => drop(self.grants.remove(key)),
                _ => {}
            }
        }
        let Author::Actor(ActorId::Run(run)) = write.author else {
            return;
        };
        self.follow_denials(run, write);
        for effect in &write.effects {
            match effect {
                Effect::RunTool(call, _) => self.starts(run, call),
                Effect::CallModel => assert!(
                    matches!(self.runs[&run].check, Checking::Needless | Checking::Passed),
                    "the model is woken, though the check did not say so"
                ),
                _ => {}
            }
        }
    }

    fn asked(&mut self, approval: &Approval, write: &Write) {
        let run = &self.runs[&approval.run];
        if run.cause.is_some() {
            assert_eq!(command(&approval.call), ESCALATED, "a job asks where no rule escalates");
            let address = approval.authority.address.clone().unwrap_or_else(owners_chat);
            let prompt = Errand::Chat { address, post: Post::Prompt(approval.id) };
            let is_shown =
                write.changes.iter().any(|it| matches!(it, Change::Errand(it) if *it == prompt));
            assert!(is_shown, "a job's request is not shown to its owner");
        }
        let request = KnownRequest {
            call: approval.call.id,
            can_hold: self.holds && run.is_child && run.session == self.home,
            opened: self.commits,
            settled: None,
            is_approved: false,
        };
        self.requests.insert(approval.id, request);
    }

    fn follow_denials(&mut self, run: RunId, write: &Write) {
        let is_denial = |change: &Change| {
            matches!(change, Change::Audit(AuditRecord {
                fact: Fact::Decision { effect: Permission::Deny, rules, .. }, ..
            }) if rules.iter().any(|it| it == "approval_required_unattended"))
        };
        let run = &self.runs[&run];
        if let Some((_, firing)) = run.cause.filter(|_| write.changes.iter().any(is_denial)) {
            let is_told = updates(write, firing).any(|it| matches!(it, FiringUpdate::Refused(_)));
            assert!(is_told, "a job's history does not show what was refused");
            self.coverage.count(if run.is_child { Seen::ChildDenied } else { Seen::Denied });
        }
    }

    fn starts(&mut self, run: RunId, call: &ToolCall) {
        assert!(self.started.insert(call.id), "promise 2: a call starts twice");
        let run = &self.runs[&run];
        let Some((reminder, _)) = run.cause.filter(|_| command(call) != ALLOWED) else {
            return;
        };
        if self.requests.values().any(|it| it.call == call.id && it.is_approved) {
            let seen = if run.is_child { Seen::ChildAnswered } else { Seen::Answered };
            return self.coverage.count(seen);
        }
        let covers = |grant: &Grant| {
            let (Shape::Leading(words) | Shape::Exact(words)) = &grant.shape else {
                return false;
            };
            words.join(" ") == command(call)
                && !matches!(grant.extent, Extent::Session { .. })
                && grant.job.as_ref().is_none_or(|job| *job == JobId::Reminder(reminder))
        };
        assert!(
            self.grants.values().any(covers),
            "promise 1: a job's gated call runs with no grant and no answer"
        );
        self.coverage.count(Seen::Granted);
    }
}
