//! A node's membership: its row in `layby.nodes`, which every commit checks and all its leases hang on.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_postgres::{Client, Transaction};

use super::audit;
use super::columns::{self, column, number, signed};
use super::link::{Fault, Link, RETRY_PAUSE};
use super::news::Newsroom;
use crate::domain::{AuditHead, AuditKey, Checkpoint};
use crate::store::chains::{Audited, Chains};
use crate::store::{News, Result, StoreError};

const BEATS_IN_A_LEASE: u32 = 10;
const LAST_WORDS: Duration = Duration::from_secs(2);

/// A row that is locked is in the middle of a commit, which the next beat will find finished.
const REAP: &str = "with dead as (
    delete from layby.nodes where epoch in (
        select epoch from layby.nodes where alive_until < clock_timestamp() for update skip locked)
    returning epoch, name),
freed as (
    delete from layby.leases where subject in (
        select subject from layby.leases
        where epoch in (select epoch from dead) or epoch not in (select epoch from layby.nodes)
        for update skip locked)
    returning 1)
select array(select name from dead), exists (select from freed), (select count(*) from layby.nodes)";
const RENEW: &str = "update layby.nodes set alive_until = clock_timestamp() + $2 * interval '1s'
    where epoch = $1 and alive_until > clock_timestamp()";

pub struct Node {
    pub epoch: i64,
    lease: Duration,
    /// By our own clock, and never later than by the database's.
    alive_until: watch::Sender<Instant>,
}

pub fn lease_lost() -> StoreError {
    StoreError::Unavailable("this node has lost its lease".into())
}

impl Node {
    /// Takes an epoch, and a chain of the audit that no living node writes to. Also returns what
    /// has to be the first write to that.
    pub async fn join(
        transaction: &Transaction<'_>,
        lease: Duration,
        key: AuditKey,
    ) -> Result<(Self, Chains, Audited)> {
        let began = Instant::now();
        transaction.execute(REAP, &[]).await?;
        let (chain, head) = free_chain(transaction, &key).await?;
        let (start, end) = (Checkpoint::start_of(chain), Checkpoint::start_of(chain + 1));
        let sql = "select record, sequence from layby.audit where sequence > $1 and sequence < $2
            order by sequence desc limit 1";
        let last =
            transaction.query_opt(sql, &[&signed(start.sequence), &signed(end.sequence)]).await?;
        let last = match last.as_ref().map(audit::line).transpose()? {
            Some((_, Some(line))) => line.place(),
            Some((sequence, None)) => Checkpoint { sequence, ..start },
            None => start,
        };
        let sql = "insert into layby.nodes (epoch, name, chain, alive_until)
            values (nextval('layby.epochs'), $1, $2, clock_timestamp() + $3 * interval '1s') returning epoch";
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let name = format!("{host}, process {}", std::process::id());
        let row =
            transaction.query_one(sql, &[&name, &signed(chain), &lease.as_secs_f64()]).await?;
        let node =
            Self { epoch: column(&row, 0)?, lease, alive_until: watch::Sender::new(began + lease) };
        let (is_used, mut chains) = (head.is_some() || last != start, Chains::new(key));
        let resumed = Audited::Resumed { head, last, is_used };
        // Now, or a node that dies at once would leave a gap between the chains.
        if let Some(head) =
            (!is_used).then(|| chains.take([&resumed]).heads.remove(&chain)).flatten()
        {
            let sql = "insert into layby.audit_heads values ($1, $2) on conflict do nothing";
            transaction.execute(sql, &[&signed(chain), &columns::json(&head)]).await?;
        }
        Ok((node, chains, resumed))
    }

    pub fn is_alive(&self) -> bool {
        Instant::now() < *self.alive_until.borrow()
    }

    /// Renews the lease and ends those of the dead. The store fails when ours is over.
    pub async fn keep_alive(self: Arc<Self>, link: Arc<Link>, news: Arc<Newsroom>) {
        let (mut client, mut cause) = (None, String::new());
        let beats = async {
            loop {
                let (began, deadline) = (Instant::now(), *self.alive_until.borrow());
                if began >= deadline {
                    return Err::<(), _>(StoreError::Unavailable(format!(
                        "this node has lost its lease{cause}"
                    )));
                }
                // A connection that hangs is given up in time to try another.
                let patience = deadline.min(began + self.lease / 3);
                match timeout_at(patience, self.beat(&link, &mut client, &news)).await {
                    Ok(Ok(())) => {
                        self.alive_until.send_replace(began + self.lease);
                        cause.clear();
                        sleep(self.lease / BEATS_IN_A_LEASE).await;
                    }
                    Ok(Err(Fault::Lasting(failure))) => return Err(failure),
                    Ok(Err(Fault::Passing(why))) => {
                        if cause.is_empty() {
                            tracing::warn!("the database cannot be reached: {why}");
                        }
                        cause = format!(", since the database cannot be reached: {why}");
                        sleep(RETRY_PAUSE).await;
                    }
                    Err(_) => cause = ", since the database did not answer in time".to_owned(),
                }
            }
        };
        if let Err(failure) = link.unless_failed(beats).await {
            link.fail(failure);
        }
    }

    async fn beat(
        &self,
        link: &Link,
        kept: &mut Option<Client>,
        news: &Newsroom,
    ) -> Result<(), Fault> {
        let client = match kept.take() {
            Some(client) => client,
            None => link.connect().await?,
        };
        if client.execute(RENEW, &[&self.epoch, &self.lease.as_secs_f64()]).await? == 0 {
            return Err(Fault::Lasting(lease_lost()));
        }
        let row = client.query_one(REAP, &[]).await?;
        let (dead, has_freed): (Vec<String>, bool) = (row.try_get(0)?, row.try_get(1)?);
        news.set_company(row.try_get::<_, i64>(2)? > 1);
        for name in &dead {
            tracing::warn!(
                "the lease of the node at {name} has run out, and its work is taken over"
            );
        }
        if has_freed || !dead.is_empty() {
            news.hear(News::Work);
            news.tell(None, News::Work);
        }
        *kept = Some(client);
        Ok(())
    }

    /// Lets others take over now. If the database is out of reach, they do when the lease is over.
    pub async fn leave(&self, link: &Link) {
        let farewell = async {
            let sql = format!(
                "delete from layby.nodes where epoch = {epoch};
                delete from layby.leases where epoch = {epoch}; {}",
                Newsroom::call_for_work(self.epoch),
                epoch = self.epoch,
            );
            link.connect().await?.batch_execute(&sql).await
        };
        let _ = timeout(LAST_WORDS, farewell).await;
    }
}

/// One that this key has sealed, or else a new one: a node with the wrong key must not break another's.
async fn free_chain(
    transaction: &Transaction<'_>,
    key: &AuditKey,
) -> Result<(u64, Option<AuditHead>)> {
    let sql = "select h.record, chain, n.epoch is not null
        from layby.audit_heads h full join layby.nodes n using (chain) order by chain";
    let mut next = 0;
    for row in transaction.query(sql, &[]).await? {
        let chain = number(&row, 1)?;
        if chain > next {
            break;
        }
        let head = columns::record::<AuditHead>(&row).ok();
        if !column::<bool>(&row, 2)? && head.is_none_or(|head| head.key == key.id()) {
            return Ok((chain, head.filter(|head| head.end.chain() == chain)));
        }
        next = chain + 1;
    }
    Ok((next, None))
}
