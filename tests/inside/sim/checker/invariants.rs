//! What must be true of the stored state after every step, and once
//! the world has come to rest.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::Acknowledged;
use crate::domain::*;
use crate::inside::sim::chat::Shows;
use crate::inside::sim::coverage::Rare;
use crate::inside::sim::work::Work;
use crate::inside::sim::world::World;

impl World {
    pub fn check_invariants(&mut self) {
        self.check_actors();
        if !std::mem::take(&mut self.checker.unchecked) {
            return;
        }
        let (tables, checker) = (self.store.tables(), &self.checker);
        checker.check_meters(&tables);
        for acknowledged in &checker.acknowledged {
            let (run, kept) = match acknowledged {
                Acknowledged::Message(run) => (run, tables.runs.contains_key(run)),
                Acknowledged::Answer(id, run, state) => {
                    (run, tables.approvals.get(id).is_some_and(|it| it.state() == *state))
                }
            };
            assert!(
                kept || checker.forgotten.contains(run),
                "promise 3: something acknowledged of run {run} is gone"
            );
        }
        checker.check_letters(&tables);
        for approval in tables.open_approvals() {
            assert_eq!(
                tables.runs[&approval.run].state(),
                RunState::Parked,
                "promise 4: a request is open that nothing waits for"
            );
        }
        let has_floor = |run: &&Run| {
            !matches!(run.phase, Phase::Ended(_) | Phase::Damaged)
                && run.turn().is_some_and(|it| it.floor.is_some())
        };
        for run in tables.runs.values().filter(has_floor) {
            assert_eq!(
                tables.sessions[&run.session()].floor,
                Some(run.id),
                "a turn holds the floor that its session has given to another"
            );
        }
        let grants = tables.orders.values().filter_map(|order| match order {
            Order::Grant(grant) => Some((grant.id, grant.uses)),
            _ => None,
        });
        assert_eq!(
            grants.collect::<BTreeMap<_, _>>(),
            checker.grants.values().map(|grant| (grant.id, grant.uses)).collect(),
            "promise 3: the stored grants or their counts of uses are wrong"
        );
        assert_eq!(
            tables.orders.contains_key(&OrderKey::PAUSE),
            checker.paused,
            "promise 3: a pause or its end is lost"
        );
    }

    fn check_actors(&self) {
        let mut talking = Vec::new();
        for (actor, run) in self
            .process
            .actors
            .values()
            .filter_map(|actor| Some((actor, actor.run.as_ref()?.run())))
        {
            assert!(
                !matches!(run.state(), RunState::Parked | RunState::Waiting)
                    || actor.work.is_empty(),
                "promise 6: a parked or waiting run has work in hand"
            );
            if matches!(actor.work[..], [Work::Model { .. }])
                && run.parent().is_none()
                && run.phase == Phase::Thinking
            {
                assert!(
                    !talking.contains(&run.session()),
                    "two turns of one session talk to the model at once"
                );
                talking.push(run.session());
            }
        }
    }

    /// With no faults, everything goes as far as it can without people. Once they have answered, it ends.
    pub fn check_at_rest(&mut self, answered: bool) {
        let (tables, checker, chat) = (self.store.tables(), &self.checker, self.chat.state());
        assert!(
            self.process.actors.is_empty(),
            "promise 6: an actor stays loaded with nothing to do"
        );
        assert!(
            tables.run_mail.is_empty() && tables.session_mail.is_empty(),
            "liveness: mail lies unread"
        );
        assert!(
            tables
                .sessions
                .values()
                .all(|session| session.floor.is_none() && session.queue.is_empty()),
            "promise 6: a session is blocked"
        );
        let mut posted = |key: String, at: &Address, may_repeat: bool| {
            let copies =
                chat.messages.iter().filter(|it| it.key == key && it.address == *at).count();
            assert!(copies >= 1, "promise 3: the post {key} is lost");
            assert!(
                copies == 1 || !chat.searchable || may_repeat,
                "the post {key} appears {copies} times"
            );
            (copies > 1 && !chat.searchable).then(|| self.coverage.count(Rare::PostDoubled));
        };
        for (id, run) in &checker.runs {
            let Some(ending) = &run.ending else {
                let waits = tables.open_approvals().any(|approval| approval.run == *id)
                    || checker.waits_for_kin(*id);
                let is_stopped = run.cancelled
                    || checker.is_orphan(*id)
                    || checker.chronicles[&run.authority.session].is_closed;
                assert!(waits && !answered && !is_stopped, "liveness: run {id} is stuck");
                continue;
            };
            let is_in_batch = || {
                run.kin.is_some()
                    && checker.batch_of(*id).iter().any(|it| checker.runs[it].ending.is_none())
            };
            if !checker.has_damaged_owner(*id) {
                assert!(
                    run.taken_in == 1 || is_in_batch() || (!answered && checker.is_in_tray(*id)),
                    "promise 4: the owner of run {id} has not taken in its outcome"
                );
                assert!(
                    !checker.is_overdue_for_archive(*id, self.now),
                    "liveness: run {id} is not archived"
                );
            }
            if run.kin.is_none()
                && let Some(thread) = &run.authority.address
                && (ending.failure.is_some()
                    || ending.footer.is_some()
                    || !ending.output.is_empty())
            {
                // It may have ended once after the backup and once after the restore.
                let (key, is_replayed) = (format!("{id}/0"), checker.replayed.contains(id));
                let has_footer = |footer: &String| {
                    chat.messages.iter().any(|it| it.key == key && it.text.ends_with(footer))
                };
                assert!(
                    is_replayed || ending.footer.iter().all(has_footer),
                    "promise 3: a footer is not posted"
                );
                posted(key, thread, is_replayed);
            }
        }
        for (id, request) in &checker.requests {
            let is_open = request.state == ApprovalState::Open;
            assert!(
                !is_open
                    || [request.expires_at, request.remind_at]
                        .iter()
                        .flatten()
                        .all(|due| *due > self.now),
                "liveness: a deadline of request {id} has passed unmet"
            );
            let run = &checker.runs[&request.run];
            let votes = request.yeses.len() - usize::from(request.state == ApprovalState::Approved);
            let unanswered =
                (request.state == ApprovalState::Expired).then_some(CallStatus::Expired);
            let is_true = |shows: Shows| {
                (shows.state, shows.votes) == (request.state, votes)
                    && (shows.went == request.went.or(unanswered) || run.damaged)
            };
            // A damaged run no longer knows where else it has asked, and retention waits only for its own thread.
            let is_lost = run.damaged || checker.forgotten.contains(&request.run);
            let is_own = |place: &Address| Some(place) == run.authority.address.as_ref();
            for place in request.places.iter().filter(|place| is_own(place) || !is_lost) {
                posted(id.to_string(), place, false);
                let mut copies = chat
                    .messages
                    .iter()
                    .filter(|it| it.request == Some(*id) && it.address == *place);
                assert!(
                    copies.any(|copy| copy.shows.is_none_or(is_true)),
                    "promise 3: the prompt of {id} in {} does not show that it is {}, with {votes} votes and {:?}",
                    place.channel,
                    request.state,
                    request.went
                );
            }
        }
        for (id, call) in &checker.calls {
            let run = &checker.runs[&call.run];
            assert!(
                call.result.is_some() || run.ending.is_none() || run.damaged,
                "promise 2: call {id} has no result"
            );
        }
    }

    pub fn check_that_retention_leaves_nothing(&mut self) {
        self.now += TimeDelta::days(limits::RECEIPT_DAYS + 1);
        self.sweep(TimeDelta::days(1));
        self.come_to_rest();
        let tables = self.store.tables();
        let left = [
            ("sessions", tables.sessions.len()),
            ("runs", tables.runs.len()),
            ("messages", tables.messages.len()),
            ("outputs", tables.outputs.len()),
            ("requests", tables.approvals.len()),
            ("receipts", tables.receipts.len()),
            ("bookmarks", tables.bookmarks.len()),
            ("marks", tables.marks.len()),
            ("orders", tables.orders.keys().filter(|key| key.session.is_some()).count()),
            ("meters", tables.meters.keys().filter(|it| !matches!(it, Account::Day(..))).count()),
        ];
        for (kind, count) in left {
            assert_eq!(count, 0, "retention leaves {kind}");
        }
    }
}
