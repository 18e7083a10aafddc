//! What is done when a run wants the model: a check of its budgets, and then a summary or a reply.

use std::mem;
use std::sync::Arc;

use actix::Arbiter;
use chrono::Utc;

use super::load::{self, Asker};
use super::{Hub, Settings};
use crate::config::Secrets;
use crate::domain::{Attempt, Casting, Context, Failure, Fit, Purpose, Reason, Reply, Run, Spend};
use crate::machine::{self, Compacted, Compaction, Input, Summariser};
use crate::model::{Listener, Models};
use crate::store::{Result, Store, StoreError};

pub enum Next {
    /// No model is called.
    Take(Input),
    Summarise(Compaction),
    Reply(Context),
}

/// `window` is in tokens.
pub async fn prepare(store: &dyn Store, asker: &Asker<'_>, window: u64) -> Result<Next> {
    let Asker { run, setup, budgets, recent, now } = *asker;
    let fail = |reason, detail: String| {
        let reply = Err(Failure::new(reason, detail));
        Next::Take(Input::Replied(Attempt { reply, spent: Vec::new() }))
    };
    if let Some(overdraft) = load::overdraft(store, run, budgets, now).await? {
        return Ok(Next::Take(Input::OverBudget(overdraft)));
    }
    let conversation = match load::conversation(store, recent, run, setup.clone()).await {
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

pub(super) async fn call(hub: &Arc<Hub>, asker: &Asker<'_>, settings: &Settings) -> Result<Input> {
    let (models, secrets) = (&settings.models, &settings.config.secrets);
    let mut caller = ModelCaller { hub, run: asker.run, models, secrets, spent: Vec::new() };
    let window = models.window(caller.casting(Purpose::Reply));
    Ok(match prepare(&*hub.store, asker, window).await? {
        Next::Take(input) => input,
        Next::Summarise(Compaction { cut, hidden }) => {
            let summary = caller.summarise(hidden).await;
            Input::Compacted(Compacted { cut, summary, spent: mem::take(&mut caller.spent) })
        }
        Next::Reply(context) => {
            let reply = caller.ask(Purpose::Reply, &context).await;
            let reply = reply.map(|reply| Reply { window: Some(window), ..reply });
            Input::Replied(Attempt { reply, spent: mem::take(&mut caller.spent) })
        }
    })
}

struct ModelCaller<'a> {
    hub: &'a Arc<Hub>,
    run: &'a Run,
    models: &'a Models,
    secrets: &'a Secrets,
    /// With an estimate for the request that is under way.
    spent: Vec<Spend>,
}

/// A call that is dropped midway is charged here, or cancelling would be a way round every budget.
impl Drop for ModelCaller<'_> {
    fn drop(&mut self) {
        let charges = |spend| machine::charges(self.run, spend, Utc::now());
        let changes: Vec<_> = self.spent.drain(..).flat_map(charges).collect();
        let hub = self.hub.clone();
        if let Some(arbiter) = Arbiter::try_current().filter(|_| !changes.is_empty()) {
            arbiter.spawn_fn(|| drop(actix::spawn(async move { hub.commit(changes).await })));
        }
    }
}

impl<'a> ModelCaller<'a> {
    fn casting(&self, purpose: Purpose) -> Casting<'a> {
        let of_session = || self.run.turn()?.agent.as_deref();
        Casting { agent: self.run.agent().or_else(of_session), plan: &self.run.plan, purpose }
    }

    /// From here a call goes to the audit, to approvers and to a tool, and a cut reply to a file.
    async fn ask(&mut self, purpose: Purpose, context: &Context) -> Result<Reply, Failure> {
        self.spent.push(self.models.estimate(self.casting(purpose), context));
        let is_shown = purpose == Purpose::Reply && self.run.turn().is_some();
        let pen = is_shown.then(|| self.hub.drafts.pen(self.run));
        let listener = pen.as_ref().map_or(&() as &dyn Listener, |pen| pen);
        let mut attempt = self.models.reply(self.casting(purpose), context, listener).await;
        self.spent.pop();
        self.spent.extend(attempt.spent);
        match &mut attempt.reply {
            Ok(reply) => {
                self.secrets.withhold(&mut reply.text);
                reply.calls.iter_mut().for_each(|it| self.secrets.withhold_in(&mut it.arguments));
                if reply.truncated {
                    reply.text = self.secrets.redact(mem::take(&mut reply.text));
                }
            }
            Err(failure) => failure.detail = self.secrets.redact(mem::take(&mut failure.detail)),
        }
        attempt.reply
    }

    async fn summarise(&mut self, hidden: String) -> Result<String, Failure> {
        let mut summariser =
            Summariser::new(hidden, self.models.window(self.casting(Purpose::Summary)));

        while let Some(request) = summariser.request() {
            let failure = match self.ask(Purpose::Summary, &request).await {
                Ok(reply) if reply.text.trim().is_empty() => {
                    Failure::new(Reason::EmptyReply, "the summary is empty")
                }
                // Half a summary is better than none only where the run cannot go on without one.
                Ok(reply) if reply.truncated && self.run.course.fit == Fit::Untouched => {
                    Failure::new(
                        Reason::OutputTruncated,
                        "the summary was cut off at the output limit",
                    )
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
            // A provider's own words can quote the conversation.
            let why = match failure.reason {
                Reason::ModelError | Reason::ContextOverflow => failure.reason.to_string(),
                _ => failure.to_string(),
            };
            tracing::warn!("the conversation could not be compacted: {why}");
            return Err(failure);
        }
        Ok(summariser.finish())
    }
}
