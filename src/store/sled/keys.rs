//! The layout of the one tree. The first byte of a key names its table.

use chrono::{Datelike, NaiveDate};
use uuid::Uuid;

use crate::domain::{
    Account, ActorId, Address, ApprovalId, ApprovalState, Audience, Bookmark, CallId, Digest, Mark,
    MarkKind, OrderKey, RunId, RunState, SessionId, UsageHeading,
};
use crate::domain::{FiringId, JobId, NoteId, Notebook, PersonId, ReminderId};

pub type Key = Vec<u8>;

pub const FORMAT: &[u8] = b"!format";
pub const EPOCH: &[u8] = b"!epoch";
/// Numbers mail, events and errands.
pub const SEQUENCE: &[u8] = b"!sequence";
/// The audit has a count of its own, so that a gap in it means something.
pub const AUDIT_HEADS: &[u8] = b"!audit/head";
pub const AUDIT_INDEXED: &[u8] = b"!indexed";

pub const SESSIONS: &[u8] = b"s";
pub const AGENTS: &[u8] = b"d";
pub const HISTORIES: &[u8] = b"h";
pub const EVENTS: &[u8] = b"e";
pub const SETUPS: &[u8] = b"p";
pub const MESSAGES: &[u8] = b"m";
pub const OUTPUTS: &[u8] = b"o";
pub const PROMPTS: &[u8] = b"c";
pub const ORDERS: &[u8] = b"g";
pub const RECEIPTS: &[u8] = b"k";
pub const MARKS: &[u8] = b"T";
pub const METERS: &[u8] = b"M";
pub const USAGE: &[u8] = b"L";
pub const RUNS: &[u8] = b"r";
pub const APPROVALS: &[u8] = b"a";
pub const AUDIT: &[u8] = b"u";
pub const AUDIT_INDEX: &[u8] = b"v";
pub const ERRANDS: &[u8] = b"x";
pub const ERRAND_COMMITS: &[u8] = b"X";
pub const REMINDERS: &[u8] = b"n";
pub const FIRINGS: &[u8] = b"f";
pub const PAYLOADS: &[u8] = b"l";
pub const NOTES: &[u8] = b"y";
pub const RUN_INBOXES: &[u8] = b"i";
pub const SESSION_INBOXES: &[u8] = b"j";

pub fn with_id(prefix: &[u8], id: Uuid) -> Key {
    [prefix, id.as_bytes()].concat()
}

pub fn with_number(prefix: &[u8], number: u64) -> Key {
    [prefix, &number.to_be_bytes()].concat()
}

/// The id at the end of a key.
pub fn last_id(key: &[u8]) -> Uuid {
    Uuid::from_bytes(key.last_chunk().copied().unwrap_or_default())
}

/// The id that follows a key's table.
pub fn first_id(key: &[u8]) -> Uuid {
    last_id(key.get(..17).unwrap_or_default())
}

pub fn last_number(key: &[u8]) -> u64 {
    u64::from_be_bytes(key.last_chunk().copied().unwrap_or_default())
}

/// The second copy of a record that many runs depend on.
pub fn mirror(record: &[u8]) -> Key {
    [b"^", record].concat()
}

pub fn audit_head(chain: u64) -> Key {
    if chain == 0 { AUDIT_HEADS.to_vec() } else { with_number(AUDIT_HEADS, chain) }
}

/// How many entries an index has.
pub fn size_of(index: &[u8]) -> Key {
    [b"!size/", index].concat()
}

/// The commit that stored an errand, whose id tells the errand's age.
pub fn errand_commit(sequence: u64) -> Key {
    with_number(ERRAND_COMMITS, sequence)
}

pub fn session(id: SessionId) -> Key {
    with_id(SESSIONS, id.0)
}

pub fn session_at(address: &Address, audience: Audience) -> Key {
    [b"t".as_slice(), &Digest::of(&(address, audience)).0].concat()
}

pub fn histories(session: SessionId) -> Key {
    with_id(HISTORIES, session.0)
}

pub fn history(session: SessionId, position: u32) -> Key {
    with_number(&histories(session), position.into())
}

pub fn events(session: SessionId) -> Key {
    with_id(EVENTS, session.0)
}

pub fn inbox(actor: ActorId) -> Key {
    match actor {
        ActorId::Run(id) => with_id(RUN_INBOXES, id.0),
        ActorId::Session(id) => with_id(SESSION_INBOXES, id.0),
    }
}

pub fn run(id: RunId) -> Key {
    with_id(RUNS, id.0)
}

/// A second copy, written when a run begins and when it ends.
pub fn spare_run(id: RunId) -> Key {
    with_id(b"q", id.0)
}

pub fn runs_in(state: RunState) -> Key {
    [b"R", state.as_str().as_bytes(), b"/"].concat()
}

pub fn runs_of(session: SessionId) -> Key {
    with_id(b"S", session.0)
}

pub fn runs_for(requester: &PersonId) -> Key {
    [b"W".as_slice(), &Digest::of(requester).0].concat()
}

pub fn live_children(session: SessionId) -> Key {
    with_id(b"C", session.0)
}

pub fn listed_children(session: SessionId) -> Key {
    with_id(b"D", session.0)
}

pub fn agents(session: SessionId) -> Key {
    with_id(AGENTS, session.0)
}

pub fn setup(digest: Digest) -> Key {
    [SETUPS, &digest.0].concat()
}

pub fn users_of(setup: Digest) -> Key {
    [b"U".as_slice(), &setup.0].concat()
}

pub fn messages(run: RunId) -> Key {
    with_id(MESSAGES, run.0)
}

pub fn message(run: RunId, position: u32) -> Key {
    with_number(&messages(run), position.into())
}

pub fn output(call: CallId) -> Key {
    with_id(OUTPUTS, call.0)
}

pub fn outputs_of(run: RunId) -> Key {
    with_id(b"Q", run.0)
}

/// An approval less its arguments, which are large and never change.
pub fn approval(id: ApprovalId) -> Key {
    with_id(APPROVALS, id.0)
}

pub fn arguments(id: ApprovalId) -> Key {
    with_id(b"b", id.0)
}

/// The entries for open approvals hold a second copy of them.
pub fn approvals_in(state: ApprovalState) -> Key {
    [b"A", state.as_str().as_bytes(), b"/"].concat()
}

pub fn approvals_of(run: RunId) -> Key {
    with_id(b"P", run.0)
}

pub fn open_approvals(run: RunId) -> Key {
    with_id(b"O", run.0)
}

/// As large and as fixed as the arguments.
pub fn diff(id: ApprovalId) -> Key {
    with_id(b"G", id.0)
}

pub fn prompt_messages(id: ApprovalId) -> Key {
    with_id(PROMPTS, id.0)
}

pub fn prompt_message(id: ApprovalId, at: &Address) -> Key {
    [prompt_messages(id).as_slice(), &Digest::of(at).0].concat()
}

pub fn bookmark(bookmark: Bookmark) -> Key {
    match bookmark {
        Bookmark::Named(name) => [b"Bn".as_slice(), &name.0].concat(),
        Bookmark::Status(session) => with_id(b"Bs", session.0),
    }
}

pub fn orders_of(session: Option<SessionId>) -> Key {
    with_id(ORDERS, session.map_or(Uuid::nil(), |session| session.0))
}

pub fn order(key: OrderKey) -> Key {
    [orders_of(key.session).as_slice(), &Digest::of(&key.name).0].concat()
}

pub fn receipt(key: Digest) -> Key {
    [RECEIPTS, &key.0].concat()
}

pub fn marks(kind: MarkKind) -> Key {
    [MARKS, kind.as_str().as_bytes(), b"/"].concat()
}

pub fn mark(mark: Mark) -> Key {
    let millis = mark.since.timestamp_millis().max(0).cast_unsigned();
    [with_number(&marks(mark.subject.kind()), millis).as_slice(), &Digest::of(&mark).0].concat()
}

pub fn meter(account: Account) -> Key {
    match account {
        Account::Tree(run) => with_id(b"Mt", run.0),
        Account::Session(session) => with_id(b"Ms", session.0),
        Account::Day(audience, day) => format!("Md{day}/{audience}").into_bytes(),
    }
}

pub fn usage_on(day: NaiveDate) -> Key {
    with_number(USAGE, day.num_days_from_ce().max(0).cast_unsigned().into())
}

pub fn usage(heading: &UsageHeading) -> Key {
    [usage_on(heading.day).as_slice(), &Digest::of(heading).0].concat()
}

pub fn reminder(id: ReminderId) -> Key {
    with_id(REMINDERS, id.0)
}

pub fn reminders_of(creator: &PersonId) -> Key {
    [b"N".as_slice(), &Digest::of(creator).0].concat()
}

pub fn note(id: NoteId) -> Key {
    with_id(NOTES, id.0)
}

pub fn notes_in(book: &Notebook) -> Key {
    [b"Y".as_slice(), &Digest::of(book).0].concat()
}

pub fn firing(id: FiringId) -> Key {
    with_id(FIRINGS, id.0)
}

pub fn firings_of(job: &JobId) -> Key {
    [b"F".as_slice(), &Digest::of(job).0].concat()
}

pub fn payload(id: FiringId) -> Key {
    with_id(PAYLOADS, id.0)
}
