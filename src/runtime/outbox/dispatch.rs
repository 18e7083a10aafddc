//! One try at bringing a job's output or an event to its receiver. It only reads what is stored,
//! so no retry can run the work again.

use std::collections::BTreeMap;

use chrono::Utc;
use serde::Serialize;
use serde_json::json;

use super::chat::{Progress, Thread, Words};
use crate::chat::{Platform, PostError};
use crate::config::People;
use crate::domain::{
    Account, Address, ApprovalView, Audience, Change, Delivery, DeliveryState, Digest, Dispatch,
    Firing, FiringUpdate, FiringView, Mark, Marked, Parcel, Recipient, RunId, RunView, Session,
    SessionMail, Time, Topic, to_json,
};
use crate::hooks::{Undelivered, Webhook};
use crate::runtime::{Edges, load};
use crate::store::{self, Store, StoreError};

/// The errands for the webhooks that want to hear of these changes, to be committed with them.
pub fn announcements(changes: &[Change], edges: &Edges) -> Vec<Change> {
    let events: Vec<_> = changes.iter().filter_map(Topic::of).collect();
    if events.is_empty() {
        return Vec::new();
    }
    let (settings, mut errands) = (edges.settings(), Vec::new());
    for (name, webhook) in &settings.webhooks {
        let wanted = events.iter().filter(|(topic, _)| webhook.config.events.contains(topic));
        let parcel =
            |&(topic, subject)| Parcel::Event { webhook: Digest::of(name), topic, subject };
        errands.extend(wanted.map(|event| parcel(event).send(Utc::now())));
    }
    errands
}

pub struct Courier<'a> {
    pub store: &'a dyn Store,
    pub people: &'a People,
    pub platform: &'a dyn Fn(&str) -> Option<&'a dyn Platform>,
    /// That of whoever may talk at an address.
    pub audience_of: &'a dyn Fn(&Address) -> Option<Audience>,
    pub webhooks: &'a BTreeMap<String, Webhook>,
    pub dispatch: Dispatch,
    /// It is from before this start, so it may be half done.
    pub inherited: bool,
}

enum Fault {
    Undelivered(Undelivered),
    Store(StoreError),
}

impl From<Undelivered> for Fault {
    fn from(undelivered: Undelivered) -> Self {
        Self::Undelivered(undelivered)
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Damaged(_) => Undelivered::for_good(error).into(),
            error => Self::Store(error),
        }
    }
}

impl Courier<'_> {
    /// Returns what to commit with the errand's end, which has the mark for any next try.
    pub async fn attempt(&self, now: impl Fn() -> Time) -> store::Result<Vec<Change>> {
        let Dispatch { parcel, failures, .. } = self.dispatch;
        let mut delivery = Delivery {
            state: DeliveryState::Delivered,
            attempts: failures + 1,
            ..Delivery::PENDING
        };
        let mut changes = match self.carry(parcel).await {
            Ok(changes) => changes,
            Err(Fault::Store(error)) => return Err(error),
            Err(Fault::Undelivered(Undelivered { cause, pause, is_final })) => {
                let retry_at = self.dispatch.retry_at(pause, now()).filter(|_| !is_final);
                match retry_at {
                    Some(_) if failures > 0 => {}
                    Some(_) => {
                        tracing::warn!("{}: {cause}; it will be tried again", self.subject())
                    }
                    None => tracing::error!("{} is given up: {cause}", self.subject()),
                }
                delivery = Delivery {
                    state: DeliveryState::Failed,
                    error: Some(cause),
                    retry_at,
                    ..delivery
                };
                let subject =
                    Marked::Dispatch(Dispatch { failures: failures + 1, ..self.dispatch });
                retry_at.map(|since| Change::Mark(Mark { since, subject })).into_iter().collect()
            }
        };
        if let Parcel::Output(firing) = parcel {
            changes.push(Change::FiringUpdate(firing, Box::new(FiringUpdate::Delivery(delivery))));
        }
        Ok(changes)
    }

    fn webhook(&self, digest: Digest) -> Option<(&String, &Webhook)> {
        self.webhooks.iter().find(|(name, _)| Digest::of(name) == digest)
    }

    fn subject(&self) -> String {
        match self.dispatch.parcel {
            Parcel::Output(firing) => format!("the delivery of firing {firing}"),
            Parcel::Event { webhook, topic, subject } => {
                let name = self.webhook(webhook).map_or("", |(name, _)| name);
                format!("the {topic} of {subject} for [webhooks.{name}]")
            }
        }
    }

    /// What has been forgotten meanwhile, or is no longer wanted, counts as done.
    async fn carry(&self, parcel: Parcel) -> Result<Vec<Change>, Fault> {
        let (webhook, topic, subject) = match parcel {
            Parcel::Event { webhook, topic, subject } => (webhook, topic, subject),
            Parcel::Output(id) => {
                return match self.store.firing(id).await? {
                    Some(firing) => self.output(firing).await,
                    None => Ok(Vec::new()),
                };
            }
        };
        let Some((_, webhook)) = self.webhook(webhook) else {
            return Ok(Vec::new());
        };
        let takes = |audience: Audience| webhook.config.audiences.contains(&audience);
        if topic == Topic::RunEnded {
            let status = self.store.run(subject.into()).await?;
            if let Some(status) =
                status.filter(|it| takes(it.run.authority.audience) && it.run.command().is_none())
            {
                let used = self.store.meter(Account::Tree(status.run.id)).await?.used;
                self.send(webhook, topic.as_str(), &RunView::new(status, used)).await?;
            }
        } else if let Some(approval) =
            self.store.approval(subject.into()).await?.filter(|it| takes(it.authority.audience))
        {
            self.send(webhook, topic.as_str(), &ApprovalView::from(approval)).await?;
        }
        Ok(Vec::new())
    }

    async fn send(
        &self,
        to: &Webhook,
        kind: &str,
        data: &impl Serialize,
    ) -> Result<(), Undelivered> {
        let id = format!("msg_{}", hex::encode(Digest::of(&self.dispatch.parcel).0));
        to.send(
            &id,
            to_json(&json!({"type": kind, "timestamp": self.dispatch.since, "data": data})),
        )
        .await
    }

    async fn output(&self, firing: Firing) -> Result<Vec<Change>, Fault> {
        let session = match &firing.deliver {
            Recipient::Nobody => None,
            Recipient::Webhook(name) => {
                let webhook = self
                    .webhooks
                    .get(name)
                    .filter(|it| it.config.audiences.contains(&firing.audience));
                let missing =
                    || format!("the config has no [webhooks.{name}] for {}", firing.audience);
                let webhook = webhook.ok_or_else(|| Undelivered::for_now(missing()))?;
                self.send(webhook, "job.output", &FiringView::new(firing.clone(), None)).await?;
                None
            }
            Recipient::Session(id) => {
                let machine = load::open_session(self.store, *id).await?;
                let gone = || Undelivered::for_good(format!("there is no session {id}"));
                let session = machine.ok_or_else(gone)?.session().clone();
                if let Some(address) = &session.address {
                    self.post(address, &firing).await?;
                }
                Some(session)
            }
            Recipient::Chat(address) => {
                self.post(address, &firing).await?;
                self.session_at(address).await?
            }
        };
        // So that its model knows what people reply to. The session in which it ran knows already.
        let mail = SessionMail::JobOutput {
            run: firing.run.unwrap_or(RunId(firing.id.0)),
            output: firing.output(),
            footer: firing.footer(),
        };
        let elsewhere = session.filter(|session| Some(session.id) != firing.session);
        Ok(elsewhere.map(|session| Change::MailSession(session.id, mail)).into_iter().collect())
    }

    async fn session_at(&self, address: &Address) -> store::Result<Option<Session>> {
        let Some(audience) = (self.audience_of)(address) else {
            return Ok(None);
        };
        match self.store.session_at(address, audience).await? {
            Some(id) => self.store.session(id).await,
            None => Ok(None),
        }
    }

    async fn post(&self, address: &Address, firing: &Firing) -> Result<(), Undelivered> {
        let missing =
            || Undelivered::for_now(format!("the config has no [chat.{}]", address.platform));
        let platform = (self.platform)(&address.platform).ok_or_else(missing)?;
        let mut progress = Progress::new(self.inherited || self.dispatch.failures > 0);
        let mut thread = Thread::new(self.store, platform, self.people, address, &mut progress);
        let (output, footer) = (firing.post(), firing.footer());
        let words =
            Words { footer: &footer, scripted: firing.scripted, ..Words::markdown(&output) };
        thread.post_text(&firing.id.to_string(), words).await.map_err(|error| match error {
            PostError::RateLimited(pause) => {
                Undelivered { pause: Some(pause), ..Undelivered::for_now(error) }
            }
            PostError::Refused(cause) => Undelivered::for_good(cause),
            other => Undelivered::for_now(other),
        })
    }
}
