//! What people do to a run from outside. Each is one commit that ends in the run's inbox,
//! so it needs no live actor and never waits behind the work that it controls.

use super::ledger::Ledger;
use crate::domain::{
    Answer, Approval, Change, Choice, Consent, Fact, Person, PersonId, Run, RunMail, Settlement,
    Time,
};
use crate::policy;

/// What a person says to a request.
#[derive(Debug, Clone)]
pub struct Verdict {
    pub choice: Choice,
    pub note: Option<String>,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum AnswerRefusal {
    #[error("you are not allowed to answer this request; only its requester, {0}, may")]
    NotEntitled(PersonId),
    #[error("this request was already {0}")]
    Settled(Settlement),
    #[error("the stored request is damaged, so its run is being ended and the call will not run")]
    Damaged,
}

/// A refusal has changes too: it goes on record.
pub fn answer(
    approval: &Approval,
    person: &Person,
    Verdict { choice, note }: Verdict,
    now: Time,
) -> (Result<Settlement, AnswerRefusal>, Vec<Change>) {
    let mut ledger = Ledger::new(now, approval.run, &approval.authority);
    let by = person.id.clone();
    if let Some(refusal) = refusal(approval, person) {
        if refusal == AnswerRefusal::Damaged {
            ledger.push(Change::MailRun(approval.run, RunMail::RequestDamaged));
        }
        let why = refusal.to_string();
        ledger.audit(Fact::AnswerRefused { approval: approval.id, person: by, choice, why });
        return (Err(refusal), ledger.changes);
    }
    ledger.audit(Fact::Answer {
        approval: approval.id,
        call: approval.call.id,
        tool: approval.call.tool.clone(),
        person: by.clone(),
        choice,
        note: note.clone(),
        settles: true,
    });
    let answer = Answer { at: now, by, choice, note };
    let settlement = Settlement::Answered(answer.clone());
    ledger.settle(approval.id, settlement.clone());
    let request = Consent { approval: approval.id, digest: approval.digest };
    ledger.push(Change::MailRun(approval.run, RunMail::Answered { request, answer }));
    (Ok(settlement), ledger.changes)
}

fn refusal(approval: &Approval, person: &Person) -> Option<AnswerRefusal> {
    if !policy::may_answer(person, &approval.authority) {
        Some(AnswerRefusal::NotEntitled(approval.authority.requester.clone()))
    } else if let Some(settlement) = &approval.settlement {
        Some(AnswerRefusal::Settled(settlement.clone()))
    } else {
        (!approval.is_intact()).then_some(AnswerRefusal::Damaged)
    }
}

/// `None` if the run has ended.
pub fn cancel(run: &Run, by: &PersonId, now: Time) -> Option<Vec<Change>> {
    if run.ending().is_some() {
        return None;
    }
    let mut ledger = Ledger::new(now, run.id, &run.authority);
    ledger.audit(Fact::CancelRequested { person: by.clone() });
    ledger.push(Change::MailRun(run.id, RunMail::Cancel { by: by.clone() }));
    Some(ledger.changes)
}
