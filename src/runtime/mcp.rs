//! Keeping up with MCP servers.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::Hub;
use crate::domain::{Grant, PersonId, Shape, mcp_server_of};
use crate::machine;
use crate::tools::mcp::Server;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// In case a server does not tell of a change.
const LOOK_AT_TOOLS: Duration = Duration::from_secs(300);
/// How long a start waits for a server whose tools have never been seen.
const FIRST_LIST: Duration = Duration::from_secs(15);
/// Who the audit says revoked a grant that a changed tool has lost.
const SERVICE: &str = "layby";

impl Hub {
    /// A run keeps the tools that it began with, so the first ones should not begin without.
    pub(super) async fn await_first_lists(&self) {
        let settings = self.edges.settings();
        let unseen = settings.servers.iter().filter(|server| server.listing().is_none());
        let answered = async |server: &Arc<Server>| {
            while server.listing().is_none() && !self.troubles.all().contains_key(&place_of(server))
            {
                sleep(FIRST_PAUSE / 10).await;
            }
        };
        let _ = timeout(FIRST_LIST, join_all(unseen.map(answered))).await;
    }

    /// Runs until work is stopped. A server that leaves the config ends with its last call.
    pub(super) async fn keep_servers(self: Arc<Self>) {
        let (mut edits, mut kept) =
            (self.edges.edits(), Vec::<(Arc<Server>, tokio::task::JoinHandle<()>)>::new());
        loop {
            let wanted = self.edges.settings().servers.clone();
            for (server, task) in
                kept.extract_if(.., |(it, _)| !wanted.iter().any(|new| Arc::ptr_eq(new, it)))
            {
                task.abort();
                self.troubles.set(&place_of(&server), None);
            }
            for server in wanted {
                if !kept.iter().any(|(it, _)| Arc::ptr_eq(it, &server)) {
                    kept.push((server.clone(), actix::spawn(self.clone().keep_server(server))));
                }
            }
            tokio::select! {
                () = edits.next() => {}
                () = self.until_stopped() => return kept.iter().for_each(|(_, task)| task.abort()),
            }
        }
    }

    async fn keep_server(self: Arc<Self>, server: Arc<Server>) {
        let mut pause = FIRST_PAUSE;
        loop {
            let (began, settings) = (Instant::now(), self.edges.settings());
            let instructions = self.edges.library.kept_elsewhere(&settings.config.agent_sources);
            let trouble = server.refresh(&settings.sandbox, &instructions).await.err();
            let is_up = trouble.is_none();
            self.troubles
                .report(&place_of(&server), trouble.map(|it| settings.config.secrets.redact(it)));
            drop(settings);
            self.revoke_outdated(&server).await;
            // Or a server that dies at once, or reports changes without end, would keep a core busy.
            let rested = sleep(pause);
            if is_up {
                let _ = timeout(LOOK_AT_TOOLS, server.news.notified()).await;
            }
            rested.await;
            pause = if is_up && began.elapsed() > 2 * pause {
                FIRST_PAUSE
            } else {
                LONGEST_PAUSE.min(2 * pause)
            };
        }
    }

    /// They cover nothing already. This shows that, and keeps them from coming back with the old words.
    async fn revoke_outdated(self: &Arc<Self>, server: &Server) {
        let (standing, listing) = (self.standing(), server.listing().unwrap_or_default());
        let is_outdated = |grant: &&Grant| {
            let now = listing
                .version_of(&grant.tool)
                .filter(|_| mcp_server_of(&grant.tool) == Some(&server.config.name));
            matches!((&grant.shape, now), (Shape::Pinned(given, _), Some(now)) if *given != now)
        };
        for grant in standing.grants().filter(is_outdated) {
            tracing::warn!("{} has changed, so the grant {} is revoked", grant.tool, grant.id);
            let (hub, revoked) =
                (self.clone(), machine::revoke_grant(grant, &PersonId(SERVICE.into()), Utc::now()));
            // Apart, since this task may be dropped in the middle of it.
            let _ = actix::spawn(async move { hub.commit(revoked).await }).await;
        }
    }
}

fn place_of(server: &Server) -> String {
    format!("mcp {}", server.config.name)
}
