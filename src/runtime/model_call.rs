//! What is done when a run wants the model: a check of its budgets, and then a summary or a reply.

use super::load::{self, Asker};
use crate::config::Secrets;
use crate::domain::{Attempt, Casting, Context, Failure, Fit, Purpose, Reason, Run};
use crate::machine::{Compacted, Compaction, Input, Summariser};
use crate::model::Models;
use crate::store::{Result, Store, StoreError};

pub enum Next {
    /// No model is called.
    Take(Input),
    Summarise(Compaction),
    Reply(Context),
}

/// `window` is in tokens.
pub async fn prepare(store: &dyn Store, asker: &Asker<'_>, window: u64) -> Result<Next> {
    let Asker { run, setup, budgets, now } = *asker;
    let fail = |reason, detail: String| {
        let reply = Err(Failure::new(reason, detail));
        Next::Take(Input::Replied(Attempt { reply, spent: Vec::new() }))
    };
    if let Some(overdraft) = load::overdraft(store, run, budgets, now).await? {
        return Ok(Next::Take(Input::OverBudget(overdraft)));
    }
    let conversation = match load::conversation(store, run, setup.clone()).await {
        Err(damage @ StoreError::Damaged(_)) => {
            return Ok(fail(Reason::ParkDamaged, damage.to_string()));
        }
        loaded => loaded?,
    };
    Ok(match (conversation.compaction(run, window), &run.course.fit) {
        (Some(compaction), _) => Next::Summarise(compaction),
        (None, Fit::Overflowed(refusal)) => fail(Reason::ContextOverflow, refusal.clone()),
        (None, _) => Next::Reply(conversation.context),
    })
}

pub(super) async fn call(
    store: &dyn Store,
    asker: &Asker<'_>,
    models: &Models,
    secrets: &Secrets,
) -> Result<Input> {
    let caller = Caller { run: asker.run, models, secrets };
    Ok(match prepare(store, asker, models.window(caller.casting(Purpose::Reply))).await? {
        Next::Take(input) => input,
        Next::Summarise(compaction) => Input::Compacted(caller.summarise(compaction).await),
        Next::Reply(context) => Input::Replied(caller.ask(Purpose::Reply, &context).await),
    })
}

struct Caller<'a> {
    run: &'a Run,
    models: &'a Models,
    secrets: &'a Secrets,
}

impl Caller<'_> {
    fn casting(&self, purpose: Purpose) -> Casting<'_> {
        let of_session = || self.run.turn()?.agent.as_deref();
        Casting { agent: self.run.agent().or_else(of_session), plan: &self.run.plan, purpose }
    }

    /// From here a call goes to the audit, to approvers and to a tool, and a cut reply to a file.
    async fn ask(&self, purpose: Purpose, context: &Context) -> Attempt {
        let mut attempt = self.models.reply(self.casting(purpose), context).await;
        match &mut attempt.reply {
            Ok(reply) => {
                self.secrets.withhold(&mut reply.text);
                reply.calls.iter_mut().for_each(|it| self.secrets.withhold_in(&mut it.arguments));
                if reply.truncated {
                    reply.text = self.secrets.redact(std::mem::take(&mut reply.text));
                }
            }
            Err(failure) => {
                failure.detail = self.secrets.redact(std::mem::take(&mut failure.detail))
            }
        }
        attempt
    }

    async fn summarise(&self, Compaction { cut, hidden }: Compaction) -> Compacted {
        let mut summariser =
            Summariser::new(hidden, self.models.window(self.casting(Purpose::Summary)));
        let mut spent = Vec::new();
        while let Some(request) = summariser.request() {
            let attempt = self.ask(Purpose::Summary, &request).await;
            spent.extend(attempt.spent);
            let failure = match attempt.reply {
                Ok(reply) if reply.text.trim().is_empty() => {
                    Failure::new(Reason::EmptyReply, "the summary is empty")
                }
                Ok(reply) => {
                    summariser.take(&reply.text);
                    continue;
                }
                Err(failure)
                    if failure.reason == Reason::ContextOverflow && summariser.shrink() =>
                {
                    continue;
                }
                Err(failure) => failure,
            };
            tracing::warn!(run = %self.run.id, "the conversation could not be compacted: {failure}");
            return Compacted { cut, summary: Err(failure), spent };
        }
        Compacted { cut, summary: Ok(summariser.finish()), spent }
    }
}
