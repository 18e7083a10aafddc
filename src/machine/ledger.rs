use std::sync::Arc;

use super::Env;
use crate::domain::{
    Address, Approval, ApprovalId, AuditRecord, Authority, Budget, CallId, Change, Course, Digest,
    Errand, Event, EventKind, Fact, Floor, Groups, Horizon, Message, Phase, Plan, Post, Reply, Run,
    RunId, RunKind, Settlement, Setup, Shown, Tally, Time, Usage,
};

/// Collects the changes of one step on behalf of one run.
pub struct Ledger {
    pub changes: Vec<Change>,
    now: Time,
    run: RunId,
    spawn_call: Option<CallId>,
    authority: Authority,
}

impl Ledger {
    pub fn of_run(now: Time, run: &Run) -> Self {
        let (authority, spawn_call) = (run.authority.clone(), run.spawn_call());
        Self { changes: Vec::new(), now, run: run.id, spawn_call, authority }
    }

    pub fn of_request(now: Time, request: &Approval) -> Self {
        let Approval { run, spawn_call, authority, .. } = request;
        Self {
            changes: Vec::new(),
            now,
            run: *run,
            spawn_call: *spawn_call,
            authority: authority.clone(),
        }
    }

    pub fn push(&mut self, change: Change) {
        self.changes.push(change);
    }

    pub fn audit(&mut self, fact: Fact) {
        self.push(Change::Audit(AuditRecord::new(self.now, self.run, &self.authority, fact)));
    }

    pub fn event(&mut self, kind: EventKind) {
        let is_new = matches!(kind, EventKind::RunCreated { .. });
        let changes_state = matches!(
            kind,
            EventKind::RunParked { .. }
                | EventKind::ApprovalSettled { .. }
                | EventKind::RunEnded { .. }
        );
        if self.spawn_call.is_some() && (is_new || changes_state) {
            self.post(Post::Status { child: self.run, is_new });
        }
        self.push(Change::Event(
            self.authority.session,
            Event { at: self.now, run: self.run, spawn_call: self.spawn_call, kind },
        ));
    }

    /// Does nothing for a session that is not a chat thread.
    pub fn post(&mut self, post: Post) {
        self.post_also(post, &[]);
    }

    pub fn post_also(&mut self, post: Post, elsewhere: &[Address]) {
        let places = self.authority.address.iter().chain(elsewhere).cloned();
        let errand = |address| Change::Errand(Errand::Chat { address, post: post.clone() });
        self.changes.extend(places.map(errand));
    }

    pub fn update_folder(&mut self) {
        self.push(Change::Errand(Errand::Folder {
            session: self.authority.session,
            run: self.run,
        }));
    }

    pub fn settle(&mut self, approval: ApprovalId, settlement: Settlement, elsewhere: &[Address]) {
        let by = settlement.answer().map(|answer| answer.by.clone());
        self.event(EventKind::ApprovalSettled { approval, state: settlement.state(), by });
        self.post_also(Post::Prompt(approval), elsewhere);
        self.push(Change::Settle(approval, settlement));
    }
}

/// What a new run is made from.
pub struct NewRun {
    pub id: RunId,
    pub authority: Authority,
    pub kind: RunKind,
    pub lineage: Vec<RunId>,
    pub setup: Setup,
    pub plan: Plan,
    pub course: Course,
    pub floor: Option<Floor>,
    pub opening: Message,
    pub inherited: Option<Vec<Shown>>,
    pub caps: Vec<(RunId, Budget)>,
    pub tally: Tally,
}

impl NewRun {
    pub fn into_changes(self, env: &Env) -> Vec<Change> {
        self.begin_in(Phase::Thinking, None, env)
    }

    /// `reply` has the calls of a run that begins with some.
    pub fn begin_in(self, phase: Phase, reply: Option<Reply>, env: &Env) -> Vec<Change> {
        let Self {
            id,
            authority,
            kind,
            lineage,
            setup,
            plan,
            course,
            floor,
            opening,
            inherited,
            caps,
            tally,
        } = self;

        let second = inherited.map(Message::Inherited).or(reply.map(Message::Reply));
        let mut run = Run {
            id,
            revision: 1,
            authority,
            kind,
            created_at: env.now,
            setup: Digest::of(&setup),
            plan,
            lineage,
            course,
            horizon: Horizon::default(),
            phase,
            message_count: 1 + u32::from(second.is_some()),
            live_in: None,
            crashes: 0,
            in_tour: env.touring,
            model: None,
            usage: Usage::default(),
            tally,
            children: Vec::new(),
            groups: Groups::default(),
            just_reported: Vec::new(),
            usage_below: Usage::default(),
            tally_below: Tally::default(),
            caps,
            unread: Vec::new(),
            changed_files: Vec::new(),
        };
        floor.into_iter().for_each(|floor| run.take_floor(floor));
        // A turn with the floor is live from birth, so that its first model call needs no commit of its own.
        run.live_in = floor.map(|_| env.epoch);
        let mut ledger = Ledger::of_run(env.now, &run);
        ledger.event(EventKind::RunCreated {
            requester: run.authority.requester.clone(),
            parent: run.parent(),
            agent: run.agent().map(str::to_owned),
            label: run.child().and_then(|child| child.label.clone()),
            resumes: run.child().and_then(|child| child.resumes),
            notice_of: run.notice().map(|it| it.children.clone()).unwrap_or_default(),
            held: run.child().is_some_and(|child| child.is_held),
            command: run.command().is_some(),
        });
        if run.parent().is_some() {
            ledger.update_folder();
        }
        ledger.push(Change::Setup(run.setup, Arc::new(setup)));
        ledger.push(Change::Message { run: id, position: 0, message: opening });
        ledger.changes.extend(second.map(|message| Change::Message {
            run: id,
            position: 1,
            message,
        }));
        ledger.push(Change::Run(Box::new(run)));
        ledger.changes
    }
}
