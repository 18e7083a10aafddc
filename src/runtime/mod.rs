//! Drives the machines: loads them, commits their changes, and only then performs their effects.

mod activity;
mod agents;
pub mod chat;
mod cluster;
mod deadlines;
mod directory;
mod drafts;
mod edges;
mod feeds;
mod grants;
mod hooks;
mod hub;
mod ingress;
pub mod load;
mod logging;
mod logins;
mod mcp;
pub mod model_call;
mod orders;
pub mod outbox;
mod relay;
mod reminders;
pub mod retention;
mod run_actor;
mod script;
mod session_actor;
mod settings;
pub mod signal;
mod slots;
mod starts;
mod tool_call;
mod troubles;
mod watchers;

use std::sync::Arc;
use std::time::Duration;

use actix::{Arbiter, ArbiterHandle};
use tokio::sync::watch;

pub use self::activity::Totals;
pub use self::drafts::Draft;
pub use self::edges::{Edges, Extensions};
pub use self::grants::NewGrant;
pub use self::hooks::{HookRefusal, Received};
pub use self::hub::Hub;
pub use self::ingress::Refusal;
pub use self::settings::Settings;
pub use self::watchers::Watch;
use crate::domain::Epoch;
use crate::store::StoreError;

const MOST_ARBITERS: usize = 8;
const REOPEN_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(
        "no model is configured, but {0} began with one and is unfinished. Set OPENAI_API_KEY or ANTHROPIC_API_KEY, or LAYBY_MODEL and LAYBY_BASE_URL, or [models] main. To see the tour, choose another --home"
    )]
    ModelNeeded(String),
}

/// The running service. When its store fails it replaces the whole [`Hub`], which is
/// then no different from a crash and a restart.
#[derive(Clone)]
pub struct Service {
    hub: watch::Sender<Arc<Hub>>,
}

impl Service {
    /// Opens the store and wakes whatever has work. Needs a running actix system.
    pub async fn start(edges: Edges) -> Result<Self, StartError> {
        let threads =
            std::thread::available_parallelism().map_or(1, usize::from).min(MOST_ARBITERS);
        let arbiters: Arc<[_]> = (0..threads).map(|_| Arbiter::new().handle()).collect();
        let service =
            Self { hub: watch::Sender::new(open(Arc::new(edges), arbiters.clone(), None).await?) };
        actix::spawn(service.clone().reopen_after_failures(arbiters));
        Ok(service)
    }

    pub fn hub(&self) -> Arc<Hub> {
        self.hub.borrow().clone()
    }

    async fn reopen_after_failures(self, arbiters: Arc<[ArbiterHandle]>) {
        loop {
            let failed = self.hub();
            let failure = failed.store.failure().await;
            if !failed.is_serving() {
                return;
            }
            tracing::error!("{failure}; stopping all work until it can be opened again");
            failed.stop_work();
            failed.store.close().await;
            let mut last_cause = String::new();
            loop {
                tokio::time::sleep(REOPEN_PAUSE).await;
                match open(failed.edges.clone(), arbiters.clone(), Some(failed.store.epoch())).await
                {
                    Ok(hub) => break drop(self.hub.send_replace(hub)),
                    Err(error) if error.to_string() == last_cause => {}
                    Err(error) => {
                        last_cause = error.to_string();
                        tracing::warn!("{last_cause}");
                    }
                }
            }
            tracing::info!("the store is open again");
        }
    }
}

/// With `after`, it must be the store that had that epoch.
async fn open(
    edges: Arc<Edges>,
    arbiters: Arc<[ArbiterHandle]>,
    after: Option<Epoch>,
) -> Result<Arc<Hub>, StartError> {
    let (location, key) = (edges.settings().location.clone(), edges.audit_key());
    let store = match after {
        Some(epoch) => location.reopen(epoch, key).await?,
        None => location.open(key).await?,
    };
    if edges.settings().is_touring()
        && let Some(work) = load::unfinished_real_work(&*store).await?
    {
        store.close().await;
        return Err(StartError::ModelNeeded(work));
    }
    Ok(Hub::start(store, edges, arbiters).await?)
}
