//! Opening a turn for a job. The turn, its entry in the job's history and whatever claims the
//! occurrence are one commit.

use super::{QueueFull, SessionMachine};
use crate::domain::{
    Address, Allowance, AuditRecord, Authority, Batch, Cause, Change, Check, Duty, Fact, Firing,
    Message, ModelName, Notice, Phase, RATIONALE, Span, Stage, ToolOutput, Turn, Zone, limits,
};
use crate::machine::wording::{self, fenced, fill};
use crate::machine::{Env, report};

/// One run of a job, as it is to begin.
pub struct Assignment {
    /// With no run yet.
    pub firing: Firing,
    pub prompt: String,
    pub occasion: Occasion,
    pub timeout: Option<Span>,
    pub budget: Option<Allowance>,
    /// Where its requests are shown if none of their approvers has a chat account.
    pub fallback: Option<Address>,
}

pub enum Occasion {
    Reminder {
        zone: Zone,
        check: Option<String>,
    },
    /// The payload, and what approvers are shown of it.
    Hook {
        json: String,
        gist: String,
    },
}

impl SessionMachine {
    pub fn fire(&mut self, job: Assignment, env: &Env) -> Result<Vec<Change>, QueueFull> {
        if self.session.queue.len() >= limits::QUEUED_TURNS {
            return Err(QueueFull);
        }
        let check = match &job.occasion {
            Occasion::Reminder { check, .. } => check.as_ref(),
            Occasion::Hook { .. } => None,
        };
        let duty = Duty {
            check: if check.is_some() { Check::Pending } else { Check::Passed },
            delivers: job.firing.deliver.is_somewhere(),
        };
        let turn = Turn { duty: Some(duty), ..Turn::default() };
        let mut turn =
            self.new_turn(self.job_authority(&job, env), Message::opening(""), turn, env);
        let (run, session) = (turn.id, self.session.id);

        let (prompt, title) = (wording::disarmed(job.prompt.trim()), &job.firing.title);
        let title = wording::disarmed(title);
        let unattended = fill!("job_unattended.md", skip = Notice::SKIP);
        turn.opening = Message::opening(match &job.occasion {
            Occasion::Reminder { zone, .. } => {
                let due = zone.show(job.firing.due.unwrap_or(env.now));
                fill!(
                    "job_reminder.md",
                    prompt = prompt,
                    title = title,
                    due = due,
                    unattended = unattended
                )
            }
            Occasion::Hook { json, .. } => {
                let call = env.ids.next();
                let cut = wording::cut_output(json, limits::PAYLOAD_SHOWN, call, &turn.setup);
                let payload = fenced(&report::as_data(cut.as_ref().unwrap_or(json)), "payload");
                let whole =
                    |_| Change::Output(ToolOutput { call, run, session, text: json.clone() });
                self.changes.extend(cut.map(whole));
                let event =
                    job.firing.event.as_ref().map(|it| format!(" ({})", report::as_line(it)));
                let (title, at) = (title + &event.unwrap_or_default(), env.jobs.zone.show(env.now));
                fill!(
                    "job_hook.md",
                    prompt = prompt,
                    title = title,
                    at = at,
                    unattended = unattended,
                    payload = payload
                )
            }
        });

        let most = env.bounds.plan.timeout;
        let timeout = job.timeout.unwrap_or(Span(limits::JOB_TIME));
        turn.plan.timeout = Some(most.map_or(timeout, |most| timeout.min(most)));
        turn.caps.extend(job.budget.map(|it| (run, it.into_budget(None))));

        let Firing { id: firing, due: due_at, .. } = job.firing;
        let (delivery_id, person) = (job.firing.delivery_id.clone(), job.firing.by.clone());
        let fired =
            Fact::JobFired { job: job.firing.job.clone(), firing, due_at, delivery_id, person };
        self.changes.push(Change::Audit(AuditRecord::new(env.now, run, &turn.authority, fired)));
        self.changes.extend(match check {
            None => turn.into_changes(env),
            Some(command) => {
                let batch =
                    Batch { reply: 1, stages: vec![Stage::Ready(None)], ..Batch::default() };
                let why = "This is the reminder's check, which runs each time that it fires.";
                let arguments = serde_json::json!({"command": command, RATIONALE: why});
                let mut reply = super::obey::calling("shell", arguments, env);
                reply.model.name = ModelName::CHECK.to_owned();
                turn.begin_in(Phase::Calling(batch), Some(reply), env)
            }
        });
        self.changes
            .extend(Firing { session: Some(session), run: Some(run), ..job.firing }.record());
        Ok(self.save(env))
    }

    fn job_authority(&self, job: &Assignment, env: &Env) -> Authority {
        let Firing { id: firing, title, at, owner, .. } = job.firing.clone();
        let about = match &job.occasion {
            Occasion::Reminder { .. } => {
                format!(
                    "Its task: {}",
                    crate::domain::text::excerpt(&job.prompt, limits::JOB_ABOUT)
                )
            }
            Occasion::Hook { gist, .. } => gist.clone(),
        };
        let zone = match job.occasion {
            Occasion::Reminder { zone, .. } => zone,
            Occasion::Hook { .. } => env.jobs.zone,
        };
        let (fallback, job) = (job.fallback.clone(), job.firing.job.clone());
        Authority {
            session: self.session.id,
            audience: self.session.audience,
            requester: owner,
            unattended: true,
            origin: job.origin(),
            address: self.session.address.clone(),
            cause: Some(Box::new(Cause { job, firing, title, at, zone, about, fallback })),
        }
    }
}
