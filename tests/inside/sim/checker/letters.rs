//! What a run is told, by steering and by reports, its model reads exactly once.

use super::commits::Seen;
use super::*;
use crate::inside::sim::coverage::{Coverage, Rare};

#[derive(Clone, Default)]
pub(super) struct Tray {
    /// Steering that its sender has been told will arrive, and that is not in the transcript yet.
    steering: Vec<String>,
    /// How much of that the run has taken from its inbox.
    taken: usize,
    /// Whole batches that are not in the transcript yet.
    batches: Vec<Vec<RunId>>,
    /// What is in the transcript.
    pub read: Vec<String>,
}

impl Tray {
    pub fn has_unread(&self) -> bool {
        self.taken > 0 || !self.batches.is_empty()
    }

    pub fn is_owed_steering(&self) -> bool {
        !self.steering.is_empty()
    }
}

impl KnownCall {
    /// Its result is to be its children's reports.
    pub(super) fn joins(&self) -> bool {
        !self.children.is_empty() && self.call.arguments["wait"] == true
    }
}

impl Checker {
    /// Its report waits for its owner's next model call.
    pub(super) fn is_in_tray(&self, id: RunId) -> bool {
        let owner = self.runs[&id].kin.as_ref().and_then(|kin| kin.owner);
        owner.is_some_and(|owner| self.runs[&owner].tray.batches.iter().any(|it| it.contains(&id)))
    }

    /// The call that a run is carrying out itself.
    pub(super) fn call_in_hand(&self, id: RunId) -> Option<&KnownCall> {
        let is_open = |it: &&KnownCall| it.start_stored && it.result.is_none() && !it.joins();
        self.calls.values().filter(|it| it.run == id).find(is_open)
    }

    pub(super) fn steered(
        &mut self,
        seen: &Seen,
        target: RunId,
        text: &str,
        coverage: &mut Coverage,
    ) {
        let Author::Run { id, at, .. } = seen.author else { panic!("steering by no run") };
        let call = &self.call_in_hand(*id).expect("steering that no model asked for").call;
        assert!(
            text.contains(call.arguments["message"].as_str().unwrap())
                && self.is_named(target, &call.arguments),
            "steering goes astray"
        );
        let requester = |run: RunId| at.who(&self.runs[&run].authority.requester.0);
        assert_eq!(requester(*id), requester(target), "promise 1: a run steers another's child");
        if !self.is_over(*id, target) {
            assert!(self.are_siblings(*id, target), "a run steers what is not its kin");
            assert!(text.contains("<child_output>"), "a sibling's words do not arrive as data");
            coverage.count(Rare::SteeredBySibling);
        }
        assert!(
            !self.runs[&target].is_ending,
            "promise 3: a child is steered that will read no more"
        );
        let call = self.calls.get_mut(&{ call.id }).unwrap();
        assert!(!std::mem::replace(&mut call.steered, true), "promise 2: one call steers twice");
        self.run(target).tray.steering.push(text.to_owned());
    }

    pub(super) fn check_too_late(&self, result: &str, coverage: &mut Coverage) {
        let named = result.strip_prefix("error: run ").and_then(|it| it.split_once(" is ending"));
        if let Some((child, _)) = named {
            let child = &self.runs[&child.parse().unwrap()];
            assert!(child.is_ending || child.damaged, "a child that goes on is said to be ending");
            coverage.count(Rare::SteeredTooLate);
        }
    }

    pub(super) fn took_letter(
        &mut self,
        seen: &Seen,
        id: RunId,
        sequence: u64,
        coverage: &mut Coverage,
    ) {
        let Author::Run { letters, at, .. } = seen.author else {
            panic!("another reads a run's mail")
        };
        let mail = &letters.iter().find(|it| it.sequence == sequence).unwrap().mail;
        let run = self.run(id);
        match mail {
            Some(RunMail::ChildEnded(report)) => {
                if let Some(batch) = self.heard(report.run, Some(id), at.now, coverage) {
                    let (failed, was_refused) = self.failures(&batch);
                    let run = self.run(id);
                    run.tally.failed_children += failed;
                    run.purse.was_refused |= was_refused;
                    run.tray.batches.push(batch);
                }
            }
            _ if run.ending.is_some() => {}
            Some(RunMail::Steer { is_from_sibling, .. }) => {
                run.tray.taken += 1;
                (!is_from_sibling).then(|| run.circles.reset());
            }
            Some(RunMail::Answered { answer, .. })
                if answer.choice != Choice::Deny || answer.note.is_some() =>
            {
                run.circles.reset()
            }
            Some(RunMail::Cancel { is_quiet: true, .. }) => {
                run.kin.iter_mut().for_each(|kin| kin.is_quiet = true)
            }
            _ => {}
        }
    }

    /// A text has joined its transcript.
    pub(super) fn was_told(&mut self, id: RunId, text: &str, coverage: &mut Coverage) {
        let KnownRun { tray, damaged, .. } = &self.runs[&id];
        if let Some(place) = tray.steering.iter().position(|it| it == text) {
            assert!(place == 0 || *damaged, "steering is read out of its order");
            let tray = &mut self.run(id).tray;
            tray.steering.remove(place);
            tray.taken -= 1;
            coverage.count(Rare::Steered);
        } else if self.take_batch(id, text) {
            coverage.count(Rare::ReportAsMessage);
        } else {
            assert!(
                self.runs[&id].damaged,
                "promise 4: a run reads something twice, or that nobody sent"
            );
        }
        self.run(id).story.hear(text);
        self.run(id).tray.read.push(text.to_owned());
    }

    /// False if the text tells of no batch that the run is owed.
    fn take_batch(&mut self, id: RunId, text: &str) -> bool {
        let batches = &self.runs[&id].tray.batches;
        let Some(place) = batches.iter().position(|batch| self.tells_of(text, batch)) else {
            return false;
        };
        let batch = self.run(id).tray.batches.remove(place);
        self.take_in(&batch, text);
        true
    }

    /// For the result of a call that waits. False if it was given up, and the reports come later.
    pub(super) fn joined(
        &mut self,
        id: CallId,
        status: CallStatus,
        text: &str,
        coverage: &mut Coverage,
    ) -> bool {
        let KnownCall { run, children, .. } = self.calls[&id].clone();
        if !children.iter().all(|it| self.kin(*it).is_heard) {
            self.run(run).must_stop = true;
            return false;
        }
        let any_completed = (self.failures(&children).0 as usize) < children.len();
        assert!(
            (self.take_batch(run, text) && any_completed == (status == CallStatus::Ok))
                || self.runs[&run].damaged,
            "promise 5: the result of a wait is not its children's, in their order"
        );
        coverage.count(Rare::ReportAsResult);
        true
    }
}
