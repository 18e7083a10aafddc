//! Plain records for tests to vary.

use serde_json::{Map, json};
use uuid::Uuid;

use super::*;

pub fn id<Id: From<Uuid>>(number: u128) -> Id {
    Uuid::from_u128(number).into()
}

pub fn address(thread: &str) -> Address {
    Address { platform: "slack".into(), channel: "C01".into(), thread: thread.into() }
}

pub fn session(number: u128) -> Session {
    Session {
        id: id(number),
        revision: 1,
        audience: Audience::Team,
        creator: PersonId("alice".into()),
        address: None,
        created_at: Time::UNIX_EPOCH,
        active_at: Time::UNIX_EPOCH,
        last_speaker: PersonId("alice".into()),
        heard: 0,
        history_len: 0,
        recap: None,
        floor: None,
        queue: Default::default(),
        groups: Groups::default(),
        agent: None,
        child_numbers: Default::default(),
        request_numbers: Default::default(),
        successor: None,
        predecessor: None,
    }
}

/// A running child in session 1.
pub fn run(number: u128) -> Run {
    let Session { id: session, audience, creator: requester, .. } = session(1);
    Run {
        id: id(number),
        revision: 1,
        authority: Authority {
            cause: None,
            session,
            audience,
            requester,
            unattended: false,
            origin: Origin::Api,
            address: None,
        },
        kind: RunKind::Child(Child {
            parent: id(0),
            call: id(number),
            owner: Owner::Session,
            agent: "worker".into(),
            label: None,
            depth: 1,
            role: Role::Leaf,
            cleanup: Cleanup::Keep,
            workplace: Box::default(),
            batch_len: 1,
            batch_places: 1,
            is_held: false,
            inherits: false,
            resumes: None,
            first: None,
            parents_first: None,
            is_archived: false,
        }),
        created_at: Time::UNIX_EPOCH,
        setup: Digest::of(&Setup::default()),
        plan: Plan::default(),
        phase: Phase::Thinking,
        lineage: vec![id(0)],
        message_count: 1,
        horizon: Horizon::default(),
        course: Course::default(),
        live_in: Some(Epoch(1)),
        crashes: 0,
        in_tour: false,
        model: None,
        usage: Usage::default(),
        tally: Tally::default(),
        children: Vec::new(),
        groups: Groups::default(),
        just_reported: Vec::new(),
        usage_below: Usage::default(),
        tally_below: Tally::default(),
        caps: Vec::new(),
        unread: Vec::new(),
        changed_files: Vec::new(),
    }
}

pub fn approval(number: u128, run: &Run, command: &str) -> Approval {
    let arguments = json!({"command": command, "weight": 0.1 + 0.2});
    let call = ToolCall {
        id: id(number),
        tool: "shell".into(),
        arguments,
        provider_id: String::new(),
        extra: Map::new(),
    };
    let (authority, digest) = (run.authority.clone(), call.digest());
    Approval {
        holds: Vec::new(),
        id: id(number),
        kind: RequestKind::Approval,
        run: run.id,
        agent: None,
        depth: 0,
        worktree: None,
        spawn_call: None,
        authority,
        call,
        digest,
        created_at: Time::UNIX_EPOCH,
        terms: Terms::default(),
        diff: Some("+a line\n".into()),
        basis: Some(digest),
        park_size: 1,
        votes: Vec::new(),
        settlement: None,
        call_status: None,
        account: None,
        may_have_run: false,
    }
}

pub fn ended(output: &str) -> Phase {
    Phase::Ended(Ending {
        at: Time::UNIX_EPOCH,
        failure: None,
        output: output.into(),
        footer: None,
    })
}

pub fn withdrawal() -> Settlement {
    Settlement::Withdrawn { at: Time::UNIX_EPOCH, why: "a test".into() }
}

pub fn grant(number: u128, extent: Extent) -> Grant {
    Grant {
        job: None,
        id: id(number),
        audience: Audience::Team,
        tool: "shell".into(),
        shape: Shape::Leading(vec!["git".into(), "push".into()]),
        extent,
        given_by: PersonId("alice".into()),
        given_at: Time::UNIX_EPOCH,
        approval: None,
        expires_at: None,
        uses: 0,
        last_used_at: None,
    }
}

pub fn audit_key() -> AuditKey {
    AuditKey::new("a key for tests")
}

pub fn audit_entry() -> AuditEntry {
    let fact = Fact::ServiceResumed { person: PersonId("alice".into()) };
    AuditEntry::of_the_chain(id(7), Time::UNIX_EPOCH, fact)
}

pub fn audited() -> Change {
    Change::Audit(audit_entry().record)
}

pub fn floor(history_len: u32) -> RunMail {
    RunMail::Floor(Floor { history_len, ..Floor::default() })
}
