//! A child's report reaches its owner and nobody else, once, and together with its batch.

use super::commits::Seen;
use super::*;
use crate::inside::sim::coverage::{Coverage, Rare};
use crate::inside::sim::tables::Tables;

impl Checker {
    /// The children whose reports it has yet to read.
    pub(super) fn awaited_by(&self, id: RunId) -> impl Iterator<Item = RunId> {
        let is_awaited = move |kin: &Kin| kin.owner == Some(id) && !kin.is_heard;
        let later = self.runs.range(id..);
        later.filter(move |(_, run)| run.kin.as_ref().is_some_and(is_awaited)).map(|(id, _)| *id)
    }

    /// Such an owner may have lost what it knew of its children.
    pub(super) fn has_damaged_owner(&self, id: RunId) -> bool {
        let owner = self.runs[&id].kin.as_ref().and_then(|kin| kin.owner);
        owner.is_some_and(|owner| self.runs[&owner].damaged)
    }

    pub fn count_joins(&self, befalls: Rare, coverage: &mut Coverage) {
        let mut kin = self.runs.values().filter_map(|run| run.kin.as_ref());
        kin.any(|kin| kin.owner.is_some() && !kin.is_heard).then(|| coverage.count(befalls));
    }

    /// Returns its batch, if that is now whole. `by` is `None` for a session.
    pub(super) fn heard(
        &mut self,
        child: RunId,
        by: Option<RunId>,
        now: Time,
        coverage: &mut Coverage,
    ) -> Option<Vec<RunId>> {
        assert!(self.runs[&child].ending.is_some(), "promise 4: a report comes before the end");
        let kin = self.kin_mut(child);
        assert!(
            kin.owner == by && !std::mem::replace(&mut kin.is_heard, true),
            "promise 4: a report is read twice, or not by its owner"
        );
        let batch = self.batch_of(child).to_vec();
        let is_whole = batch.iter().all(|it| self.kin(*it).is_heard);
        let is_loose = self.has_damaged_owner(child);
        let keep = self.settings.archive_after.0;
        for member in batch.iter().filter(|_| is_whole || is_loose) {
            let kin = self.kin_mut(*member);
            let due = if kin.is_deleted() { now } else { now + keep };
            kin.archive_at.get_or_insert(due);
        }
        if is_whole && batch.len() > 1 {
            coverage.count(Rare::BatchJoined);
            (batch.last() != Some(&child)).then(|| coverage.count(Rare::JoinedOutOfOrder));
        }
        is_whole.then_some(batch)
    }

    /// Whether the text has each one's outcome, in the order of their tasks.
    pub(super) fn tells_of(&self, text: &str, batch: &[RunId]) -> bool {
        let mut rest = Some(text);
        for child in batch {
            let outcome =
                format!("- Outcome: {}", self.runs[child].ending.as_ref().unwrap().outcome());
            rest = rest
                .and_then(|rest| rest.split_once(&format!("Run {child} ("))?.1.split_once('\n'))
                .and_then(|(_, rest)| rest.strip_prefix(&outcome));
        }
        rest.is_some()
    }

    pub(super) fn take_in(&mut self, batch: &[RunId], text: &str) {
        assert!(self.tells_of(text, batch), "promise 4: a batch is not told whole and in order");
        for child in batch {
            assert!(self.kin(*child).is_heard, "promise 4: a batch is told before its end");
            self.run(*child).taken_in += 1;
            assert_eq!(self.runs[child].taken_in, 1, "promise 4: a notice too many");
        }
    }

    /// How many have failed, and whether one did for a budget.
    pub(super) fn failures(&self, batch: &[RunId]) -> (u32, bool) {
        let reasons = || batch.iter().filter_map(|it| self.runs[it].ending.as_ref()?.reason());
        (reasons().count() as u32, reasons().any(|it| it == Reason::BudgetExhausted))
    }

    pub(super) fn notice_turn(&mut self, first: RunId, opening: String) -> KnownRun {
        let batch = self.batch_of(first).to_vec();
        assert!(
            batch.iter().all(|it| !self.kin(*it).is_quiet || self.runs[it].damaged),
            "a quiet cancel calls the model"
        );
        self.take_in(&batch, &opening);
        let mut turn = KnownRun::new(self.runs[&first].authority.clone(), opening);
        turn.purse.payers.push(self.runs[&first].purse.payers[0]);
        (turn.tally.failed_children, turn.purse.was_refused) = self.failures(&batch);
        KnownRun { tells_of: batch, ..turn }
    }

    /// A line of the history may stand in for a notice only after a quiet cancel, or in a closed session.
    pub(super) fn noted(&mut self, id: RunId, line: &str, coverage: &mut Coverage) {
        if line.contains(&format!("Run {id} ("))
            && line.contains("- Outcome")
            && self.runs[&id].kin.is_some()
        {
            let batch = self.batch_of(id).to_vec();
            assert!(
                batch.iter().any(|it| self.kin(*it).is_quiet) || self.chronicle(id).is_closed,
                "promise 4: a notice opens no turn"
            );
            self.take_in(&batch, line);
            coverage.count(Rare::QuietReport);
        }
    }

    /// Only a notice of children that all completed, with nothing to count, may end without a word.
    pub(super) fn check_footer(&self, id: RunId, ending: &Ending, coverage: &mut Coverage) {
        let batch = &self.runs[&id].tells_of;
        if batch.is_empty() {
            return assert_eq!(ending.footer, None, "a footer under what is no notice");
        }
        assert_ne!(ending.output, Notice::SKIP, "the word for no post is posted");
        let is_silent = ending.failure.is_none() && ending.output.is_empty();
        let has_counts = batch.iter().any(|it| self.runs[it].tally != Tally::default());
        if is_silent && self.failures(batch).0 == 0 && !has_counts {
            coverage.count(Rare::NoticeSkipped);
            return assert_eq!(ending.footer, None, "a skipped notice is posted");
        }
        is_silent.then(|| coverage.count(Rare::SkipOverruled));
        let lines: Vec<_> = ending.footer.iter().flat_map(|footer| footer.lines()).collect();
        let is_true = |(line, child): (&&str, &RunId)| {
            let outcome = self.runs[child].ending.as_ref().unwrap().outcome();
            line.contains(&format!("status: {outcome} "))
                && line.ends_with(&format!("run: {child}"))
        };
        assert!(
            lines.len() == batch.len() && lines.iter().zip(batch).all(is_true),
            "promise 5: a footer hides how a child ended"
        );
    }

    pub(super) fn archived(&mut self, seen: &Seen, run: &Run, coverage: &mut Coverage) {
        assert!(
            run.ending() == self.runs[&run.id].ending.as_ref() && run.child().unwrap().is_archived,
            "promise 4: a run changed after its end"
        );
        let is_given_up = self.has_damaged_owner(run.id);
        let (commits, kin) = (self.commits, self.kin_mut(run.id));
        assert!(
            is_given_up || kin.archive_at.is_some_and(|due| due <= seen.now()),
            "a child is archived early"
        );
        assert!(kin.archived.replace(commits).is_none(), "a child is archived twice");
        coverage.count(if kin.is_deleted() { Rare::ArchivedAtOnce } else { Rare::Archived });
    }

    pub(super) fn is_overdue_for_archive(&self, id: RunId, now: Time) -> bool {
        let is_due =
            |kin: &Kin| kin.archived.is_none() && kin.archive_at.is_some_and(|it| it <= now);
        self.runs[&id].kin.as_ref().is_some_and(is_due) && !self.forgotten.contains(&id)
    }

    /// From its end until it is read, exactly one letter tells a run's owner of it.
    pub(super) fn check_letters(&self, tables: &Tables) {
        let is_read = |run: &KnownRun| run.kin.as_ref().map_or(run.taken_in > 0, |it| it.is_heard);
        for (id, run) in self.runs.iter().filter(|(_, run)| !is_read(run)) {
            let to_session = tables.session_mail.of(run.authority.session).filter(|(_, mail)| {
                matches!(mail, SessionMail::ChildEnded(report) if report.run == *id)
                    || matches!(mail, SessionMail::TurnEnded { run, .. } if run == id)
            });
            let to_run = |owner| {
                tables.run_mail.of(owner).filter(
                    |(_, mail)| matches!(mail, Some(RunMail::ChildEnded(it)) if it.run == *id),
                )
            };
            let letters = match run.kin.as_ref().and_then(|kin| kin.owner) {
                Some(owner) => to_run(owner).count(),
                None => to_session.count(),
            };
            assert!(
                letters == usize::from(run.ending.is_some()) || self.has_damaged_owner(*id),
                "promise 4: the outcome of run {id} and its owner's letter are not one"
            );
        }
    }
}
