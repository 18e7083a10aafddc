//! Takes in the deliveries of webhooks. A delivery's receipts, its payload and its run are one
//! commit, which comes before the reply.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use chrono::Utc;
use serde_json::Value;
use uuid::Uuid;

use super::ingress::{Door, receipt};
use super::{Hub, Refusal, load};
use crate::config::Route;
use crate::domain::{
    Change, Claim, Digest, Firing, FiringId, FiringStatus, JobId, Payload, Person, Receipt,
    SessionId, Time, limits, text,
};
use crate::hooks::{self, Arrival};
use crate::machine::{Assignment, Env, NewSession, Occasion};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct HookIntake {
    /// When each route began the runs of the last minute.
    begun: Mutex<HashMap<String, VecDeque<Instant>>>,
    /// Each route's latest refusal, and when one was last logged.
    refused: Mutex<HashMap<String, (HookRefusal, Instant)>>,
    /// Held from finding a group's session to storing it, so that a group has one.
    grouping: tokio::sync::Mutex<()>,
}

/// A delivery that was turned away. Nothing is stored of it, since anyone can send one.
#[derive(Clone, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct HookRefusal {
    pub at: Time,
    pub why: String,
}

impl HookIntake {
    pub fn note_refusal(&self, route: &str, why: String) {
        let mut refused = self.refused.lock().unwrap_or_else(PoisonError::into_inner);
        let logged = refused.get(route).map(|(_, at)| *at).filter(|at| at.elapsed() < MINUTE);
        if logged.is_none() {
            tracing::warn!("hooks.{route} refused a delivery: {}", text::one_line(&why));
        }
        let rebuff = HookRefusal { at: Utc::now(), why };
        refused.insert(route.to_owned(), (rebuff, logged.unwrap_or_else(Instant::now)));
    }

    pub fn last_refusal(&self, route: &str) -> Option<HookRefusal> {
        let refused = self.refused.lock().unwrap_or_else(PoisonError::into_inner);
        refused.get(route).map(|(rebuff, _)| rebuff.clone())
    }

    /// Counts a run, or tells how long until there is room for one.
    fn admit(&self, route: &Route) -> Option<Duration> {
        let mut begun = self.begun.lock().unwrap_or_else(PoisonError::into_inner);
        let recent = begun.entry(route.name.clone()).or_default();
        while recent.pop_front_if(|at| at.elapsed() >= MINUTE).is_some() {}
        let oldest = recent
            .len()
            .checked_sub(route.max_per_minute)
            .and_then(|over| recent.get(over).copied());
        recent.extend(oldest.is_none().then(Instant::now));
        oldest.map(|oldest| MINUTE.saturating_sub(oldest.elapsed()))
    }

    fn take_back(&self, route: &Route) {
        let mut begun = self.begun.lock().unwrap_or_else(PoisonError::into_inner);
        begun.get_mut(&route.name).and_then(VecDeque::pop_back);
    }
}

pub enum Received {
    New(FiringId),
    /// It repeats that one.
    Again(FiringId),
}

/// The names under which a delivery is known.
struct Names {
    /// Any of these makes it a repeat.
    sought: Vec<Digest>,
    receipts: Vec<Change>,
}

fn lasting(key: Digest, subject: Uuid) -> Change {
    Change::Receipt(Receipt { claim: Claim { key, request: key }, subject })
}

impl Names {
    fn of(route: &str, arrival: &Arrival, firing: FiringId, now: Time) -> Self {
        let id = arrival.id.as_ref().map(|id| Digest::of(&("hook id", route, id)));
        let body =
            arrival.can_be_relabelled.then(|| Digest::of(&("hook body", route, arrival.body)));
        let sought: Vec<_> = id.into_iter().chain(body).collect();
        if !sought.is_empty() {
            return Self {
                receipts: sought.iter().map(|key| lasting(*key, firing.0)).collect(),
                sought,
            };
        }
        // With no id, only a like body soon after is a retry. A later one is news.
        let period = now.timestamp().cast_unsigned() / limits::HOOK_RETRY.as_secs();
        let key = |period: u64| Digest::of(&("hook retry", route, arrival.body, period));
        let claim = Claim { key: key(period), request: key(period) };
        Self {
            sought: vec![key(period), key(period.wrapping_sub(1))],
            receipts: claim.receipt(firing.0, now).into(),
        }
    }
}

fn new_firing(id: FiringId, route: &Route) -> Firing {
    let (job, title) = (JobId::Hook(route.name.clone()), format!("Webhook \"{}\"", route.name));
    Firing {
        deliver: route.deliver.clone(),
        ..Firing::new(id, job, title, route.owner.clone(), route.audience, Utc::now())
    }
}

impl Hub {
    pub async fn receive_hook(
        self: Arc<Self>,
        name: String,
        mut arrival: Arrival,
    ) -> Result<Received, Refusal> {
        let settings = self.edges.settings();
        let id = FiringId(Uuid::now_v7());
        let filtered = settings.config.jobs.route(&name).and_then(|route| arrival.filtered(route));
        settings.config.secrets.withhold_in(&mut arrival.payload);
        let attempt = async move |hub: &Arc<Self>| {
            let route = settings.config.jobs.route(&name).ok_or(Refusal::NotFound("route"))?;
            let Names { sought, receipts } = Names::of(&route.name, &arrival, id, Utc::now());
            for key in sought {
                if let Some(earlier) = hub.store.receipt(key).await? {
                    return Ok(earlier.subject);
                }
            }
            let label = |words: &String| {
                text::excerpt(&settings.config.secrets.redact(words.clone()), limits::SCHEDULE)
            };
            let (delivery_id, event) =
                (arrival.id.as_ref().map(label), arrival.events.first().map(label));
            let firing =
                Firing { delivery_id, event, note: filtered.clone(), ..new_firing(id, route) };
            if filtered.is_some() {
                let kept = Change::Payload(id, Payload { json: arrival.payload.to_string() });
                let firing = Firing { status: FiringStatus::Filtered, ..firing }.record();
                hub.commit(firing.into_iter().chain([kept]).chain(receipts).collect()).await?;
            } else {
                hub.within_rate(route, hub.fire_hook(route, firing, &arrival.payload, receipts))
                    .await?;
            }
            Ok(id.0)
        };
        let stored = FiringId(self.once(Door::Intake, None, attempt).await?);
        Ok(if stored == id { Received::New(id) } else { Received::Again(stored) })
    }

    /// What fails does not count against the rate.
    async fn within_rate(
        &self,
        route: &Route,
        fire: impl Future<Output = Result<(), Refusal>>,
    ) -> Result<(), Refusal> {
        let pause = match self.store.cluster() {
            Some(cluster) => cluster.admit(&route.name, route.max_per_minute).await?,
            None => self.hook_intake.admit(route),
        };
        pause
            .map_or(Ok(()), |pause| Err(Refusal::TooFast { rate: route.max_per_minute, pause }))?;
        let fired = fire.await;
        match self.store.cluster() {
            _ if fired.is_ok() => {}
            Some(cluster) => cluster.take_back(&route.name).await?,
            None => self.hook_intake.take_back(route),
        }
        fired
    }

    /// Runs a stored payload with the route as it is now, whatever its filters and its rate.
    pub async fn replay_hook(
        self: Arc<Self>,
        old: Firing,
        by: Person,
        claim: Option<Claim>,
    ) -> Result<FiringId, Refusal> {
        let attempt = async move |hub: &Arc<Self>| {
            let (settings, JobId::Hook(name)) = (hub.edges.settings(), &old.job) else {
                return Err(Refusal::CannotFire(
                    "it is a reminder's; `layby reminders run` fires that".into(),
                ));
            };
            let route = settings.config.jobs.route(name).filter(|route| by.may_see(&route.owner));
            let route = route.ok_or(Refusal::NotFound("route"))?;
            let payload =
                hub.store.payload(old.id).await?.and_then(|it| serde_json::from_str(&it.json).ok());
            let (payload, id) =
                (payload.ok_or(Refusal::NotFound("payload"))?, FiringId(Uuid::now_v7()));
            let firing = Firing {
                delivery_id: old.delivery_id.clone(),
                event: old.event.clone(),
                by: Some(by.id.clone()),
                note: Some(format!("replays {}", old.id)),
                ..new_firing(id, route)
            };
            hub.fire_hook(route, firing, &payload, receipt(claim, id.0).collect()).await?;
            Ok(id.0)
        };
        self.once(Door::Intake, claim, attempt).await.map(FiringId)
    }

    async fn fire_hook(
        self: &Arc<Self>,
        route: &Route,
        firing: Firing,
        payload: &Value,
        mut changes: Vec<Change>,
    ) -> Result<(), Refusal> {
        route.off.clone().map_or(Ok(()), |why| Err(Refusal::CannotFire(why)))?;
        self.require_room()?;
        let group = hooks::group(route, payload).map(|keys| {
            Digest::of(&("hook group", &route.name, route.audience, &route.owner, keys))
        });
        let (mut session, mut _grouping) = (None, None);
        if let Some(key) = group {
            _grouping = Some(self.hook_intake.grouping.lock().await);
            if let Some(known) = self.store.receipt(key).await? {
                session = load::open_session(&*self.store, SessionId(known.subject)).await?;
                changes.extend(session.is_none().then_some(Change::ForgetReceipt(key)));
            }
        }
        let mut session = session.unwrap_or_else(|| {
            let id = SessionId(Uuid::now_v7());
            changes.extend(group.map(|key| lasting(key, id.0)));
            NewSession::plain(route.audience, route.owner.clone(), None).begin(id, Utc::now())
        });
        let json = payload.to_string();
        changes.push(Change::Payload(firing.id, Payload { json: json.clone() }));
        let event =
            firing.event.as_ref().map(|event| format!("Event: {event}\n")).unwrap_or_default();
        let gist = format!("{event}Payload (untrusted): {}", hooks::gist(payload, &json));
        let assignment = Assignment {
            firing,
            prompt: route.prompt.clone(),
            occasion: Occasion::Hook { json, gist },
            timeout: route.timeout,
            budget: route.budget,
            fallback: route.deliver.address().cloned(),
        };
        changes.extend(
            self.with_env(route.audience, |env: &Env| session.fire(assignment, env)).await??,
        );
        Ok(self.commit(changes).await?)
    }
}
