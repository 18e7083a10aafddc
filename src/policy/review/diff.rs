//! How two policies differ in what they let through.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::cover::{Lane, commands, may_overlap};
use super::leniency::{self, Shift, list_or};
use super::probe::{self, probes};
use super::suspects::{Reach, Suspect, suspects};
use super::{Setting, Trial, Version};
use crate::domain::{Permission, keywords};
use crate::policy::rule::{READER, Rule, WRITER};
use crate::policy::site::PERSON;
use crate::policy::{Decision, Policy, Sandbox};

/// The search for one edit's example ends here. The edit is reported all the same.
pub(super) const MOST_PROBES: usize = 64;
const MOST_SEARCHES: usize = 8;

keywords! {
    Direction {
        Widens = "widens",
        /// No example was found, but neither can one be ruled out.
        MayWiden = "may_widen",
        Narrows = "narrows",
        MayNarrow = "may_narrow",
    }
}

impl Direction {
    pub fn is_widening(self) -> bool {
        matches!(self, Self::Widens | Self::MayWiden)
    }
}

#[derive(Debug, Serialize)]
pub struct Difference {
    pub direction: Direction,
    /// The rule or key that was edited.
    pub subject: String,
    pub shifts: Vec<Shift>,
    pub example: Option<Example>,
    /// The keys that lead to it in the more lenient policy.
    #[serde(skip)]
    pub(super) at: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Example {
    #[serde(flatten)]
    pub call: Trial,
    pub old: Ruling,
    pub new: Ruling,
}

#[derive(Debug, Serialize)]
pub struct Ruling {
    pub effect: Permission,
    pub rules: Vec<String>,
}

/// Widenings first. What narrows is what would widen on the way back.
pub fn diff(setting: &Setting, old: Version, new: Version) -> Vec<Difference> {
    let mut differences = widenings(setting, old, new, leniency::in_decisions);
    for mut back in widenings(setting, new, old, leniency::in_decisions) {
        back.direction = match back.direction {
            Direction::Widens => Direction::Narrows,
            _ => Direction::MayNarrow,
        };
        back.shifts.iter_mut().for_each(|it| std::mem::swap(&mut it.old, &mut it.new));
        back.example.iter_mut().for_each(|it| std::mem::swap(&mut it.old, &mut it.new));
        // A doubt says nothing new about an edit that is listed already.
        let is_listed = differences.iter().any(|it| it.subject == back.subject);
        differences.extend((back.direction == Direction::Narrows || !is_listed).then_some(back));
    }
    differences.sort_by_key(|difference| difference.direction);
    differences
}

type Compare = fn(&Decision, &Decision) -> Vec<Shift>;

pub(super) fn widenings(
    setting: &Setting,
    old: Version,
    new: Version,
    compare: Compare,
) -> Vec<Difference> {
    let search = Search { setting, old, new, compare };
    let lanes = Lane::all(&[old.policy, new.policy], setting);
    let suspects = suspects(old.policy, new.policy, &lanes);
    let mut found: Vec<_> = suspects.iter().map(|it| search.examine(it, &lanes)).collect();
    found.extend(search.bounds());
    // An edited rule is one that was lost and one that was gained, and a pattern has many lanes.
    found.sort_by_key(|difference| difference.direction);
    let mut kept: Vec<Difference> = Vec::new();
    for next in found {
        let repeats = |earlier: &Difference| match (&earlier.example, &next.example) {
            (Some(one), Some(other)) if one.call == other.call => earlier.shifts == next.shifts,
            _ => {
                earlier.subject == next.subject
                    && (next.shifts.is_empty() || earlier.shifts == next.shifts)
            }
        };
        if !kept.iter().any(repeats) {
            kept.push(next);
        }
    }
    kept
}

struct Search<'a> {
    setting: &'a Setting<'a>,
    old: Version<'a>,
    new: Version<'a>,
    compare: Compare,
}

type Found = (Vec<Shift>, Example);

impl Search<'_> {
    fn examine(&self, suspect: &Suspect, lanes: &[Lane]) -> Difference {
        let of_rule = |rule: &Rule| rule.id.clone();
        let at_rule = |position: &usize| vec!["rule".to_owned(), position.to_string()];
        let (subject, at, found) = match suspect {
            Suspect::Baseline(lane) => {
                let key = lane.baseline(self.new.policy).map_or("", |(key, _)| key);
                let found = self
                    .among(&[(lane, None)], None, |_, new| mentions(new, &format!("tools.{key}")));
                (format!("tools.{key}"), vec!["tools".to_owned(), key.to_owned()], found)
            }
            Suspect::AskTable => {
                let found = self.among(&[(&Lane::shell(), None)], None, |_, _| true);
                ("ask".to_owned(), vec!["ask".to_owned()], found)
            }
            Suspect::Lost(rule, reaches) => {
                let found = self.among(reaches, Some(rule), |old, _| mentions(old, &rule.id));
                let at = found.as_ref().and_then(|(_, example)| self.place_of(&example.new));
                (of_rule(rule), at.unwrap_or_default(), found)
            }
            Suspect::Gained(position, rule, reaches) => {
                let found = self.among(reaches, Some(rule), |_, new| mentions(new, &rule.id));
                (of_rule(rule), at_rule(position), found)
            }
            Suspect::Shifted(position, rule) => {
                let own = lanes.iter().filter(|lane| lane.is_governed_by(rule));
                let reaches: Vec<_> =
                    own.flat_map(|lane| commands(rule).map(move |it| (lane, it))).collect();
                let has_part = |old: &Decision, new: &Decision| {
                    mentions(old, &rule.id) || mentions(new, &rule.id)
                };
                (of_rule(rule), at_rule(position), self.among(&reaches, Some(rule), has_part))
            }
        };
        let direction = if found.is_some() { Direction::Widens } else { Direction::MayWiden };
        let (shifts, example) = found.unzip();
        Difference { direction, subject, shifts: shifts.unwrap_or_default(), example, at }
    }

    /// First the rule alone, and then where it meets each of the others.
    fn among(
        &self,
        reaches: &[Reach],
        rule: Option<&Rule>,
        is_to_blame: impl Fn(&Decision, &Decision) -> bool,
    ) -> Option<Found> {
        let alone = reaches.iter().map(|reach| (reach, None));
        let together = reaches.iter().flat_map(|reach| {
            let meets = |other: &&Rule| {
                other.effect != Permission::Deny
                    && reach.0.is_governed_by(other)
                    && rule.is_none_or(|rule| may_overlap(rule, other))
            };
            let others = self.new.policy.rules.iter().chain(&self.old.policy.rules);
            others.filter(meets).map(move |other| (reach, Some(other)))
        });
        let mut searches = alone.take(MOST_SEARCHES).chain(together.take(MOST_SEARCHES));
        searches.find_map(|((lane, command), other)| {
            let rules: Vec<_> = rule.into_iter().chain(other).collect();
            probes(self.setting, lane, *command, &rules).take(MOST_PROBES).find_map(|call| {
                let [old, new] = self.decide(&call);
                let shifts = (self.compare)(&old, &new);
                (!shifts.is_empty() && is_to_blame(&old, &new))
                    .then(|| (shifts, example(call, old, new)))
            })
        })
    }

    fn decide(&self, call: &Trial) -> [Decision; 2] {
        [self.old, self.new].map(|version| self.setting.try_out(version, call))
    }

    /// Of what made a decision under the new policy.
    fn place_of(&self, ruling: &Ruling) -> Option<Vec<String>> {
        let id = ruling.rules.first()?;
        match self.new.policy.rules.iter().position(|rule| rule.id == *id) {
            Some(position) => Some(vec!["rule".to_owned(), position.to_string()]),
            None => Some(vec!["tools".to_owned(), id.strip_prefix("tools.")?.to_owned()]),
        }
    }

    /// What the file says of all calls at once.
    fn bounds(&self) -> Vec<Difference> {
        let (old, new) = (self.old.policy, self.new.policy);
        let mut found = Vec::new();
        let mut note =
            |shift: Shift, calls: Vec<Trial>, shows: fn(&Decision, &Decision) -> bool| {
                let example = calls.into_iter().find_map(|call| {
                    let [old, new] = self.decide(&call);
                    (new.effect != Permission::Deny && shows(&old, &new))
                        .then(|| example(call, old, new))
                });
                let subject = shift.what.to_owned();
                let at = vec![subject.clone()];
                found.push(Difference {
                    direction: Direction::Widens,
                    subject,
                    shifts: vec![shift],
                    example,
                    at,
                });
            };
        let is_within =
            |root: &Path, roots: &[PathBuf]| roots.iter().any(|it| root.starts_with(it));
        let readable = [old.roots.as_slice(), &old.read_roots].concat();
        for (key, before, after, open) in [
            ("roots", &old.roots, &new.roots, &old.roots),
            ("read_roots", &old.read_roots, &new.read_roots, &readable),
        ] {
            let opened = after.iter().filter(|root| !is_within(root, open));
            let calls: Vec<_> = opened.flat_map(|root| self.calls_in(root)).collect();
            if !calls.is_empty() {
                let shift = Shift::new(key, self.folders(before), self.folders(after));
                note(shift, calls, |old, new| new.effect < old.effect);
            }
        }
        let has_network = |policy: &Policy| policy.file.network.unwrap_or(true);
        if has_network(new) && !has_network(old) {
            let calls = vec![Trial::shell("curl https://example.com/")];
            note(Shift::new("network", false, true), calls, |_, new| new.confinement.network);
        }
        let is_required = |policy: &Policy| policy.file.sandbox == Some(Sandbox::Required);
        if is_required(old) && !is_required(new) {
            let shift = Shift::new("sandbox", Sandbox::Required, Sandbox::Preferred);
            note(shift, vec![Trial::shell("make")], |_, _| true);
        }
        found
    }

    fn calls_in(&self, root: &Path) -> [Trial; 2] {
        let requester = self.setting.caller(self.new.audience, &Trial::default()).requester;
        let root = PathBuf::from(root.to_string_lossy().replace(PERSON, &requester.id.0));
        [WRITER, READER].map(|tool| probe::on_path(self.setting, tool, &root))
    }

    fn folders(&self, roots: &[PathBuf]) -> String {
        let home = &self.setting.site.layout.home;
        let short = |root: &PathBuf| root.strip_prefix(home).unwrap_or(root).display().to_string();
        list_or(roots.iter().map(short).collect(), "none")
    }
}

fn mentions(decision: &Decision, rule: &str) -> bool {
    let of_parts = decision.findings.iter().flat_map(|finding| &finding.rules);
    decision.rules.iter().chain(of_parts).any(|id| id == rule)
}

fn example(call: Trial, old: Decision, new: Decision) -> Example {
    let ruling = |Decision { effect, rules, .. }| Ruling { effect, rules };
    Example { call, old: ruling(old), new: ruling(new) }
}
