//! What people do from outside, other than answering. Each is one commit that needs no live
//! actor, so it never waits behind the work that it controls.

use super::ledger::Ledger;
use crate::domain::{
    Audience, AuditRecord, Change, EventKind, Fact, Grant, NoteId, Order, OrderKey, Pause,
    PersonId, Run, RunMail, Time,
};
use crate::policy::Policy;

/// `None` if the run has ended.
pub fn cancel(run: &Run, by: &PersonId, now: Time) -> Option<Vec<Change>> {
    cancel_with(run, by, false, now)
}

pub(super) fn cancel_with(
    run: &Run,
    by: &PersonId,
    is_quiet: bool,
    now: Time,
) -> Option<Vec<Change>> {
    if run.ending().is_some() {
        return None;
    }
    let mut ledger = Ledger::of_run(now, run);
    ledger.audit(Fact::CancelRequested { person: by.clone() });
    ledger.push(Change::MailRun(run.id, RunMail::Cancel { by: by.clone(), is_quiet }));
    ledger.event(EventKind::RunCancelling { by: by.clone() });
    Some(ledger.changes)
}

pub fn give_grant(grant: Grant) -> Vec<Change> {
    let (at, audience, grant) = (grant.given_at, Some(grant.audience), Box::new(grant));
    recorded(Change::Stand(Order::Grant(grant.clone())), at, audience, Fact::GrantGiven { grant })
}

pub fn revoke_grant(grant: &Grant, by: &PersonId, now: Time) -> Vec<Change> {
    let fact = Fact::GrantRevoked { grant: Box::new(grant.clone()), person: by.clone() };
    recorded(Change::Lift(grant.key()), now, Some(grant.audience), fact)
}

pub fn forget_note(note: NoteId, by: &PersonId, now: Time) -> Vec<Change> {
    recorded(Change::ForgetNote(note), now, None, Fact::NoteForgotten { note, person: by.clone() })
}

pub fn pause(pause: Pause) -> Vec<Change> {
    let (at, fact) =
        (pause.at, Fact::ServicePaused { person: pause.by.clone(), note: pause.note.clone() });
    recorded(Change::Stand(Order::Pause(pause)), at, None, fact)
}

pub fn resume(by: &PersonId, now: Time) -> Vec<Change> {
    recorded(Change::Lift(OrderKey::PAUSE), now, None, Fact::ServiceResumed { person: by.clone() })
}

pub fn adopt_policy(audience: Audience, policy: &Policy, now: Time) -> Vec<Change> {
    let fact = Fact::PolicyAdopted { policy: policy.digest, text: policy.text.clone() };
    recorded(Change::Stand(Order::Policy(audience, policy.digest)), now, Some(audience), fact)
}

fn recorded(change: Change, at: Time, audience: Option<Audience>, fact: Fact) -> Vec<Change> {
    vec![change, Change::Audit(AuditRecord::outside_runs(at, audience, fact))]
}
