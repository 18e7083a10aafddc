//! An owner's taking in of reports, which is the same for a session and for a run.

use super::Env;
use crate::domain::{
    Change, Cleanup, Event, EventKind, Groups, Mark, Marked, Report, Run, RunMail,
};

/// Returns the reports of the whole group once it has ended, and none before.
pub fn take(groups: &mut Groups, report: Report, changes: &mut Vec<Change>) -> Vec<Report> {
    let joining = groups.take(report);
    changes.extend(joining.released.map(|next| Change::MailRun(next, RunMail::Released)));
    joining.reports
}

/// The clock of archiving starts here.
pub fn delivered(report: &Report, env: &Env) -> impl Iterator<Item = Change> + use<> {
    let (at, run, spawn_call) = (env.now, report.run, Some(report.call));
    let event = Event { at, run, spawn_call, kind: EventKind::RunDelivered };
    let due = match report.cleanup {
        Cleanup::Keep => env.delegation.archive_after.after(at),
        Cleanup::Delete => Some(at),
    };
    let mark = due.map(|since| Change::Mark(Mark { since, subject: Marked::Archive(run) }));
    [Change::Event(report.authority.session, event)].into_iter().chain(mark)
}

/// For a mark that has come due. The child may be forgotten by now.
pub fn archive(mark: Mark, child: Option<Run>) -> Vec<Change> {
    let archived = child.filter(|run| run.ending().is_some()).map(|mut run| {
        run.child_mut().into_iter().for_each(|child| child.is_archived = true);
        run.revision += 1;
        Change::Run(Box::new(run))
    });
    [Change::Unmark(mark)].into_iter().chain(archived).collect()
}
