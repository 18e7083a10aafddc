use std::sync::Arc;

use super::Env;
use crate::domain::{
    Address, ApprovalId, AuditRecord, Authority, Change, Course, Digest, Errand, Event, EventKind,
    Fact, Floor, Horizon, Message, Phase, Plan, Post, Run, RunId, RunKind, Settlement, Setup,
    Tally, Time, Usage,
};

/// Collects the changes of one step on behalf of one run.
pub struct Ledger {
    pub changes: Vec<Change>,
    now: Time,
    run: RunId,
    authority: Authority,
}

impl Ledger {
    pub fn new(now: Time, run: RunId, authority: &Authority) -> Self {
        Self { changes: Vec::new(), now, run, authority: authority.clone() }
    }

    pub fn push(&mut self, change: Change) {
        self.changes.push(change);
    }

    pub fn audit(&mut self, fact: Fact) {
        self.push(Change::Audit(AuditRecord::new(self.now, self.run, &self.authority, fact)));
    }

    pub fn event(&mut self, kind: EventKind) {
        self.push(Change::Event(
            self.authority.session,
            Event { at: self.now, run: self.run, kind },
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
    pub tally: Tally,
}

impl NewRun {
    pub fn into_changes(self, env: &Env) -> Vec<Change> {
        let Self { id, authority, kind, lineage, setup, plan, course, floor, opening, tally } =
            self;
        let mut ledger = Ledger::new(env.now, id, &authority);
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
            phase: Phase::Thinking,
            message_count: 1,
            live_in: None,
            crashes: 0,
            in_tour: env.touring,
            model: None,
            usage: Usage::default(),
            tally,
            children: Vec::new(),
            changed_files: Vec::new(),
        };
        floor.into_iter().for_each(|floor| run.take_floor(floor));
        // A turn with the floor is live from birth, so that its first model call needs no commit of its own.
        run.live_in = floor.map(|_| env.epoch);
        ledger.event(EventKind::RunCreated {
            requester: run.authority.requester.clone(),
            parent: run.parent(),
            agent: run.agent().map(str::to_owned),
            notice_of: run.turn().and_then(|turn| turn.notice_of),
        });
        if run.parent().is_some() {
            ledger.update_folder();
        }
        ledger.push(Change::Setup(run.setup, Arc::new(setup)));
        ledger.push(Change::Message { run: id, position: 0, message: opening });
        ledger.push(Change::Run(Box::new(run)));
        ledger.changes
    }
}
