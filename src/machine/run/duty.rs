//! What a job's runs do that others do not: the check, finding approvers, and the job's history.

use super::Transition;
use crate::domain::{
    Address, CallStatus, Change, Check, Choice, Delivery, Duty, Ending, Failure, FiringStatus,
    FiringUpdate, JobId, Mark, Marked, Parcel, Reason, Refused, Terms, ToolCall, ToolResult,
    limits, text,
};
use crate::policy::{Decision, panel};

/// How the shell tool ends the result of a command that says no.
const QUIET: &str = "[exit code 1]";

impl Transition<'_> {
    /// While the check is pending, it is the only call.
    pub(super) fn take_check(&mut self, result: &ToolResult) {
        let duty = self.turn().and_then(|turn| turn.duty.as_mut());
        let Some(duty) = duty.filter(|duty| duty.check == Check::Pending) else {
            return;
        };
        match result.status {
            CallStatus::Ok => duty.check = Check::Passed,
            CallStatus::Error if result.text.ends_with(QUIET) => duty.check = Check::Quiet,
            _ => {
                let end = text::one_line(text::tail(&result.text, limits::JOB_ABOUT));
                let detail = format!("the check did not exit with 0 or 1: {end}");
                self.stop(Failure::new(Reason::CheckFailed, detail));
            }
        }
    }

    pub(super) fn note_refusal(&mut self, call: &ToolCall, decision: &Decision) {
        let Some(cause) = &self.machine.run.authority.cause else {
            return;
        };
        let is_doubted = decision.rules.iter().any(|rule| rule == Decision::DOUBTED);
        let grantable = decision.unasked.as_ref();
        let grantable = grantable.filter(|it| it.choices.contains(&Choice::Always) && !is_doubted);
        let refused = Refused {
            tool: call.tool.clone(),
            arguments: text::excerpt(&text::describe_arguments(&call.arguments), limits::JOB_ABOUT),
            rules: decision.rules.clone(),
            offers: grantable.map(|terms| terms.offers.clone()).unwrap_or_default(),
            grant_expires: grantable.and_then(|terms| terms.grant_expires),
        };
        self.ledger
            .push(Change::FiringUpdate(cause.firing, Box::new(FiringUpdate::Refused(refused))));
    }

    /// Nobody watches a job's session, so its requests go to those who can answer them.
    pub(super) fn places_of_approvers(&self, terms: &Terms) -> Vec<Address> {
        let (authority, env) = (&self.machine.run.authority, self.env);
        let Some(cause) = authority.cause.as_ref().filter(|_| terms.post_to.is_empty()) else {
            return Vec::new();
        };
        let members = panel::members(terms, &authority.requester, env.people);
        let members = members.iter().filter_map(|member| env.people.find(member));
        let elsewhere =
            members.filter(|it| authority.address.is_none() || !it.is(&authority.requester));
        let direct = elsewhere.filter_map(|member| env.jobs.direct_chat(&member));
        let places: Vec<_> = direct.take(limits::APPROVERS_MESSAGED).collect();
        match places.is_empty() && authority.address.is_none() {
            true => cause.fallback.iter().cloned().collect(),
            false => places,
        }
    }

    /// The history gets the outcome, and the outbox the output, in the commit that ends the run.
    pub(super) fn tell_job(&mut self, duty: Duty, ending: &Ending) {
        let (run, now) = (&self.machine.run, self.env.now);
        let Some(cause) = &run.authority.cause else {
            return;
        };
        let status = match (duty.check, &ending.failure) {
            (Check::Quiet, None) => FiringStatus::Quiet,
            _ => ending.outcome().into(),
        };
        let output = text::bounded(&ending.output, limits::JOB_OUTPUT).into_owned();
        let tally = run.tally.plus(run.tally_below);
        let has_news =
            !output.is_empty() || ending.failure.is_some() || tally.counts().next().is_some();
        let scripted = run.model.as_ref().is_some_and(|model| model.scripted);
        let ending = Ending { output, ..ending.clone() };
        let learn = |update| Change::FiringUpdate(cause.firing, Box::new(update));
        self.ledger.push(learn(FiringUpdate::Ended { status, ending, tally, scripted }));
        if duty.delivers && has_news {
            self.ledger.push(learn(FiringUpdate::Delivery(Delivery::PENDING)));
            self.ledger.push(Parcel::Output(cause.firing).send(now));
        }
        if let JobId::Reminder(id) = cause.job {
            self.ledger.push(Change::Mark(Mark { since: now, subject: Marked::Reminder(id) }));
        }
    }
}
