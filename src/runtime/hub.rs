//! What all actors of one epoch share, and the one way in which anything is committed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use actix::ArbiterHandle;
use chrono::Utc;
use futures_util::FutureExt;
use tokio::sync::{Mutex, Notify, Semaphore, watch};
use uuid::Uuid;

use super::activity::{Activity, Addend};
use super::directory::Directory;
use super::drafts::Drafts;
use super::hooks::HookIntake;
use super::load::Recent;
use super::logging::Milestone;
use super::signal::Signal;
use super::slots::Slots;
use super::troubles::Troubles;
use super::watchers::{Watch, Watchers};
use super::{Edges, outbox, retention};
use crate::domain::{Audience, Change, Commit, Digest, IdMint, limits};
use crate::machine::Env;
use crate::policy::Standing;
use crate::store::{News, Result, Store, StoreError, Window};

/// After the grace time: for runs to record that they were interrupted, and for the last posts.
const LAST_WORDS: Duration = Duration::from_secs(1);
const ANYTHING: Uuid = Uuid::nil();
const LOOK_FOR_WORK: Duration = Duration::from_secs(60);
const SHUTDOWN_POLL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Serving,
    /// Work in hand may finish, and no more starts.
    Draining,
    /// Work in hand is dropped.
    Stopped,
}

pub struct Hub {
    pub store: Arc<dyn Store>,
    pub edges: Arc<Edges>,
    pub(super) directory: Directory,
    pub(super) child_slots: Arc<Slots>,
    pub(super) new_errands: Notify,
    pub(super) new_deadlines: Notify,
    pub(super) new_reminders: Notify,
    pub hook_intake: HookIntake,
    pub troubles: Troubles,
    pub activity: Activity,
    pub drafts: Drafts,
    pub(super) recent: Recent,
    pub(super) new_members: Notify,
    /// Held from reading an order to replacing it, so that it is replaced once.
    pub(super) ordering: Mutex<()>,
    /// A step takes its own handle, so a slow one holds up no pause.
    pub(super) standing: RwLock<Arc<Standing>>,
    /// Held from storing an order to copying it, so that the copy follows the store in its order.
    pub(super) copying: Mutex<()>,
    /// The copy has the other nodes' orders up to this version.
    pub(super) orders_version: AtomicU64,
    /// The versions that this node knows to be on record.
    pub(super) recorded_policies: RwLock<BTreeMap<Audience, Digest>>,
    /// Requests in hand that bring new work.
    pub(super) intake: Arc<Semaphore>,
    /// Answers and cancels in hand. They have their own count, so new work cannot crowd them out.
    pub(super) control: Arc<Semaphore>,
    pub(super) watchers: Arc<Watchers>,
    stage: watch::Sender<Stage>,
}

impl Hub {
    pub(super) async fn start(
        store: Arc<dyn Store>,
        edges: Arc<Edges>,
        arbiters: Arc<[ArbiterHandle]>,
    ) -> Result<Arc<Self>> {
        let with_work = store.actors_with_work().await?;
        let hub = Arc::new(Self {
            standing: RwLock::new(Arc::new(store.orders().await?.into_iter().collect())),
            ordering: Mutex::new(()),
            copying: Mutex::new(()),
            orders_version: AtomicU64::new(0),
            recorded_policies: RwLock::default(),
            new_deadlines: Notify::new(),
            new_reminders: Notify::new(),
            hook_intake: HookIntake::default(),
            troubles: Troubles::default(),
            activity: Activity::default(),
            drafts: Drafts::default(),
            recent: Recent::default(),
            new_members: Notify::new(),
            child_slots: Slots::new(edges.settings().config.max_concurrent_children),
            store,
            edges,
            directory: Directory::new(arbiters),
            new_errands: Notify::new(),
            intake: Arc::new(Semaphore::new(limits::INTAKE)),
            control: Arc::new(Semaphore::new(limits::CONTROL)),
            watchers: Arc::default(),
            stage: watch::Sender::new(Stage::Serving),
        });
        hub.record_start().await?;
        hub.record_policies().await?;
        hub.recall_members().await?;
        if let Some(pause) = hub.standing().pause() {
            tracing::warn!("{} paused the service: no tool starts until `layby resume`", pause.by);
        }
        actix::spawn(hub.clone().keep_servers());
        actix::spawn(hub.clone().follow_feeds());
        hub.await_first_lists().await;
        actix::spawn(hub.clone().watch_policies());
        actix::spawn(hub.clone().watch_agents(hub.edges.review_agents(&[])));
        actix::spawn(hub.clone().follow_edits());
        actix::spawn(hub.clone().meet_deadlines());
        actix::spawn(hub.clone().fire_reminders());
        actix::spawn(hub.clone().look_for_work());
        actix::spawn(hub.clone().follow_cluster());
        actix::spawn(hub.clone().listen_to_chats());
        actix::spawn(hub.clone().follow_groups());
        actix::spawn(outbox::drain(hub.clone()));
        actix::spawn(retention::enforce(hub.clone()));
        with_work.into_iter().for_each(|actor| hub.wake(actor));
        Ok(hub)
    }

    /// For what does not read the settings at each use. Runs until work is stopped.
    async fn follow_edits(self: Arc<Self>) {
        let (mut edits, mut holds) = (self.edges.edits(), true);
        loop {
            let settings = self.edges.settings();
            self.child_slots.resize(settings.config.max_concurrent_children);
            for key in settings.needs_restart() {
                tracing::warn!("{key} was edited, and takes effect only at the next start");
            }
            for why in settings.config.jobs.routes.values().filter_map(|it| it.off.as_ref()) {
                tracing::warn!("{why}");
            }
            let held =
                std::mem::replace(&mut holds, !settings.config.delegation.spawn_while_asking);
            if held && !holds && self.release_reminders().await.is_err() {
                return;
            }
            tokio::select! {
                () = edits.next() => {}
                () = self.until_stopped() => return,
            }
        }
    }

    /// A wake-up is only a hint, so nothing may depend on one for ever.
    async fn look_for_work(self: Arc<Self>) {
        loop {
            tokio::time::sleep(LOOK_FOR_WORK).await;
            if self.wake_all_with_work().await.is_err() {
                return;
            }
            self.new_errands.notify_one();
        }
    }

    pub(super) async fn wake_all_with_work(self: &Arc<Self>) -> Result<()> {
        self.store.actors_with_work().await?.into_iter().for_each(|actor| self.wake(actor));
        Ok(())
    }

    pub(super) async fn with_env<T>(
        self: &Arc<Self>,
        audience: Audience,
        step: impl FnOnce(&Env) -> T,
    ) -> Result<T> {
        let (edges, policy) = (&self.edges, self.policy(audience).await?);
        let settings = edges.settings();
        let bounds = settings.config.bounds.of(audience);
        Ok(edges.with_site(&settings, |site| {
            step(&Env {
                now: Utc::now(),
                ids: IdMint::new(Uuid::now_v7()),
                epoch: self.store.epoch(),
                policy: &policy,
                standing: &self.standing(),
                people: &settings.config.people.roster(),
                site,
                shelf: &edges.library.shelf(&settings.config.agent_sources),
                model_named: &|name, needs_price| {
                    settings.config.models.choose(name, needs_price || bounds.budgets.count_money())
                },
                delegation: &settings.config.delegation,
                jobs: &settings.config.jobs.settings,
                bounds,
                touring: settings.is_touring(),
                draining: !self.is_serving(),
            })
        }))
    }

    /// Must be polled to its end, or the wake-ups are lost and the work waits for `look_for_work`.
    pub(super) async fn commit(self: &Arc<Self>, mut changes: Vec<Change>) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        changes.extend(outbox::dispatch::announcements(&changes, &self.edges));
        let signals: BTreeSet<_> = changes.iter().filter_map(Signal::of).collect();
        let orders: Vec<_> =
            changes.iter().filter(|it| Standing::is_changed_by(it)).cloned().collect();
        let stands_or_lifts =
            orders.iter().any(|it| matches!(it, Change::Stand(_) | Change::Lift(_)));
        let _copying = if stands_or_lifts { Some(self.copying.lock().await) } else { None };
        let addends = changes.iter().filter_map(Addend::of).collect();
        let milestones: Vec<_> = changes.iter().filter_map(Milestone::of).collect();
        let began = Instant::now();
        self.store
            .commit(Commit { id: Uuid::now_v7().into(), epoch: self.store.epoch(), changes })
            .await?;
        self.activity.count_commit(began.elapsed(), addends);
        milestones.into_iter().for_each(Milestone::log);
        for change in orders {
            let mut standing = self.standing.write().unwrap_or_else(PoisonError::into_inner);
            Arc::make_mut(&mut standing).apply(change);
        }
        if stands_or_lifts {
            self.tell_others(News::Orders);
        }
        for signal in signals {
            match signal {
                Signal::Wake(actor) => self.wake(actor),
                Signal::Watchers(subject) => {
                    self.tell_watchers(subject);
                    self.tell_others(News::Changed(subject));
                }
                Signal::Outbox => self.new_errands.notify_one(),
                Signal::Deadlines => self.new_deadlines.notify_one(),
                Signal::Reminders => self.new_reminders.notify_one(),
            }
        }
        Ok(())
    }

    pub(super) fn tell_watchers(&self, subject: Uuid) {
        [subject, ANYTHING].into_iter().for_each(|it| self.watchers.notify(it));
    }

    /// Follows a session's events, or a run's parking and ending.
    pub fn watch(&self, subject: Uuid) -> Watch {
        self.watchers.watch(subject)
    }

    /// Follows all sessions and runs.
    pub fn watch_all(&self) -> Watch {
        self.watch(ANYTHING)
    }

    pub fn health(&self) -> Result<()> {
        match self.store.failure().now_or_never() {
            Some(failure) => Err(failure),
            None if self.is_serving() => Ok(()),
            None => Err(StoreError::Unavailable("the service is stopping".into())),
        }
    }

    pub fn is_serving(&self) -> bool {
        *self.stage.borrow() == Stage::Serving
    }

    pub fn is_at_rest(&self) -> bool {
        self.directory.is_empty()
    }

    /// Polls, because only a process that is about to exit asks.
    pub async fn until_at_rest(&self) {
        while !self.is_at_rest() {
            tokio::time::sleep(SHUTDOWN_POLL).await;
        }
    }

    pub async fn until_draining(&self) {
        let _ = self.stage.subscribe().wait_for(|stage| *stage >= Stage::Draining).await;
    }

    pub(super) async fn until_stopped(&self) {
        let _ = self.stage.subscribe().wait_for(|stage| *stage == Stage::Stopped).await;
    }

    pub(super) fn stop_work(&self) {
        self.stage.send_replace(Stage::Stopped);
    }

    /// Gives work in hand the grace time, or until `hurry`, then interrupts it and closes
    /// the store. No run counts this as a crash.
    pub async fn shut_down(&self, hurry: impl Future<Output = ()>) {
        self.stage.send_replace(Stage::Draining);
        self.store.cluster().inspect(|cluster| cluster.hand_over());
        let grace = self.edges.settings().config.shutdown_grace;
        tokio::select! {
            _ = tokio::time::timeout(grace, self.until_at_rest()) => {}
            () = hurry => {}
        }
        self.stop_work();
        let first = Window { after: None, limit: 1 };
        let _ = tokio::time::timeout(LAST_WORDS, async {
            self.until_at_rest().await;
            while self.store.errands(first).await.is_ok_and(|page| !page.items.is_empty()) {
                tokio::time::sleep(SHUTDOWN_POLL).await;
            }
        })
        .await;
        self.store.close().await;
    }
}
