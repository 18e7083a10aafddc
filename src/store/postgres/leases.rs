//! One task takes and gives back all of a node's leases, so that the two cannot overtake each other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use super::columns::{column, number};
use super::link::Link;
use super::news::Newsroom;
use crate::domain::{Epoch, limits};
use crate::store::{Lease, News, Result, Tenancy};

/// In one order, so that two nodes cannot deadlock. A holder that came after the statement began is not seen, and is NULL.
const TAKE: &str = "with wanted as (
    select asked, coalesce((select session from layby.runs where id = asked), asked) as subject
    from unnest($2::uuid[]) as asked),
taken as (
    insert into layby.leases select distinct subject, $1::bigint from wanted order by subject
    on conflict do nothing returning subject)
select asked, case when w.subject in (select subject from taken) then $1
        else (select epoch from layby.leases l where l.subject = w.subject) end,
    (select orders_version from layby.store), subject
from wanted w";
const GIVE_BACK: &str = "delete from layby.leases where subject = any($2) and epoch = $1";

pub enum LeaseRequest {
    Take(Uuid, oneshot::Sender<Tenancy>),
    GiveBack(Uuid),
}

pub struct Leases {
    pub link: Arc<Link>,
    pub news: Arc<Newsroom>,
    pub epoch: i64,
    pub is_leaving: Arc<AtomicBool>,
    pub wishes: mpsc::UnboundedSender<LeaseRequest>,
}

impl Leases {
    /// Runs until the store fails or is closed.
    pub async fn run(self, mut wishes: mpsc::UnboundedReceiver<LeaseRequest>) {
        let work = async {
            let (mut shares, mut batch) = (BTreeMap::new(), Vec::new());
            while wishes.recv_many(&mut batch, limits::COMMIT_GROUP).await > 0 {
                self.grant(&mut shares, std::mem::take(&mut batch)).await?;
            }
            Ok(())
        };
        if let Err(failure) = self.link.unless_failed(work).await {
            self.link.fail(failure);
        }
    }

    /// `shares` counts those who hold each lease of ours.
    async fn grant(
        &self,
        shares: &mut BTreeMap<Uuid, usize>,
        batch: Vec<LeaseRequest>,
    ) -> Result<()> {
        let (mut wanted, mut dropped) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for wish in batch {
            match wish {
                LeaseRequest::Take(subject, reply) => {
                    wanted.entry(subject).or_default().push(reply)
                }
                LeaseRequest::GiveBack(subject) => {
                    shares.entry(subject).and_modify(|count| *count -= 1);
                    dropped.insert(subject);
                }
            }
        }
        if !wanted.is_empty() {
            let subjects = Vec::from_iter(wanted.keys().copied());
            for row in self.link.rows(TAKE, &[&self.epoch, &subjects]).await? {
                let (asked, subject): (Uuid, Uuid) = (column(&row, 0)?, column(&row, 3)?);
                let holder: Option<i64> = column(&row, 1)?;
                for reply in wanted.remove(&asked).unwrap_or_default() {
                    match holder {
                        None => drop(self.wishes.send(LeaseRequest::Take(subject, reply))),
                        Some(holder) if holder == self.epoch => {
                            *shares.entry(subject).or_default() += 1;
                            let orders_version = number(&row, 2)?;
                            let _ = reply
                                .send(Tenancy::Held { lease: self.lease(subject), orders_version });
                        }
                        Some(holder) => {
                            drop(reply.send(Tenancy::Elsewhere(Epoch(holder.cast_unsigned()))))
                        }
                    }
                }
            }
        }
        dropped.retain(|subject| shares.get(subject) == Some(&0));
        if !dropped.is_empty() {
            shares.retain(|subject, _| !dropped.contains(subject));
            self.link.rows(GIVE_BACK, &[&self.epoch, &Vec::from_iter(dropped)]).await?;
            if self.is_leaving.load(Ordering::Relaxed) {
                self.news.tell(None, News::Work);
            }
        }
        Ok(())
    }

    fn lease(&self, subject: Uuid) -> Lease {
        let wishes = self.wishes.clone();
        Lease::new(move || drop(wishes.send(LeaseRequest::GiveBack(subject))))
    }
}
