use uuid::Uuid;

use crate::domain::{ActorId, Change, Mark, MarkKind, Marked, RunState};

/// Who must hear of a change once it is durable. Only a hint: the news itself is in the store.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    Wake(ActorId),
    Watchers(Uuid),
    Outbox,
    Deadlines,
    Reminders,
}

impl Signal {
    pub fn of(change: &Change) -> Option<Self> {
        match change {
            Change::MailRun(run, _) => Some(Self::Wake(ActorId::Run(*run))),
            Change::MailSession(session, _) => Some(Self::Wake(ActorId::Session(*session))),
            Change::Run(run) if run.is_fresh() => Some(Self::Wake(ActorId::Run(run.id))),
            Change::Run(run) if matches!(run.state(), RunState::Parked | RunState::Ended) => {
                Some(Self::Watchers(run.id.0))
            }
            Change::Event(session, _) => Some(Self::Watchers(session.0)),
            Change::Errand(_) => Some(Self::Outbox),
            Change::Mark(mark) if mark.subject.kind() == MarkKind::Deadline => {
                Some(Self::Deadlines)
            }
            // A request that is settled releases the reminders that it held.
            Change::Mark(Mark { subject: Marked::Reminder(_), .. }) | Change::Settle(..) => {
                Some(Self::Reminders)
            }
            _ => None,
        }
    }
}
