//! Turns changes into the operations of `write.sql`.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::columns::{self, hex_of, label, signed, time_text};
use crate::domain::{
    Account, ActorId, Approval, AuditEntry, Bookmark, Change, CommitId, Digest, FiringUpdate, Mark,
    Notebook, Order, OrderKey, Record, Reminder, ReminderState, Run, Session, SessionMail, Setup,
    Usage, limits,
};
use crate::store::chains::Audited;

pub struct Operation {
    pub kind: &'static str,
    pub subject: Option<Uuid>,
    pub fields: Option<String>,
    pub body: Body,
}

pub enum Body {
    Nothing,
    Text(String),
    /// It is large and seldom new, so the writer leaves out one that it has sent before.
    Setup(Digest, Arc<Setup>),
}

/// One commit, or one batch of an import.
#[derive(Default)]
pub struct Write {
    pub operations: Vec<Operation>,
    pub audited: Vec<Audited>,
    /// Sessions, and whatever else two nodes could write at once.
    pub locks: Vec<Uuid>,
    /// Those whose sessions are to be locked.
    pub runs: Vec<Uuid>,
    pub approvals: Vec<Uuid>,
}

fn record(value: &impl Serialize) -> Body {
    Body::Text(columns::json(value))
}

fn with_usage(usage: Usage, mut fields: Value) -> Value {
    let Usage { input_tokens, output_tokens, cached_tokens, cost, estimated } = usage;
    let own = [
        ("input", json!(input_tokens)),
        ("output", json!(output_tokens)),
        ("cached", json!(cached_tokens)),
        ("cost", json!(cost.map(|cost| cost.0))),
        ("estimated", json!(estimated)),
    ];
    if let Some(fields) = fields.as_object_mut() {
        fields.extend(own.map(|(name, value)| (name.to_owned(), value)));
    }
    fields
}

impl Write {
    pub fn of_commit(id: CommitId, changes: Vec<Change>) -> Self {
        let mut write = Self::default();
        changes.into_iter().for_each(|change| write.change(id, change));
        write
    }

    pub fn of_backup(records: Vec<Record>) -> Self {
        let mut write = Self::default();
        for stored in records {
            match stored {
                Record::Session(session) => write.session(&session, true),
                Record::Run(run) => write.run(&run, true),
                Record::Reminder(reminder) => write.reminder(&reminder, true),
                Record::Event { session, id, event } => {
                    write.add("old_event", session.0, json!({"number": id}), record(&event))
                }
                Record::Audit(line) => write.audited.push(Audited::Restored(line)),
                Record::AuditHead(head) => write.audited.push(Audited::RestoredHead(head)),
                other => other
                    .into_change()
                    .into_iter()
                    .for_each(|it| write.change(Uuid::nil().into(), it)),
            }
        }
        write
    }

    fn add(
        &mut self,
        kind: &'static str,
        subject: impl Into<Option<Uuid>>,
        fields: Value,
        body: Body,
    ) {
        let fields = (!fields.is_null()).then(|| columns::json(&fields));
        self.operations.push(Operation { kind, subject: subject.into(), fields, body });
    }

    /// An operation on something that is its own lock.
    fn add_locked(&mut self, kind: &'static str, subject: Uuid, fields: Value, body: Body) {
        self.locks.push(subject);
        self.add(kind, subject, fields, body);
    }

    fn add_to_run(&mut self, kind: &'static str, run: Uuid, fields: Value, body: Body) {
        self.runs.push(run);
        self.add(kind, run, fields, body);
    }

    fn add_to_approval(&mut self, kind: &'static str, approval: Uuid, fields: Value, body: Body) {
        self.approvals.push(approval);
        self.add(kind, approval, fields, body);
    }

    fn add_to_inbox(&mut self, kind: &'static str, inbox: ActorId, number: u64, body: Body) {
        let fields = |is_for_run: bool| json!({"is_for_run": is_for_run, "number": signed(number)});
        match inbox {
            ActorId::Run(id) => self.add_to_run(kind, id.0, fields(true), body),
            ActorId::Session(id) => self.add_locked(kind, id.0, fields(false), body),
        }
    }

    /// Returns the name.
    fn lock(&mut self, name: String) -> String {
        self.locks.push(Digest::of_bytes(name.as_bytes()).into());
        name
    }

    fn change(&mut self, commit: CommitId, change: Change) {
        use Body::Nothing;
        use Value::Null;
        match change {
            Change::Session(session) => self.session(&session, session.revision == 1),
            Change::Run(run) => self.run(&run, run.revision == 1),
            Change::Setup(digest, setup) => {
                self.add("setup", None, json!({"digest": digest}), Body::Setup(digest, setup))
            }
            Change::Agents(id, agents) => self.add_locked("agents", id.0, Null, record(&agents)),
            Change::GoesOn(id) => self.add_to_run("goes_on", id.0, Null, Nothing),
            Change::NoMail(inbox) => self.add_to_inbox("no_mail", inbox, 0, Nothing),
            Change::Enrol { root, children, most } => {
                let (account, fields) =
                    (Account::Tree(root), json!({"spawned": children, "most": most}));
                self.lock(columns::json(&account));
                self.add("enrol", None, fields, record(&account))
            }
            Change::Message { run, position, message } => {
                self.add("message", run.0, json!({"position": position}), record(&message))
            }
            Change::History { session, position, entry } => {
                self.add_locked("history", session.0, json!({"position": position}), record(&entry))
            }
            Change::Output(output) => {
                self.add("output", output.call.0, json!({"run": output.run}), record(&output))
            }
            Change::Ask(approval) => self.ask(*approval),
            Change::Vote { approval, position, answer } => self.add_to_approval(
                "vote",
                approval.0,
                json!({"position": position}),
                record(&answer),
            ),
            Change::Settle(id, settlement) => {
                let at = settlement.at();
                let fields = json!({
                    "state": settlement.state(),
                    "since": time_text(at),
                    "nanoseconds": columns::nanoseconds(at),
                });
                self.add_to_approval("settle", id.0, fields, record(&settlement))
            }
            Change::CallWent(id, status) => {
                self.add_to_approval("call_went", id.0, Null, record(&status))
            }
            Change::Hold(id, reminder) => {
                self.add_to_approval("hold", id.0, Null, Body::Text(reminder.to_string()))
            }
            Change::Stand(order) => self.stand(&order),
            Change::Lift(key) => {
                let name = self.lock(columns::order_name(key));
                self.add("lift", None, json!({"name": name}), Nothing)
            }
            Change::UseGrant(key, at) => {
                let name = self.lock(columns::order_name(key));
                self.add("use_grant", None, json!({"name": name, "at": time_text(at)}), record(&at))
            }
            Change::Unpaused => {
                self.add("unpaused", None, Null, Body::Text(columns::order_name(OrderKey::PAUSE)))
            }
            Change::MailRun(id, mail) => {
                self.add_to_inbox("letter", ActorId::Run(id), 0, record(&mail))
            }
            Change::MailSession(id, mail) => {
                if let SessionMail::JobOutput { .. } = mail {
                    self.add("has_session", id.0, Null, Nothing);
                }
                self.add_to_inbox("letter", ActorId::Session(id), 0, record(&mail))
            }
            Change::Consume { inbox, sequence } => {
                self.add_to_inbox("consume", inbox, sequence, Nothing)
            }
            Change::Charge(account, meter) => {
                let fields = json!({
                    "spawned": meter.spawned,
                    "excused_tokens": meter.excused_tokens,
                    "excused_cost": meter.excused_cost.0,
                });
                self.add("charge", None, with_usage(meter.used, fields), record(&account))
            }
            Change::Excuse(account) => self.add("excuse", None, Null, record(&account)),
            Change::Usage(line) => {
                let fields = json!({
                    "day": line.heading.day,
                    "digest": Digest::of(&line.heading),
                    "calls": line.calls,
                    "unpriced_calls": line.unpriced_calls,
                });
                self.add("usage", None, with_usage(line.usage, fields), record(&line.heading))
            }
            Change::Audit(record) => {
                self.audited.push(Audited::New(Box::new(AuditEntry { commit, record })))
            }
            Change::Event(session, event) => {
                self.add_locked("event", session.0, Null, record(&event))
            }
            Change::Errand(errand) => {
                let fields = json!({"lane": Digest::of(&errand.lane()), "since": commit.time().map(time_text)});
                self.add("errand", None, fields, record(&errand))
            }
            Change::ErrandDone(number) => {
                self.add("errand_done", None, json!({"number": signed(number)}), Nothing)
            }
            Change::PromptPosted { approval, address, message } => {
                let fields = json!({"place": Digest::of(&address)});
                self.add_to_approval("prompt", approval.0, fields, record(&(address, message)))
            }
            Change::Bookmark(bookmark, text) => {
                let session = if let Bookmark::Status(id) = bookmark { Some(id.0) } else { None };
                let name = self.lock(columns::bookmark_name(bookmark));
                self.locks.extend(session);
                self.add("bookmark", session, json!({"name": name}), record(&text))
            }
            Change::Receipt(receipt) => {
                let key = self.lock(hex_of(receipt.claim.key));
                self.add("receipt", None, json!({"key": key}), record(&receipt))
            }
            Change::ForgetReceipt(key) => {
                let key = self.lock(hex_of(key));
                self.add("forget_receipt", None, json!({"key": key}), Nothing)
            }
            Change::Reminder(reminder) => self.reminder(&reminder, reminder.revision == 1),
            Change::ForgetReminder { id, revision } => {
                self.add_locked("forget_reminder", id.0, json!({"revision": revision}), Nothing)
            }
            Change::Firing(firing) => self.add(
                "firing",
                firing.id.0,
                json!({"job": columns::json(&firing.job)}),
                record(&firing),
            ),
            Change::Payload(id, payload) => self.add("payload", id.0, Null, record(&payload)),
            Change::FiringUpdate(id, update) => {
                let kind = match *update {
                    FiringUpdate::Refused(_) => "refusal",
                    FiringUpdate::Ended { .. } => "ending",
                    FiringUpdate::Delivery(_) => "delivery",
                };
                self.add_locked(kind, id.0, json!({"most": limits::REFUSALS_KEPT}), record(&update))
            }
            Change::ForgetFiring(id) => self.add_locked("forget_firing", id.0, Null, Nothing),
            Change::Note(note) => self.add_locked(
                "note",
                note.id.0,
                json!({"book": Digest::of(&note.book)}),
                record(&note),
            ),
            Change::ForgetNote(id) => self.add_locked("forget_note", id.0, Null, Nothing),
            Change::Mark(mark) => self.mark("mark", mark),
            Change::StillMarked(mark) => self.mark("still_marked", mark),
            Change::Unmark(mark) => self.mark("unmark", mark),
            Change::ForgetSession { id, revision } => {
                let fields = json!({
                    "revision": revision,
                    "account": columns::json(&Account::Session(id)),
                    "bookmark": columns::bookmark_name(Bookmark::Status(id)),
                    "book": Digest::of(&Notebook::Candidates(id)),
                });
                self.add_locked("forget_session", id.0, fields, Nothing)
            }
            Change::ForgetRun(id) => self.add_to_run("forget_run", id.0, Null, Nothing),
        }
    }

    fn session(&mut self, session: &Session, is_new: bool) {
        let thread =
            session.address.as_ref().map(|it| self.lock(columns::thread(it, session.audience)));
        let fields = json!({
            "revision": session.revision,
            "audience": session.audience,
            "creator": label(&session.creator.0),
            "active_at": time_text(session.active_at),
            "thread": thread.filter(|_| session.successor.is_none()),
        });
        let kind = if is_new { "new_session" } else { "session" };
        self.add_locked(kind, session.id.0, fields, record(session));
    }

    fn run(&mut self, run: &Run, is_new: bool) {
        let mut fields = json!({
            "revision": run.revision,
            "state": run.state(),
            "outcome": run.ending().map(|ending| ending.outcome()),
            "goes_on": run.goes_on(),
            "is_listed": run.child().is_some_and(|child| !child.is_archived),
        });
        let fixed = is_new.then(|| {
            [
                ("session", json!(run.session())),
                ("parent", json!(run.parent())),
                ("agent", json!(run.agent().map(label))),
                ("requester", json!(label(&run.authority.requester.0))),
                ("created_at", json!(time_text(run.created_at))),
                ("setup", json!(run.setup)),
                ("is_fresh", json!(run.is_fresh())),
            ]
        });
        if let Some(fields) = fields.as_object_mut() {
            fields
                .extend(fixed.into_iter().flatten().map(|(name, value)| (name.to_owned(), value)));
        }
        self.locks.push(run.session().0);
        self.add(if is_new { "new_run" } else { "run" }, run.id.0, fields, record(run));
    }

    fn ask(&mut self, mut approval: Approval) {
        let state = approval.state();
        let fields = json!({
            "run": approval.run,
            "session": approval.authority.session,
            "tool": label(&approval.call.tool),
            "state": state,
            "created_at": time_text(approval.created_at),
            "votes": Vec::from_iter(approval.votes.drain(..).map(|vote| columns::json(&vote))),
            "settlement": approval.settlement.take().map(|it| columns::json(&it)),
            "call_status": approval.call_status.take().map(|it| columns::json(&it)),
            "holds": std::mem::take(&mut approval.holds),
        });
        self.locks.push(approval.authority.session.0);
        self.add("ask", approval.id.0, fields, record(&approval));
    }

    fn stand(&mut self, order: &Order) {
        let grant = if let Order::Grant(grant) = order { Some(grant) } else { None };
        let fields = json!({
            "name": self.lock(columns::order_name(order.key())),
            "is_grant": grant.is_some(),
            "expires_at": grant.and_then(|grant| grant.expires_at).map(time_text),
        });
        let session = order.key().session.map(|id| id.0);
        self.locks.extend(session);
        self.add("stand", session, fields, record(order));
    }

    fn reminder(&mut self, reminder: &Reminder, is_new: bool) {
        let fields = json!({
            "is_new": is_new,
            "revision": reminder.revision,
            "creator": label(&reminder.creator.0),
            "is_done": reminder.state() == ReminderState::Done,
        });
        self.add_locked("reminder", reminder.id.0, fields, record(reminder));
    }

    fn mark(&mut self, kind: &'static str, Mark { since, subject }: Mark) {
        let fields = json!({
            "kind": subject.kind(),
            "since": time_text(since),
            "nanoseconds": columns::nanoseconds(since),
        });
        self.add(kind, None, fields, record(&subject));
    }
}
