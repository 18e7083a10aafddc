//! Keeps one connection to each platform that needs one, and follows edits of the config.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;

use super::Listener;
use crate::chat::{Platform, PostError};
use crate::runtime::Hub;
use crate::runtime::outbox::chat::UNTIL_MENDED;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A connection that lasts this long was a good one, and it is the longest pause too.
const STEADY: Duration = Duration::from_secs(30);

impl Hub {
    /// Runs until the service begins to stop. What comes after that is read at the next start.
    pub(in crate::runtime) async fn listen_to_chats(self: Arc<Self>) {
        let mut edits = self.edges.edits();
        let mut held: Vec<(Arc<dyn Platform>, JoinHandle<()>)> = Vec::new();
        loop {
            let settings = self.edges.settings();
            let wanted = if self.is_serving() { settings.platforms() } else { &[] };
            for (platform, task) in
                held.extract_if(.., |(it, _)| !wanted.iter().any(|new| Arc::ptr_eq(new, it)))
            {
                task.abort();
                self.troubles.set(platform.name(), None);
            }
            if !self.is_serving() {
                return;
            }
            for platform in wanted {
                if !held.iter().any(|(it, _)| Arc::ptr_eq(it, platform)) {
                    let listener = Listener { hub: self.clone(), platform: platform.clone() };
                    held.push((platform.clone(), actix::spawn(listener.stay_connected())));
                }
            }
            tokio::select! {
                () = edits.next() => {}
                () = self.until_draining() => {}
            }
        }
    }
}

impl Listener {
    async fn stay_connected(self) {
        let (name, mut pause) = (self.platform.name(), FIRST_PAUSE);
        let Ok(_duty) = self.hub.take_duty(&format!("chat {name}")).await else { return };
        loop {
            let began = Instant::now();
            let ended = self.platform.listen(&self).await;
            pause = if began.elapsed() >= STEADY { FIRST_PAUSE } else { pause };
            if let Err(error) = &ended {
                let trouble = Some(format!("not connected: {error}"));
                if self.hub.troubles.set(name, trouble.clone()) != trouble {
                    tracing::warn!("not connected to {name}: {error}; trying again");
                }
            }
            tokio::time::sleep(match ended {
                Err(PostError::RateLimited(asked)) => asked.max(pause),
                Err(PostError::Misconfigured(_)) => UNTIL_MENDED,
                _ => pause,
            })
            .await;
            pause = STEADY.min(pause * 2);
        }
    }
}
