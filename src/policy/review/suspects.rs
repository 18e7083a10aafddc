//! The edits that cannot be shown to be harmless. Two policies with none between them allow no
//! more in the second than in the first, whatever the call.
//!
//! Each part of a call was decided by its strictest rule or by its baseline. So it is enough that
//! every rule that was there has an heir as strict, that no baseline is more lenient, and that no
//! rule now takes a part from a stricter baseline.

use std::collections::BTreeSet;

use super::cover::{Lane, commands, covers, may_overlap, may_wrap};
use super::leniency::Word;
use crate::domain::{Digest, Permission};
use crate::policy::Policy;
use crate::policy::file::{RuleText, items};
use crate::policy::pattern::Leading;
use crate::policy::rule::{READER, Rule};

pub enum Suspect<'a> {
    Baseline(&'a Lane),
    /// It also sets the terms for lines that cannot be known.
    AskTable,
    /// A rule of the old policy that may have lost its hold on these.
    Lost(&'a Rule, Vec<Reach<'a>>),
    /// A rule of the new policy, by its position, that may let these through.
    Gained(usize, &'a Rule, Vec<Reach<'a>>),
    /// The rule is as it was, but what it matches depends on something that changed.
    Shifted(usize, &'a Rule),
}

pub type Reach<'a> = (&'a Lane, Option<&'a Leading>);

/// The same for rules that differ only in id and reason.
pub fn essence(rule: &Rule) -> Digest {
    let text = RuleText { id: None, reason: None, ..rule.text.clone() };
    Digest::of(&(text, (rule.effect == Permission::Ask).then_some(&rule.asking)))
}

pub fn suspects<'a>(old: &'a Policy, new: &'a Policy, lanes: &'a [Lane]) -> Vec<Suspect<'a>> {
    let edit = Edit { old, new };
    let open: Vec<_> = lanes.iter().filter(|lane| lane.baseline(new).is_some()).collect();
    let mut found: Vec<_> = open
        .iter()
        .filter(|lane| edit.eases_baseline(lane))
        .map(|it| Suspect::Baseline(it))
        .collect();
    let asking = |policy| Word::of_baseline(Permission::Ask, policy);
    if open.contains(&&Lane::shell()) && !asking(new).is_as_strict_as(&asking(old)) {
        found.push(Suspect::AskTable);
    }
    let [before, after] =
        [old, new].map(|policy| policy.rules.iter().map(essence).collect::<BTreeSet<_>>());
    let reaches = |rule: &'a Rule, lanes: Vec<&'a Lane>| {
        commands(rule)
            .flat_map(move |command| lanes.clone().into_iter().map(move |it| (it, command)))
    };
    for rule in old.rules.iter().filter(|it| it.is_wary() && !after.contains(&essence(it))) {
        let held =
            open.iter().copied().filter(|lane| lane.baseline(old).is_some() && holds(rule, lane));
        let lost: Vec<_> =
            reaches(rule, held.collect()).filter(|it| !edit.has_heir(rule, *it)).collect();
        found.extend((!lost.is_empty()).then_some(Suspect::Lost(rule, lost)));
    }
    for (position, rule) in
        new.rules.iter().enumerate().filter(|it| it.1.effect != Permission::Deny)
    {
        let was_there = before.contains(&essence(rule));
        // A rule that is as it was comes to life when its tool is first listed.
        let is_new_in = |lane: &&Lane| !was_there || lane.baseline(old).is_none();
        let own = open.iter().copied().filter(|lane| lane.is_governed_by(rule)).filter(is_new_in);
        let gained: Vec<_> =
            reaches(rule, own.collect()).filter(|it| edit.may_ease(rule, *it)).collect();
        found.extend((!gained.is_empty()).then_some(Suspect::Gained(position, rule, gained)));
    }
    let guards = |policy: &Policy| -> BTreeSet<_> {
        policy.rules.iter().filter(|rule| rule.guards_reading()).map(essence).collect()
    };
    let reads_otherwise =
        (&old.roots, &old.read_roots, guards(old)) != (&new.roots, &new.read_roots, guards(new));
    let shifted = new.rules.iter().enumerate().filter(|(_, rule)| {
        edit.moves_globs_of(rule) || (reads_otherwise && edit.favours_writers(rule))
    });
    found.extend(shifted.map(|(position, rule)| Suspect::Shifted(position, rule)));
    found
}

/// A wary rule for `file_read` also holds back commands that read.
fn holds(rule: &Rule, lane: &Lane) -> bool {
    lane.is_governed_by(rule)
        || (*lane == Lane::shell() && rule.commands.is_empty() && rule.governs(READER))
}

struct Edit<'a> {
    old: &'a Policy,
    new: &'a Policy,
}

impl Edit<'_> {
    fn baselines(&self, lane: &Lane) -> [Word; 2] {
        [self.old, self.new].map(|policy| {
            Word::of_baseline(lane.baseline(policy).map_or(Permission::Deny, |it| it.1), policy)
        })
    }

    fn eases_baseline(&self, lane: &Lane) -> bool {
        let [before, after] = self.baselines(lane);
        !after.is_as_strict_as(&before)
    }

    /// What the old rule matched is still held as firmly: by a rule, or by all that could decide it.
    fn has_heir(&self, rule: &Rule, (lane, command): Reach) -> bool {
        let word = Word::of_rule(rule);
        let is_as_strict = |other: &Rule| Word::of_rule(other).is_as_strict_as(&word);
        let inherits = |heir: &Rule| {
            covers(heir, rule, command)
                && (!lane.is_governed_by(rule) || lane.is_governed_by(heir))
                && (*lane != Lane::shell()
                    || command.is_some()
                    || !rule.governs(READER)
                    || heir.governs(READER))
                && (!rule.guards_reading() || heir.guards_reading() || heir.governs(lane.tool()))
                && is_as_strict(heir)
        };
        let falls_on_firm_ground = || {
            let passes_on = command.is_some_and(may_wrap);
            let may_decide = |other: &&Rule| {
                lane.is_governed_by(other) && (passes_on || may_overlap(rule, other))
            };
            let [_, baseline] = self.baselines(lane);
            baseline.is_as_strict_as(&word)
                && self.new.rules.iter().filter(may_decide).all(is_as_strict)
        };
        self.new.rules.iter().any(inherits) || falls_on_firm_ground()
    }

    fn may_ease(&self, rule: &Rule, (lane, command): Reach) -> bool {
        let stands_over =
            |other: &&Rule| covers(other, rule, command) && lane.is_governed_by(other);
        // What a stricter rule takes from it is that rule's to answer for.
        let mut stricter = self.new.rules.iter().filter(|other| other.overrules(rule));
        if stricter.any(|other| stands_over(&other)) {
            return false;
        }
        let was_open = lane.baseline(self.old).is_some();
        let forebears: Vec<_> =
            self.old.rules.iter().filter(stands_over).filter(|_| was_open).collect();
        let (word, [baseline, _]) = (Word::of_rule(rule), self.baselines(lane));
        let undercuts_baseline = forebears.is_empty() && !word.is_as_strict_as(&baseline);
        let lends_more =
            !rule.loan.is_empty() && !forebears.iter().any(|it| rule.loan.is_within(&it.loan));
        let eased_before = |other: &&Rule| {
            let other = Word::of_rule(other);
            other.eases_other_requests() && word.is_as_strict_as(&other)
        };
        undercuts_baseline
            || lends_more
            || (word.eases_other_requests() && !forebears.iter().any(eased_before))
    }

    /// Relative globs start at the first root.
    fn moves_globs_of(&self, rule: &Rule) -> bool {
        let [before, after] =
            [self.old, self.new].map(|policy| policy.roots.iter().chain(&policy.read_roots).next());
        let is_anchored = |glob: &String| {
            !glob.starts_with(['/', '~'])
                && (glob == "." || glob.trim_end_matches('/').contains('/'))
        };
        before != after && after.is_some() && items(&rule.text.path).iter().any(is_anchored)
    }

    /// A command fares better with this rule once it no longer counts as read-only.
    fn favours_writers(&self, rule: &Rule) -> bool {
        let Some((_, baseline)) = Lane::shell().baseline(self.new) else {
            return false;
        };
        rule.text
            .read_only
            .is_some_and(|it| if it { rule.is_wary() } else { rule.effect < baseline })
    }
}
