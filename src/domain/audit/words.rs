//! Audit records in plain words. What comes back holds untrusted text, line breaks included.

use serde_json::Value;

use crate::domain::{AskUser, CallStatus, Choice, Digest, Fact, Grant, Permission, limits, text};

/// Enough of a policy's hash to find its record by eye.
const HASH_DIGITS: usize = 12;

pub fn sentence(fact: &Fact) -> String {
    match fact {
        Fact::Decision { effect, rules, policy, approval, grants, .. } => {
            let verdict = match (effect, approval, grants.as_slice()) {
                (Permission::Allow, Some(_), _) => {
                    "Checked again after approval, and allowed".into()
                }
                (Permission::Ask, Some(_), _) => "Checked again, and needs a new approval".into(),
                (Permission::Deny, Some(_), _) => "Checked again after approval, and denied".into(),
                (Permission::Allow, None, []) => "Allowed".into(),
                (Permission::Allow, None, _) => format!("Allowed by grant {}", listed(grants)),
                (Permission::Ask, None, _) => "Needs approval".into(),
                (Permission::Deny, None, _) => "Denied".to_owned(),
            };
            format!("{verdict} ({}; policy {})", rules_named(rules), short(*policy))
        }
        Fact::ApprovalOpened { approval, approvers, budget, .. } => {
            let leave = budget.as_ref().map(|budget| format!(" for leave to go on: {budget}"));
            format!("Asked {approvers}{} (request {approval})", leave.unwrap_or_default())
        }
        Fact::ApprovalAnswered { person, note: Some(words), .. } if answers_question(fact) => {
            format!("{person} answered {words:?}")
        }
        Fact::ApprovalAnswered { person, choice, note, settles, .. } => {
            let answer = match (*choice == Choice::Deny, settles) {
                (true, _) => "denied it".to_owned(),
                (false, true) => format!("approved it ({choice})"),
                (false, false) => format!("voted for it ({choice}); more votes were needed"),
            };
            format!("{person} {answer}{}", noted(note))
        }
        Fact::AnswerRefused { person, choice, why, .. } => {
            format!("An answer from {person} ({choice}) was refused: {why}")
        }
        Fact::ApprovalWithdrawn { why, .. } => format!("The request was withdrawn: {why}"),
        Fact::ApprovalExpired { .. } => "The request expired".into(),
        Fact::CallStarted { lent, .. } if lent.is_empty() => "Started".into(),
        Fact::CallStarted { lent, .. } => format!("Started, and was lent {}", listed(lent)),
        Fact::CallEnded { status, .. } => format!("Ended: {}", result(*status)),
        Fact::NoteForgotten { note, person } => format!("{person} removed the note {note}"),
        Fact::RunRestored => "The run went on from a backup".into(),
        Fact::CancelRequested { person } => format!("{person} cancelled the run"),
        Fact::RunEnded { outcome, reason: None } => format!("The run ended: {outcome}"),
        Fact::RunEnded { outcome, reason: Some(reason) } => {
            format!("The run ended: {outcome} ({reason})")
        }
        Fact::GrantGiven { grant } => format!("{} granted {}", grant.given_by, granted(grant)),
        Fact::GrantRevoked { grant, person } => format!("{person} revoked {}", granted(grant)),
        Fact::PolicyAdopted { policy, .. } => format!("Policy {} came into force", short(*policy)),
        Fact::ServicePaused { person, note } => format!("{person} paused all tools{}", noted(note)),
        Fact::ServiceResumed { person } => format!("{person} ended the pause"),
        Fact::ReminderCreated { reminder, person, schedule, prompt, .. } => {
            let prompt = text::excerpt(prompt, limits::JOB_ABOUT);
            format!("{person} created reminder {reminder} ({schedule}): {prompt}")
        }
        Fact::ReminderChanged { reminder, action, person, why } => {
            let who = person.as_ref().map_or("The service", |person| &person.0);
            format!("{who} {action}d reminder {reminder}{}", noted(why))
        }
        Fact::JobFired { job, firing, person, .. } => {
            let by = person.as_ref().map(|person| format!(", set off by {person}"));
            format!("{job} fired{} (firing {firing})", by.unwrap_or_default())
        }
        Fact::Imported { previous_key } => {
            format!("The records before this were imported, from under key {previous_key}")
        }
        Fact::ChainBroken { cause, .. } => format!("The chain is broken: {}", cause.explained()),
    }
}

pub fn answers_question(fact: &Fact) -> bool {
    matches!(fact, Fact::ApprovalAnswered { tool, choice: Choice::Once, note: Some(_), .. } if tool == AskUser::NAME)
}

pub fn result(status: CallStatus) -> &'static str {
    match status {
        CallStatus::Ok => "it ran and succeeded",
        CallStatus::Error => "it failed",
        CallStatus::Denied => "it was denied and did not run",
        CallStatus::Uncertain => "uncertain; it may have run, in whole or in part",
        CallStatus::Expired => "did not run: its request expired",
        CallStatus::NotRun => "it did not run",
    }
}

/// A model can send arguments that are no object.
pub fn arguments(arguments: &Value) -> String {
    if arguments.is_object() { text::describe_arguments(arguments) } else { arguments.to_string() }
}

pub fn rules_named(rules: &[String]) -> String {
    match rules {
        [] => "no rule".to_owned(),
        [rule] => format!("rule {rule}"),
        _ => format!("rules {}", listed(rules)),
    }
}

pub fn listed(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn granted(grant: &Grant) -> String {
    let until = grant.expires_at.map(|end| format!(" until {}", end.format("%F %T UTC")));
    format!("{grant}{} (grant {})", until.unwrap_or_default(), grant.id)
}

pub fn short(hash: Digest) -> String {
    text::head(&hex::encode(hash.0), HASH_DIGITS).to_owned()
}

fn noted(note: &Option<String>) -> String {
    note.as_ref().map(|note| format!(", noting {note:?}")).unwrap_or_default()
}
