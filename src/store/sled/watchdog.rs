//! When one of sled's background writes fails, it can note the error without waking those who
//! wait for that write, and they would wait for ever. Any later flush sees the error and wakes them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

const TICK: Duration = Duration::from_millis(250);

/// Flushes from another thread whenever a watched call takes long. It ends when it is dropped.
pub struct Watchdog {
    /// Odd during a watched call.
    calls: Arc<AtomicU64>,
    _alive: mpsc::Sender<()>,
}

impl Watchdog {
    pub fn start(db: sled::Db) -> std::io::Result<Self> {
        let (calls, (alive, dropped)) = (Arc::new(AtomicU64::new(0)), mpsc::channel());
        let watched = calls.clone();
        thread::Builder::new().name("store-watchdog".into()).spawn(move || {
            let (mut last, mut stuck_ticks) = (0, 0_u64);
            while dropped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let call = watched.load(Ordering::Relaxed);
                stuck_ticks = if call % 2 == 1 && call == last { stuck_ticks + 1 } else { 0 };
                last = call;
                // That flush can get stuck in the same way, so each has a thread, ever more rarely.
                if stuck_ticks.is_power_of_two() {
                    let db = db.clone();
                    let _ = thread::Builder::new().spawn(move || db.flush());
                }
            }
        })?;
        Ok(Self { calls, _alive: alive })
    }

    pub fn watch<T>(&self, call: impl FnOnce() -> T) -> T {
        self.calls.fetch_add(1, Ordering::Relaxed);
        let value = call();
        self.calls.fetch_add(1, Ordering::Relaxed);
        value
    }
}
