//! The signal that a turn is at work. It is not stored, and a failure to show it costs nothing.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::domain::Run;
use crate::runtime::Hub;

/// A quicker reply needs no signal, and could overtake it.
const DELAY: Duration = Duration::from_millis(400);

/// It shows until this is dropped.
pub struct Typing {
    _until: oneshot::Sender<()>,
}

impl Typing {
    pub fn begin(hub: &Hub, run: &Run) -> Option<Self> {
        let is_awaited = run.turn().is_some() && !run.authority.unattended;
        let at = run.authority.address.clone().filter(|_| is_awaited)?;
        let platform = hub.edges.settings().platform(&at.platform)?.clone();
        let (until, mut ended) = oneshot::channel();
        actix::spawn(async move {
            let (mut pause, mut is_shown) = (DELAY, false);
            while timeout(pause, &mut ended).await.is_err() {
                let shown = platform.typing(&at, true).await;
                is_shown |= shown.is_ok();
                pause =
                    shown.inspect_err(|error| tracing::debug!("{error}")).unwrap_or(Duration::MAX);
            }
            if is_shown {
                let _ = platform.typing(&at, false).await;
            }
        });
        Some(Self { _until: until })
    }
}
