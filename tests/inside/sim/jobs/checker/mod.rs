//! Follows every commit, and calls nothing of the machines, the policy or the schedules.

mod consent;
mod deliveries;
mod occurrences;

use std::collections::{BTreeMap, BTreeSet};

use self::deliveries::Owed;
use self::occurrences::KnownReminder;
pub use self::occurrences::{Beat, Wish};
use super::Seen;
use super::service::{Author, Write};
use crate::domain::*;
use crate::inside::sim::chat::ChatState;
use crate::inside::sim::coverage::Coverage;
use crate::inside::sim::tables::Tables;

pub struct Checker {
    pub commits: u64,
    pub coverage: Coverage,
    home: SessionId,
    /// A child's request holds reminders.
    holds: bool,
    reminders: BTreeMap<ReminderId, KnownReminder>,
    runs: BTreeMap<RunId, KnownRun>,
    requests: BTreeMap<ApprovalId, KnownRequest>,
    grants: BTreeMap<OrderKey, Grant>,
    started: BTreeSet<CallId>,
    owed: BTreeMap<FiringId, Owed>,
}

struct KnownRun {
    /// The firing that it goes back to, through any parents and notices.
    cause: Option<(ReminderId, FiringId)>,
    /// It is that firing's own run.
    is_fired: bool,
    is_child: bool,
    session: SessionId,
    check: Checking,
    /// The commit of its end, and whether it completed.
    end: Option<(u64, bool)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Checking {
    Needless,
    Pending,
    Passed,
    Quiet,
}

struct KnownRequest {
    call: CallId,
    /// It is of a child of the owner's conversation.
    can_hold: bool,
    opened: u64,
    settled: Option<u64>,
    is_approved: bool,
}

impl Checker {
    pub fn new(home: SessionId, holds: bool) -> Self {
        Self {
            commits: 0,
            coverage: Coverage::default(),
            home,
            holds,
            reminders: BTreeMap::new(),
            runs: BTreeMap::new(),
            requests: BTreeMap::new(),
            grants: BTreeMap::new(),
            started: BTreeSet::new(),
            owed: BTreeMap::new(),
        }
    }

    pub fn committed(&mut self, write: &Write) {
        self.commits += 1;
        self.follow_reminders(write);
        for change in &write.changes {
            if let Change::Run(run) = change {
                self.follow_run(run, write);
            }
        }
        self.follow_consent(write);
        self.follow_deliveries(write);
    }

    fn follow_run(&mut self, run: &Run, write: &Write) {
        if !self.runs.contains_key(&run.id) {
            let known = self.birth(run, write);
            self.runs.insert(run.id, known);
        }
        let known = self.runs.get_mut(&run.id).unwrap();
        let Some(ending) = run.ending().filter(|_| known.end.is_none()) else {
            return;
        };
        known.end = Some((self.commits, ending.failure.is_none()));
        let Some((reminder, firing)) = known.cause.filter(|_| known.is_fired) else {
            return;
        };
        let status = match (ending.reason(), known.check) {
            (None, Checking::Quiet) => {
                self.coverage.count(Seen::Quiet);
                FiringStatus::Quiet
            }
            (None, Checking::Pending) => panic!("a run completed without its check"),
            (Some(Reason::CheckFailed), check) => {
                assert!(check != Checking::Needless, "`check_failed` for a run with no check");
                self.coverage.count(Reason::CheckFailed);
                FiringStatus::Failed
            }
            _ => ending.outcome().into(),
        };
        let is_told = updates(write, firing)
            .any(|it| matches!(it, FiringUpdate::Ended { status: told, .. } if *told == status));
        assert!(is_told, "a job's history does not get `{status}` with its run's end");
        let has_news = !ending.output.is_empty() || ending.failure.is_some();
        let is_sent = updates(write, firing).any(|it| matches!(it, FiringUpdate::Delivery(_)));
        if has_news || is_sent {
            self.owe(firing, Some(run.id), self.reminders[&reminder].wish.deliver.clone());
        }
    }

    fn birth(&self, run: &Run, write: &Write) -> KnownRun {
        let fired = firings(write).find(|it| it.run == Some(run.id)).map(|it| match it.job {
            JobId::Reminder(reminder) => (reminder, it.id),
            JobId::Hook(_) => unreachable!(),
        });
        let source = run.parent().or_else(|| run.notice()?.children.first().copied());
        assert!(
            fired.is_some() || source.is_some() || write.author == Author::Person,
            "a run came to be without the claim of an occurrence"
        );
        let checks = fired.is_some_and(|(id, _)| self.reminders[&id].wish.checks);
        KnownRun {
            cause: fired.or_else(|| self.runs[&source?].cause),
            is_fired: fired.is_some(),
            is_child: run.child().is_some(),
            session: run.session(),
            check: if checks { Checking::Pending } else { Checking::Needless },
            end: None,
        }
    }

    /// A result may yet be lost, so this is only the best that can become of a check.
    pub fn exited(&mut self, run: RunId, code: u8) {
        let known = self.runs.get_mut(&run).unwrap();
        if known.check == Checking::Pending && code < 2 {
            known.check = if code == 0 { Checking::Passed } else { Checking::Quiet };
        }
    }

    pub fn at_end(&mut self, tables: &Tables, chat: &ChatState) {
        assert!(self.runs.values().all(|run| run.end.is_some()), "liveness: a run never ends");
        self.nothing_is_owed(tables, chat);
    }
}

fn firings(write: &Write) -> impl Iterator<Item = &Firing> {
    write.changes.iter().filter_map(|change| match change {
        Change::Firing(firing) => Some(&**firing),
        _ => None,
    })
}

fn updates(write: &Write, of: FiringId) -> impl Iterator<Item = &FiringUpdate> {
    write.changes.iter().filter_map(move |change| match change {
        Change::FiringUpdate(firing, update) if *firing == of => Some(&**update),
        _ => None,
    })
}
