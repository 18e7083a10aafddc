//! Makes the records of a backup safe to go on from. The service that it was taken from may
//! have gone on too, and run calls that the backup shows as still to come.

use std::collections::BTreeSet;

use crate::domain::Time;
use crate::domain::{
    Approval, ApprovalState, Errand, Phase, Post, Record, RequestKind, RunId, RunMail, Stage,
};

pub struct Restoration {
    now: Time,
    /// Runs that could start a call with no further word from anyone, and damaged ones,
    /// which nothing else would wake.
    poised: BTreeSet<RunId>,
}

impl Restoration {
    pub fn at(now: Time) -> Self {
        Self { now, poised: BTreeSet::new() }
    }

    /// What to store for one record of the backup.
    pub fn adapt(&mut self, mut record: Record) -> Vec<Record> {
        let errands: Vec<_> = match &mut record {
            Record::Run(run) => {
                run.live_in = None;
                let at_rest = |stage: &Stage| {
                    matches!(stage, Stage::Asked(_) | Stage::Joined(..) | Stage::Done)
                };
                let under_way = run.batch().is_some_and(|batch| !batch.stages.iter().all(at_rest));
                if under_way || run.phase == Phase::Damaged {
                    self.poised.insert(run.id);
                }
                run.parent()
                    .iter()
                    .map(|_| Errand::Folder { session: run.session(), run: run.id })
                    .collect()
            }
            Record::RunMail(run, RunMail::Answered { .. } | RunMail::Expired(_)) => {
                self.poised.insert(*run);
                Vec::new()
            }
            // Its prompt may show an answer or a result from after the backup.
            Record::Approval(approval) if is_unfinished(approval) => {
                approval.may_have_run |=
                    approval.settlement.is_none() && approval.kind == RequestKind::Approval;
                let places = approval.authority.address.iter().chain(&approval.terms.post_to);
                let redraw = |address| Errand::Chat { address, post: Post::Prompt(approval.id) };
                places.cloned().map(redraw).collect()
            }
            Record::Reminder(reminder) => {
                reminder.restored_at = Some(self.now);
                Vec::new()
            }
            _ => Vec::new(),
        };
        [record].into_iter().chain(errands.into_iter().map(Record::Errand)).collect()
    }

    /// To be stored last, so that each letter stands behind the answers from before the
    /// backup and ahead of any that are given after it.
    pub fn finish(self) -> Vec<Record> {
        self.poised.into_iter().map(|run| Record::RunMail(run, RunMail::Restored)).collect()
    }
}

fn is_unfinished(approval: &Approval) -> bool {
    matches!(approval.state(), ApprovalState::Open | ApprovalState::Approved)
        && approval.call_status.is_none()
}
