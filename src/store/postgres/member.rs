//! A store that is open as one node of several.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::Row;
use uuid::Uuid;

use super::changes::Write;
use super::columns::{self, column, number, signed};
use super::leases::{LeaseRequest, Leases};
use super::link::Link;
use super::news::Newsroom;
use super::node::{Node, lease_lost};
use super::writer::{Writer, WriterTask};
use crate::domain::{ActorId, Epoch, Mark, MarkKind, Time};
use crate::store::chains::Chains;
use crate::store::{
    Cluster, News, OwedErrand, Peer, Profile, Result, Survey, Tenancy, unless_damaged,
};

const CONFIRM: &str =
    "select from layby.nodes where epoch = $1 and alive_until > clock_timestamp()";

const PEERS: &str = "with told as (
    update layby.nodes set profile = $2 where epoch = $1 and profile is distinct from $2)
select n.profile, n.name, n.epoch, s.orders_version
from layby.store s left join layby.nodes n on n.epoch <> $1 order by n.epoch";

/// What has waited for a second, and is not another node's to see to.
const OVERLOOKED: &str = "select id, is_run, bool_or(has_mail) from (
    select inbox, is_for_run, true, (select session from layby.runs where id = inbox and is_for_run)
    from layby.letters where posted_at < now() - interval '1s'
    union all select id, true, false, session
    from layby.runs where is_fresh and created_at < now() - interval '1s'
) as waiting (id, is_run, has_mail, session)
where not exists (select from layby.leases where subject = session and epoch <> $1)
group by id, is_run";

const CLAIM_MARKS: &str =
    "update layby.marks set claimed_by = $1, claimed_until = now() + interval '5s'
where ctid = any(array(
    select ctid from layby.marks
    where kind = $2 and (since, nanoseconds) <= ($3, $4)
        and (claimed_by is null or claimed_by = $1 or claimed_until < now())
    order by since, nanoseconds limit $5 for update skip locked))
returning since, nanoseconds, subject";

/// The first of each lane, if it is ours or its node is gone. The makers are listed first, so a
/// row that another node claims meanwhile is no longer among them.
const CLAIM_ERRANDS: &str = "with free as (
    select number, is_begun from layby.errands e
    where epoch = any($1::bigint || array(
            select epoch from layby.errands except select epoch from layby.nodes))
        and number <> all($2)
        and not exists (select from layby.errands b where b.lane = e.lane and b.number < e.number)
    order by number limit $3 for update skip locked)
update layby.errands e set epoch = $1, is_begun = true from free where e.number = free.number
returning e.record, e.number, free.is_begun";

pub struct Member {
    link: Arc<Link>,
    node: Arc<Node>,
    news: Arc<Newsroom>,
    jobs: mpsc::UnboundedSender<WriterTask>,
    wishes: mpsc::UnboundedSender<LeaseRequest>,
    is_leaving: Arc<AtomicBool>,
}

pub fn actor(row: &Row) -> Result<ActorId> {
    Ok(match column(row, 1)? {
        true => ActorId::Run(columns::id(row, 0)?),
        false => ActorId::Session(columns::id(row, 0)?),
    })
}

impl Member {
    /// Its tasks end when the link fails.
    pub fn start(link: Arc<Link>, node: Node, chains: Chains) -> Self {
        let (epoch, news, is_leaving) = (node.epoch, Arc::<Newsroom>::default(), Arc::default());
        let ((jobs, waiting), (wishes, wished)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let member =
            Self { link: link.clone(), node: Arc::new(node), news, jobs, wishes, is_leaving };
        let leases = Leases {
            link: link.clone(),
            news: member.news.clone(),
            epoch,
            is_leaving: member.is_leaving.clone(),
            wishes: member.wishes.clone(),
        };
        tokio::spawn(leases.run(wished));
        tokio::spawn(member.node.clone().keep_alive(link.clone(), member.news.clone()));
        tokio::spawn(member.news.clone().run(link.clone(), epoch));
        tokio::spawn(Writer::new(link, epoch, chains).run(waiting));
        member
    }

    pub fn epoch(&self) -> i64 {
        self.node.epoch
    }

    pub async fn write(&self, write: Write) -> Result<()> {
        let (reply, verdict) = oneshot::channel();
        // If the writer has stopped, the reply is dropped with the job.
        let _ = self.jobs.send(WriterTask { write, reply });
        match verdict.await {
            Ok(verdict) => verdict,
            Err(_) => Err(self.link.failure().await),
        }
    }

    pub async fn leave(&self) {
        self.node.leave(&self.link).await;
    }
}

#[async_trait]
impl Cluster for Member {
    async fn lease(&self, subject: Uuid) -> Result<Tenancy> {
        let (reply, tenancy) = oneshot::channel();
        let _ = self.wishes.send(LeaseRequest::Take(subject, reply));
        match tenancy.await {
            Ok(tenancy) => Ok(tenancy),
            Err(_) => Err(self.link.failure().await),
        }
    }

    async fn confirm(&self) -> Result<()> {
        // Our own clock also covers a pause after the database has answered.
        if self.link.row(CONFIRM, &[&self.epoch()]).await?.is_some() && self.node.is_alive() {
            return Ok(());
        }
        self.link.fail(lease_lost());
        Err(lease_lost())
    }

    async fn orders_version(&self) -> Result<u64> {
        let sql = "select orders_version from layby.store";
        Ok(self.link.one(sql, &[], |row| number(row, 0)).await?.unwrap_or(0))
    }

    async fn up_since(&self) -> Result<Time> {
        let sql =
            "select coalesce(min(started_at), now()) from layby.nodes where alive_until > now()";
        Ok(self.link.one(sql, &[], |row| column(row, 0)).await?.unwrap_or_default())
    }

    fn hand_over(&self) {
        self.is_leaving.store(true, Ordering::Relaxed);
    }

    fn tell(&self, to: Option<Epoch>, news: News) {
        self.news.tell(to.map(|epoch| signed(epoch.0)), news);
    }

    async fn news(&self) -> Vec<News> {
        self.news.next().await.into_iter().collect()
    }

    async fn survey(&self, own: &Profile) -> Result<Survey> {
        let mut survey = Survey::default();
        for row in self.link.rows(PEERS, &[&self.epoch(), &columns::json(own)]).await? {
            survey.orders_version = number(&row, 3)?;
            if let Some(name) = column(&row, 1)? {
                let (epoch, profile) = (Epoch(number(&row, 2)?), columns::record(&row).ok());
                survey.peers.push(Peer { epoch, name, profile });
            }
        }
        for row in self.link.rows(OVERLOOKED, &[&self.epoch()]).await? {
            let list = if column(&row, 2)? { &mut survey.with_mail } else { &mut survey.fresh };
            list.push(actor(&row)?);
        }
        Ok(survey)
    }

    async fn claim_marks(&self, kind: MarkKind, until: Time, limit: usize) -> Result<Vec<Mark>> {
        let (time, rest) = (columns::time(until), columns::nanoseconds(until).cast_signed());
        let parameters = (self.epoch(), kind.as_str(), signed(limit as u64));
        let (epoch, kind, limit) = &parameters;
        let rows = self.link.rows(CLAIM_MARKS, &[epoch, kind, &time, &rest, limit]).await?;
        let marks =
            rows.iter().filter_map(|row| unless_damaged(columns::mark(row).map(Some)).transpose());
        let mut marks = marks.collect::<Result<Vec<_>>>()?;
        marks.sort();
        Ok(marks)
    }

    async fn claim_errands(&self, in_hand: &[u64], limit: usize) -> Result<Vec<OwedErrand>> {
        let (in_hand, limit) =
            (Vec::from_iter(in_hand.iter().copied().map(signed)), signed(limit as u64));
        let rows = self.link.rows(CLAIM_ERRANDS, &[&self.epoch(), &in_hand, &limit]).await?;
        let claimed = |row: &Row| {
            let errand = unless_damaged(columns::record(row).map(Some))?;
            Ok(OwedErrand { sequence: number(row, 1)?, errand, inherited: column(row, 2)? })
        };
        let mut errands = rows.iter().map(claimed).collect::<Result<Vec<_>>>()?;
        errands.sort_by_key(|errand| errand.sequence);
        Ok(errands)
    }

    async fn admit(&self, route: &str, rate: usize) -> Result<Option<Duration>> {
        let row =
            self.link.row("select layby.admit($1, $2)", &[&route, &signed(rate as u64)]).await?;
        let seconds = row.map(|row| column::<Option<f64>>(&row, 0)).transpose()?.flatten();
        Ok(seconds.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default()))
    }

    async fn take_back(&self, route: &str) -> Result<()> {
        let sql = "delete from layby.admissions where ctid =
            (select ctid from layby.admissions where route = $1 order by at desc limit 1)";
        self.link.rows(sql, &[&route]).await.map(drop)
    }
}
