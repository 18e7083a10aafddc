//! Each reminder's occurrences are worked out here. Every one is accounted for once, in order.

use chrono::TimeDelta;

use super::super::service::{Author, Write};
use super::super::{Seen, owners_chat};
use super::{Checker, firings};
use crate::domain::*;
use crate::inside::sim::tables::Tables;

const FAILURES: u32 = 5;
const LATENESS: TimeDelta = TimeDelta::minutes(10);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Beat {
    Once(Time),
    Every(Time, TimeDelta),
    /// At each minute of the hour that this divides.
    Minutes(i64),
}

/// A reminder as its creator means it.
#[derive(Debug, Clone, PartialEq)]
pub struct Wish {
    pub beat: Beat,
    pub expires: Option<Time>,
    pub in_session: bool,
    pub skips_late: bool,
    pub checks: bool,
    pub deliver: Recipient,
}

impl Wish {
    fn after(&self, moment: Time) -> Option<Time> {
        let next = match self.beat {
            Beat::Once(at) => at,
            Beat::Every(from, period) => {
                (1..).map(|count| from + period * count).find(|at| *at > moment)?
            }
            Beat::Minutes(step) => {
                Time::from_timestamp((moment.timestamp() / (60 * step) + 1) * 60 * step, 0)?
            }
        };
        (next > moment && self.expires.is_none_or(|end| next <= end)).then_some(next)
    }
}

pub struct KnownReminder {
    pub wish: Wish,
    /// The first occurrence that is not accounted for.
    next: Option<Time>,
    is_paused: bool,
    is_held: bool,
    is_deleted: bool,
    /// Its latest run, until the service has seen that end.
    running: Option<RunId>,
    failures: u32,
}

impl KnownReminder {
    /// Returns the last of them.
    fn account_for(&mut self, firing: &Firing, count: u64, now: Time) -> Time {
        assert!(!self.is_paused, "a paused reminder fires");
        assert_eq!(firing.due, self.next, "an occurrence is met twice, or passed over in silence");
        let mut last = None;
        for _ in 0..count {
            last = self.next.filter(|due| *due <= now);
            self.next = self.wish.after(last.expect("an occurrence is met before it is due"));
        }
        last.expect("an entry for no occurrence")
    }
}

impl Checker {
    pub(super) fn follow_reminders(&mut self, write: &Write) {
        let id = match write.author {
            Author::Create(id, ref wish) => {
                let known = KnownReminder {
                    wish: wish.clone(),
                    next: wish.after(write.now),
                    is_paused: false,
                    is_held: false,
                    is_deleted: false,
                    running: None,
                    failures: 0,
                };
                self.reminders.insert(id, known);
                id
            }
            Author::Timer(Mark { subject: Marked::Reminder(id), .. })
            | Author::RunNow(id)
            | Author::Change(id, _) => id,
            _ => {
                let is_job = |it: &Change| matches!(it, Change::Reminder(_) | Change::Firing(_));
                return assert!(!write.changes.iter().any(is_job), "a run makes a reminder");
            }
        };
        let stored = write.changes.iter().find_map(|change| match change {
            Change::Reminder(reminder) => Some(reminder),
            _ => None,
        });
        let mut known = self.reminders.remove(&id).unwrap();
        if write.changes.iter().any(|it| matches!(it, Change::ForgetReminder { .. })) {
            known.is_deleted = true;
            self.coverage.count(Seen::Deleted);
        }
        if let Some(stored) = stored {
            assert!(!known.is_deleted, "a deleted reminder is back");
            match write.author {
                Author::Create(..) => {}
                Author::Change(_, action) => self.changed(&mut known, action, write.now),
                _ => self.looked_at(&mut known, write),
            }
            assert_eq!(stored.next, known.next, "the claim does not match the runs and skips");
        } else {
            assert_eq!(firings(write).count(), 0, "a firing without its claim");
        }
        self.reminders.insert(id, known);
    }

    fn changed(&mut self, known: &mut KnownReminder, action: ReminderAction, now: Time) {
        (known.is_paused, known.is_held) = (action == ReminderAction::Pause, false);
        if action == ReminderAction::Resume {
            self.coverage.count(Seen::Resumed);
            known.failures = 0;
            if !matches!(known.wish.beat, Beat::Once(_)) && known.next.is_some_and(|it| it <= now) {
                known.next = known.wish.after(now);
            }
        }
    }

    fn looked_at(&mut self, known: &mut KnownReminder, write: &Write) {
        let mut pauses = firings(write).filter(|it| it.status == FiringStatus::Paused);
        if self.has_failed_enough(known, write) {
            let pause = pauses.next().expect("five failures in a row do not pause a reminder");
            self.owe(pause.id, None, Recipient::Chat(owners_chat()));
            (known.is_paused, known.is_held) = (true, false);
            self.coverage.count(Seen::Halted);
        }
        let by_hand = matches!(write.author, Author::RunNow(_));
        let is_due = !known.is_paused && known.next.is_some_and(|due| due <= write.now);
        if by_hand {
            self.coverage.count(Seen::ByHand);
        } else if is_due && write.is_barred {
            assert!(pauses.next().is_some(), "a reminder outlasts its creator's access");
            (known.is_paused, known.is_held) = (true, false);
            self.coverage.count(Seen::Barred);
        } else if is_due {
            self.met(known, write);
        } else {
            known.is_held = false;
        }
        assert!(pauses.next().is_none(), "a reminder is paused for no reason, or twice");
        for firing in firings(write).filter(|it| it.status != FiringStatus::Paused) {
            assert!(by_hand || is_due, "a reminder fires, though nothing is due");
            let Some(id) = firing.run else { continue };
            assert!(!write.is_barred, "a reminder fires for someone without access");
            assert!(known.running.replace(id).is_none(), "two runs of one reminder overlap");
            let run = write.changes.iter().find_map(|change| match change {
                Change::Run(run) if run.id == id => Some(run),
                _ => None,
            });
            let session = run.expect("a claim is stored without its run").session();
            assert_eq!(session == self.home, known.wish.in_session, "a run in the wrong session");
            known.wish.in_session.then(|| self.coverage.count(Seen::InSession));
        }
    }

    /// Counts the end of its last run, if the author of this commit could see it.
    fn has_failed_enough(&self, known: &mut KnownReminder, write: &Write) -> bool {
        let end = known.running.and_then(|run| self.runs[&run].end);
        let Some((_, completed)) = end.filter(|(commit, _)| *commit <= write.read_at) else {
            return false;
        };
        known.running = None;
        known.failures = if completed { 0 } else { known.failures + 1 };
        known.failures >= FAILURES && !known.is_paused && known.next.is_some()
    }

    fn is_asking(&self, known: &KnownReminder, at: u64) -> bool {
        let mut requests = self.requests.values().filter(|it| it.can_hold && it.opened <= at);
        known.wish.in_session && requests.any(|it| it.settled.is_none_or(|commit| commit > at))
    }

    fn met(&mut self, known: &mut KnownReminder, write: &Write) {
        if known.running.is_none() && self.is_asking(known, write.read_at) {
            assert_eq!(
                firings(write).count(),
                0,
                "a reminder fires while a child's request is open"
            );
            known.is_held = true;
            return self.coverage.count(Seen::Held);
        }
        let (mut latest, mut ran) = (None, None);
        for firing in firings(write) {
            let overlaps = firing.status == FiringStatus::Overlapped;
            assert_eq!(overlaps, known.running.is_some(), "`{}` is not what it was", firing.status);
            let count = if firing.run.is_some() { 1 } else { firing.skipped };
            latest = Some(known.account_for(firing, count, write.now));
            ran = ran.or(firing.run.and(latest));
        }
        let latest = latest.filter(|_| known.next.is_none_or(|next| next > write.now));
        let latest = latest.expect("a due occurrence is neither run nor recorded");
        let was_held = std::mem::take(&mut known.is_held);
        let is_late = !was_held && (latest < write.up_since || latest + LATENESS < write.now);
        let (runs, seen) = match known.wish.beat {
            _ if known.running.is_some() => (false, Seen::Overlapped),
            _ if is_late && known.wish.skips_late => (false, Seen::LateSkipped),
            _ if is_late => (true, Seen::Late),
            _ if was_held => (true, Seen::Released),
            Beat::Once(_) => (true, Seen::Once),
            Beat::Every(..) => (true, Seen::Interval),
            Beat::Minutes(_) => (true, Seen::Cron),
        };
        assert_eq!(ran, runs.then_some(latest), "the occurrence that runs, for a {seen}");
        self.coverage.count(seen);
    }

    pub fn at_rest(&self, tables: &Tables, now: Time) {
        for (id, known) in self.reminders.iter().filter(|(_, it)| !it.is_deleted) {
            let waits = known.is_held && self.is_asking(known, self.commits);
            assert!(
                known.is_paused || waits || known.next.is_none_or(|next| next > now),
                "liveness: reminder {id} is due, and never fires"
            );
            assert!(
                known.running.is_none_or(|run| self.runs[&run].end.is_none()),
                "liveness: reminder {id} never learns that its run has ended"
            );
            assert_eq!(tables.reminders[id].paused.is_some(), known.is_paused, "{id} is paused");
        }
    }
}
