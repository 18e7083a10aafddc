//! The store on PostgreSQL, which several nodes share. `migrations/postgres/` has the tables.

mod audit;
mod changes;
mod columns;
mod export;
mod leases;
mod link;
mod member;
mod migrate;
mod news;
mod node;
mod open;
mod reads;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use chrono::NaiveDate;
use tokio::sync::mpsc;

use self::audit::Direction;
use self::changes::Write;
use self::columns::{
    APPROVAL, FIRING, MARK, METER, ORDER, RUN, USAGE_LINE, column, hex_of, label, record, signed,
};
use self::link::Link;
use self::member::Member;
use self::reads::Listing;
use super::{
    Backlog, Census, Cluster, LogPage, Page, Result, RunFilter, RunSet, Store, StoreError, Window,
    unless_damaged,
};
use crate::domain::*;

const SETUPS_HELD: usize = 64;

pub struct PostgresStore {
    link: Arc<Link>,
    /// `None` when it is open for reading.
    member: Option<Member>,
    /// A digest never names another.
    setups: Mutex<HashMap<Digest, Arc<Setup>>>,
}

impl PostgresStore {
    fn member(&self) -> Result<&Member> {
        self.member
            .as_ref()
            .ok_or_else(|| StoreError::Unavailable("it is open only for reading".into()))
    }

    async fn children(&self, session: SessionId, condition: &str) -> Result<Vec<RunStatus>> {
        let sql =
            format!("select {RUN} from layby.runs where session = $1 and {condition} order by id");
        self.link.all(&sql, &[&session.0], columns::run).await
    }
}

fn closed() -> StoreError {
    StoreError::Unavailable("it is closed".into())
}

impl Drop for PostgresStore {
    fn drop(&mut self) {
        self.link.fail(closed());
    }
}

#[async_trait]
impl Store for PostgresStore {
    fn epoch(&self) -> Epoch {
        Epoch(self.member.as_ref().map_or(0, Member::epoch).cast_unsigned())
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        self.member.as_ref().map(|member| member as &dyn Cluster)
    }

    async fn commit(&self, Commit { id, epoch, changes }: Commit) -> Result<()> {
        if epoch != self.epoch() {
            return Err(StoreError::Conflict("its writer is from another epoch".into()));
        }
        self.member()?.write(Write::of_commit(id, changes)).await
    }

    async fn failure(&self) -> StoreError {
        self.link.failure().await
    }

    async fn close(&self) {
        self.link.fail(closed());
        if let Some(member) = &self.member {
            member.leave().await;
        }
    }

    async fn session(&self, id: SessionId) -> Result<Option<Session>> {
        self.link.one("select record from layby.sessions where id = $1", &[&id.0], record).await
    }

    async fn session_at(&self, address: &Address, audience: Audience) -> Result<Option<SessionId>> {
        let sql = "select id from layby.sessions where thread = $1";
        self.link.one(sql, &[&columns::thread(address, audience)], |row| columns::id(row, 0)).await
    }

    async fn history(
        &self,
        session: SessionId,
        positions: Range<u32>,
    ) -> Result<Vec<Option<HistoryEntry>>> {
        self.link.positions(("history", "session"), session.0, positions).await
    }

    async fn session_agents(&self, session: SessionId) -> Result<Vec<Agent>> {
        let sql = "select record from layby.definitions where session = $1";
        Ok(self.link.one(sql, &[&session.0], record).await?.unwrap_or_default())
    }

    async fn session_inbox(&self, session: SessionId) -> Result<Vec<Letter<SessionMail>>> {
        self.link.inbox(ActorId::Session(session)).await
    }

    async fn run(&self, id: RunId) -> Result<Option<RunStatus>> {
        self.link
            .one(&format!("select {RUN} from layby.runs where id = $1"), &[&id.0], columns::run)
            .await
    }

    async fn runs(
        &self,
        filter: RunFilter,
        window: Window<RunId>,
    ) -> Result<Page<RunStatus, RunId>> {
        let all = Listing::all(RUN, "runs", columns::run);
        match (filter.session.map(|id| id.0), filter.state.map(RunState::as_str)) {
            (Some(session), state) => {
                let condition = "session = $3 and state = coalesce($4, state)";
                self.link.list(all.only(condition, &[&session, &state]), window).await
            }
            (None, Some(state)) => self.link.list(all.only("state = $3", &[&state]), window).await,
            (None, None) => self.link.list(all, window).await,
        }
    }

    async fn latest_runs(
        &self,
        set: &RunSet,
        window: Window<RunId>,
    ) -> Result<Page<RunStatus, RunId>> {
        let (all, link) = (Listing::all(RUN, "runs", columns::run).newest_first(), &self.link);
        match set {
            RunSet::All => link.list(all, window).await,
            RunSet::In(state) => {
                link.list(all.only("state = $3", &[&state.as_str()]), window).await
            }
            RunSet::OfSession(id) => link.list(all.only("session = $3", &[&id.0]), window).await,
            RunSet::ChildrenOf(id) => {
                link.list(all.only("session = $3 and is_listed", &[&id.0]), window).await
            }
            RunSet::Of(person) => {
                link.list(all.only("requester = $3", &[&label(&person.0)]), window).await
            }
        }
    }

    async fn live_children(&self, session: SessionId) -> Result<Vec<RunStatus>> {
        self.children(session, "parent is not null and state <> 'ended'").await
    }

    async fn listed_children(&self, session: SessionId) -> Result<Vec<RunStatus>> {
        self.children(session, "is_listed").await
    }

    async fn setup(&self, digest: Digest) -> Result<Arc<Setup>> {
        let held = || self.setups.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(setup) = held().get(&digest) {
            return Ok(setup.clone());
        }
        let sql = "select record from layby.setups where digest = $1";
        let setup: Option<Arc<Setup>> = self.link.one(sql, &[&hex_of(digest)], record).await?;
        let setup =
            setup.ok_or_else(|| StoreError::Damaged(format!("setup {digest:?} is missing")))?;
        let mut held = held();
        if held.len() >= SETUPS_HELD {
            held.clear();
        }
        held.insert(digest, setup.clone());
        Ok(setup)
    }

    async fn messages(&self, run: RunId, positions: Range<u32>) -> Result<Vec<Message>> {
        let found = self.link.positions(("messages", "run"), run.0, positions).await?;
        let all = found.into_iter().collect::<Option<_>>();
        all.ok_or_else(|| StoreError::Damaged(format!("a message of run {run}")))
    }

    async fn output(&self, call: CallId) -> Result<Option<ToolOutput>> {
        self.link.one("select record from layby.outputs where call = $1", &[&call.0], record).await
    }

    async fn run_inbox(&self, run: RunId) -> Result<Vec<Letter<RunMail>>> {
        self.link.inbox(ActorId::Run(run)).await
    }

    async fn approval(&self, id: ApprovalId) -> Result<Option<Approval>> {
        let sql = format!("select {APPROVAL} from layby.approvals where id = $1");
        self.link.one(&sql, &[&id.0], columns::approval).await
    }

    async fn approvals(
        &self,
        state: Option<ApprovalState>,
        window: Window<ApprovalId>,
    ) -> Result<Page<Approval, ApprovalId>> {
        let all = Listing::all(APPROVAL, "approvals", columns::approval);
        match state {
            Some(state) => self.link.list(all.only("state = $3", &[&state.as_str()]), window).await,
            None => self.link.list(all, window).await,
        }
    }

    async fn prompt_message(&self, approval: ApprovalId, at: &Address) -> Result<Option<String>> {
        let sql = "select record from layby.prompts where approval = $1 and place = $2";
        let place = hex_of(Digest::of(at));
        let posted = self.link.one(sql, &[&approval.0, &place], record::<(Address, String)>).await;
        Ok(unless_damaged(posted)?.map(|(_, message)| message))
    }

    async fn bookmark(&self, bookmark: Bookmark) -> Result<Option<String>> {
        let sql = "select record from layby.bookmarks where name = $1";
        unless_damaged(self.link.one(sql, &[&columns::bookmark_name(bookmark)], record).await)
    }

    async fn orders(&self) -> Result<Vec<Order>> {
        let rows =
            self.link.rows(&format!("select {ORDER} from layby.orders order by name"), &[]).await?;
        rows.iter().map(columns::order).collect()
    }

    async fn events(&self, session: SessionId, window: Window<u64>) -> Result<LogPage<Event>> {
        self.link.log("events", ("session = $3", &[&session.0]), window).await
    }

    async fn audit(&self, filter: &AuditFilter, window: Window<u64>) -> Result<LogPage<AuditLine>> {
        self.link.audit(filter, window, Direction::Forward).await
    }

    async fn latest_audit(
        &self,
        filter: &AuditFilter,
        window: Window<u64>,
    ) -> Result<LogPage<AuditLine>> {
        self.link.audit(filter, window, Direction::Back).await
    }

    async fn audit_heads(&self) -> Result<Vec<AuditHead>> {
        self.link.audit_heads().await
    }

    async fn audit_unindexed(&self, window: Window<u64>) -> Result<Page<u64, u64>> {
        self.link.audit_unindexed(window).await
    }

    async fn errands(&self, window: Window<u64>) -> Result<LogPage<Errand>> {
        self.link.log("errands", ("true", &[]), window).await
    }

    async fn reminder(&self, id: ReminderId) -> Result<Option<Reminder>> {
        self.link.one("select record from layby.reminders where id = $1", &[&id.0], record).await
    }

    async fn reminders(&self, window: Window<ReminderId>) -> Result<Page<Reminder, ReminderId>> {
        self.link.list(Listing::all("record", "reminders", record), window).await
    }

    async fn reminders_of(&self, creator: &PersonId) -> Result<Vec<Reminder>> {
        let sql = "select record from layby.reminders where creator = $1 and not is_done order by id limit $2";
        self.link
            .all(sql, &[&label(&creator.0), &signed(limits::OWN_REMINDERS as u64)], record)
            .await
    }

    async fn note(&self, id: NoteId) -> Result<Option<Note>> {
        self.link.one("select record from layby.notes where id = $1", &[&id.0], record).await
    }

    async fn notes(&self, window: Window<NoteId>) -> Result<Page<Note, NoteId>> {
        self.link.list(Listing::all("record", "notes", record), window).await
    }

    async fn notes_in(&self, book: &Notebook) -> Result<Vec<Note>> {
        // Saves that race can take a book a little past its limit.
        let sql = "select record from layby.notes where book = $1 order by id limit $2";
        self.link
            .all(sql, &[&hex_of(Digest::of(book)), &signed(2 * limits::NOTES as u64)], record)
            .await
    }

    async fn firing(&self, id: FiringId) -> Result<Option<Firing>> {
        let sql = format!("select {FIRING} from layby.firings where id = $1");
        self.link.one(&sql, &[&id.0], columns::firing).await
    }

    async fn firings(
        &self,
        job: &JobId,
        window: Window<FiringId>,
    ) -> Result<Page<Firing, FiringId>> {
        let all = Listing::all(FIRING, "firings", columns::firing).newest_first();
        self.link.list(all.only("job = $3", &[&columns::json(job)]), window).await
    }

    async fn payload(&self, firing: FiringId) -> Result<Option<Payload>> {
        self.link
            .one("select record from layby.payloads where firing = $1", &[&firing.0], record)
            .await
    }

    async fn receipt(&self, key: Digest) -> Result<Option<Receipt>> {
        self.link
            .one("select record from layby.receipts where key = $1", &[&hex_of(key)], record)
            .await
    }

    async fn meter(&self, account: Account) -> Result<Meter> {
        let sql = format!("select {METER} from layby.meters where account = $1 group by account");
        Ok(self
            .link
            .one(&sql, &[&columns::json(&account)], columns::meter)
            .await?
            .unwrap_or_default())
    }

    async fn usage(&self, days: RangeInclusive<NaiveDate>) -> Result<Vec<UsageLine>> {
        let sql = format!(
            "select {USAGE_LINE} from layby.usage where day between $1 and $2 group by day, digest order by day"
        );
        let [first, last] = [days.start(), days.end()]
            .map(|day| columns::time(day.and_time(chrono::NaiveTime::MIN).and_utc()).date_naive());
        self.link.all(&sql, &[&first, &last], columns::usage_line).await
    }

    async fn actors_with_work(&self) -> Result<Vec<ActorId>> {
        let sql = "select distinct id, is_run from (
            select inbox, is_for_run, (select session from layby.runs where id = inbox and is_for_run)
            from layby.letters
            union all select id, true, session from layby.runs where state in ('running', 'queued')
        ) as waiting (id, is_run, session)
        where not exists (select from layby.leases where subject = session and epoch <> $1)
        order by is_run, id";
        self.link.all(sql, &[&signed(self.epoch().0)], member::actor).await
    }

    async fn census(&self) -> Result<Census> {
        let sql = "select name, sum(count)::bigint, case name
            when 'open' then (select created_at from layby.approvals where state = 'open' order by id limit 1)
            when 'errands' then (select owed_since from layby.errands order by number limit 1) end
        from layby.tallies group by name";
        let mut backlogs = HashMap::<String, _>::new();
        for row in self.link.rows(sql, &[]).await? {
            backlogs.insert(
                column(&row, 0)?,
                Backlog { count: columns::number(&row, 1)?, since: column(&row, 2)? },
            );
        }
        let of = |name: &str| backlogs.get(name).copied().unwrap_or_default();
        let runs = RunState::ALL.iter().map(|state| (*state, of(state.as_str()).count)).collect();
        Ok(Census { runs, open_approvals: of("open"), errands: of("errands") })
    }

    async fn marks(&self, kind: MarkKind, until: Time, limit: usize) -> Result<Vec<Mark>> {
        let sql = format!(
            "select {MARK} from layby.marks where kind = $1 and (since, nanoseconds) <= ($2, $3)
            order by since, nanoseconds limit $4"
        );
        let (time, rest) = (columns::time(until), columns::nanoseconds(until).cast_signed());
        self.link
            .all(&sql, &[&kind.as_str(), &time, &rest, &signed(limit as u64)], columns::mark)
            .await
    }

    async fn export(&self, sink: mpsc::Sender<Vec<Record>>) -> Result<u64> {
        self.link.unless_failed(export::run(&self.link, sink)).await
    }

    async fn restore(&self, records: Vec<Record>) -> Result<()> {
        self.member()?.write(Write::of_backup(records)).await
    }
}
