//! What a draft would have said of the calls that the audit has.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Ruling, Setting, Version};
use crate::domain::{
    AuditRecord, CallId, Change, Fact, FactKind, Order, Origin, Person, PersonId, Time,
};
use crate::policy::{Call, Caller, Decision, Standing};

/// The gate's own refusals, in which no policy has a say.
const REFUSALS: [&str; 4] =
    ["bad_arguments", "unknown_tool", "not_offered_to_this_run", "subagents_disabled"];
/// A call that is decided again after a crash follows its first record closely.
const CALLS_REMEMBERED: usize = 100_000;

#[derive(Default, Serialize)]
pub struct Replayed {
    pub replayed: usize,
    pub changed: usize,
    pub more_lenient: usize,
    pub stricter: usize,
    /// Their arguments were too large to record.
    pub too_large: usize,
    /// The gate refused them before any policy was asked.
    pub refused: usize,
    pub damaged: usize,
    pub items: Vec<Changed>,
}

#[derive(Serialize)]
pub struct Changed {
    pub at: Time,
    pub call: CallId,
    pub requester: PersonId,
    pub tool: String,
    pub arguments: serde_json::Value,
    pub old: Ruling,
    pub new: Ruling,
}

pub struct Replay<'a> {
    version: Version<'a>,
    limit: usize,
    grants: GrantHistory,
    /// The place of the record in hand.
    reached: Option<Place>,
    /// As it was at the record in hand.
    standing: Standing,
    seen: BTreeSet<CallId>,
    pub report: Replayed,
}

/// A record's time and number. Numbers alone do not order the records of several chains.
type Place = (Time, u64);

/// Each giving and revoking of a grant.
#[derive(Default)]
pub struct GrantHistory(BTreeMap<Place, Change>);

impl GrantHistory {
    pub const KINDS: [FactKind; 2] = [FactKind::GrantGiven, FactKind::GrantRevoked];

    pub fn take(&mut self, sequence: u64, record: AuditRecord) {
        let change = match record.fact {
            Fact::GrantGiven { grant } => Change::Stand(Order::Grant(grant)),
            Fact::GrantRevoked { grant, .. } => Change::Lift(grant.key()),
            _ => return,
        };
        self.0.insert((record.at, sequence), change);
    }

    pub fn outcome(self) -> Standing {
        let mut standing = Standing::default();
        self.0.into_values().for_each(|change| standing.apply(change));
        standing
    }
}

impl<'a> Replay<'a> {
    /// `limit` is how many calls to list.
    pub fn new(version: Version<'a>, limit: usize, grants: GrantHistory) -> Self {
        let (reached, standing, seen, report) = Default::default();
        Self { version, limit, grants, reached, standing, seen, report }
    }

    /// For each decision, best oldest first.
    pub fn take(&mut self, setting: &Setting, sequence: u64, record: AuditRecord) {
        let (place, start) = ((record.at, sequence), (Time::MIN_UTC, 0));
        let mut from = self.reached.replace(place).unwrap_or(start);
        if place < from && self.grants.0.range(place..from).next().is_some() {
            (self.standing, from) = (Standing::default(), start);
        }
        let passed = self.grants.0.range(from.min(place)..place);
        passed.for_each(|(_, change)| self.standing.apply(change.clone()));
        self.decide_again(setting, record);
    }

    /// Returns `None` for a record that adds no row.
    fn decide_again(&mut self, setting: &Setting, record: AuditRecord) -> Option<()> {
        let Fact::Decision {
            worktree,
            call: id,
            tool,
            arguments,
            effect,
            rules,
            policy,
            approval: None,
            agent,
            depth,
            origin,
            ..
        } = record.fact
        else {
            return None;
        };
        self.seen.insert(id).then_some(())?;
        if self.seen.len() > CALLS_REMEMBERED {
            self.seen.pop_first();
        }
        let report = &mut self.report;
        let has_rule = |id: &str| rules.iter().any(|rule| rule == id);
        let is_bad = |arguments| setting.bad_arguments(&tool, arguments).is_some();
        if REFUSALS.into_iter().any(has_rule) || arguments.as_ref().is_some_and(is_bad) {
            report.refused += 1;
            return None;
        }
        let Some(arguments) = arguments else {
            report.too_large += 1;
            return None;
        };
        report.replayed += 1;
        // Links and roles may have changed since, which is not the new policy's doing.
        (policy != self.version.policy.digest).then_some(())?;

        let requester = record.requester?;
        let caller = &Caller {
            job: None,
            orchestrates: true,
            worktree: worktree.map(|it| *it),
            audience: self.version.audience,
            session: record.session?,
            run: record.run?,
            requester: setting
                .roster
                .find(&requester)
                .unwrap_or_else(|| Person::unlisted(requester.clone())),
            agent,
            depth,
            origin,
            unattended: has_rule(Decision::UNATTENDED)
                || matches!(origin, Origin::Reminder | Origin::Webhook),
        };
        let grants = (!has_rule(Decision::DOUBTED)).then_some((&self.standing, record.at));
        let call = Call { tool: &tool, arguments: &arguments, caller };
        let decision = setting.decide(self.version.policy, &call, grants);
        (decision.effect != effect).then_some(())?;
        report.changed += 1;
        report.more_lenient += usize::from(decision.effect < effect);
        report.stricter += usize::from(decision.effect > effect);
        let (old, new) =
            (Ruling { effect, rules }, Ruling { effect: decision.effect, rules: decision.rules });
        let item = Changed { at: record.at, call: id, requester, tool, arguments, old, new };
        (report.items.len() < self.limit).then(|| report.items.push(item))
    }
}
