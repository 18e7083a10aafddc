//! Wake-ups between nodes. They go apart from commits, because a transaction that notifies holds
//! one lock for the whole server until it is synced.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;

use super::columns;
use super::link::{Link, RETRY_PAUSE};
use crate::store::News;

/// Every node listens here, and on the same name with its epoch after it.
const CHANNEL: &str = "layby";
/// A notification has at most 8,000 bytes.
const NEWS_AT_ONCE: usize = 100;
/// Under load, news gathers for this long.
const PACE: Duration = Duration::from_millis(2);

/// Alike news is held once, so neither queue can outgrow what it is about.
#[derive(Default)]
pub struct Newsroom {
    /// By the node that it is for; `None` is all.
    outgoing: Mutex<BTreeMap<Option<i64>, BTreeSet<News>>>,
    incoming: Mutex<BTreeSet<News>>,
    has_outgoing: Notify,
    has_incoming: Notify,
    has_company: AtomicBool,
}

impl Newsroom {
    pub fn set_company(&self, has_company: bool) {
        self.has_company.store(has_company, Ordering::Relaxed);
    }

    pub fn tell(&self, to: Option<i64>, news: News) {
        if to.is_some() || self.has_company.load(Ordering::Relaxed) {
            self.outgoing
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(to)
                .or_default()
                .insert(news);
            self.has_outgoing.notify_one();
        }
    }

    pub fn hear(&self, news: News) {
        self.incoming.lock().unwrap_or_else(PoisonError::into_inner).insert(news);
        self.has_incoming.notify_one();
    }

    pub async fn next(&self) -> BTreeSet<News> {
        self.has_incoming.notified().await;
        std::mem::take(&mut self.incoming.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// A statement, for a node whose own connection is closed.
    pub fn call_for_work(from: i64) -> String {
        format!("notify {CHANNEL}, '{}'", columns::json(&(from, [News::Work])))
    }

    /// Runs until the store fails or is closed.
    pub async fn run(self: Arc<Self>, link: Arc<Link>, epoch: i64) {
        let connections = async {
            loop {
                let _ = self.carry(&link, epoch).await;
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        };
        let _ = link.unless_failed::<()>(connections).await;
    }

    async fn carry(&self, link: &Link, epoch: i64) -> Result<(), tokio_postgres::Error> {
        let (client, mut heard) = link.listen().await?;
        // From the empty news, the others learn that they have company.
        let hello = columns::json(&(epoch, [News::Work; 0]));
        let listen =
            format!("listen {CHANNEL}; listen {CHANNEL}{epoch}; notify {CHANNEL}, '{hello}'");
        client.batch_execute(&listen).await?;
        let notify = "select pg_notify(channel, news) from unnest($1::text[], $2::text[]) as n (channel, news)";
        let notify = client.prepare(notify).await?;
        let listening = async {
            while let Some(notification) = heard.recv().await {
                let told = columns::parse::<(i64, Vec<News>)>(notification.payload());
                if let Some((_, all)) = told.ok().filter(|(from, _)| *from != epoch) {
                    self.set_company(true);
                    all.into_iter().for_each(|news| self.hear(news));
                }
            }
        };
        let telling = async {
            loop {
                self.has_outgoing.notified().await;
                let (channels, payloads) = self.take_outgoing(epoch);
                client.execute(&notify, &[&channels, &payloads]).await?;
                tokio::time::sleep(PACE).await;
            }
        };
        tokio::select! {
            () = listening => Ok(()),
            failed = telling => failed,
        }
    }

    fn take_outgoing(&self, from: i64) -> (Vec<String>, Vec<String>) {
        let all =
            std::mem::take(&mut *self.outgoing.lock().unwrap_or_else(PoisonError::into_inner));
        let (mut channels, mut payloads) = (Vec::new(), Vec::new());
        for (to, news) in all {
            for some in Vec::from_iter(news).chunks(NEWS_AT_ONCE) {
                channels.push(to.map_or(CHANNEL.to_owned(), |to| format!("{CHANNEL}{to}")));
                payloads.push(columns::json(&(from, some)));
            }
        }
        (channels, payloads)
    }
}
