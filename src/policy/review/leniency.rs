//! The ways in which one word on a call can be more lenient than another.

use serde::Serialize;

use super::words::describe_panels;
use crate::domain::{Choice, Loan, Panel, Permission, Span, Terms};
use crate::policy::file::Asking;
use crate::policy::rule::Rule;
use crate::policy::{Decision, Policy, ask};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Shift {
    pub what: &'static str,
    pub old: String,
    pub new: String,
}

impl Shift {
    pub fn new(what: &'static str, old: impl ToString, new: impl ToString) -> Self {
        Self { what, old: old.to_string(), new: new.to_string() }
    }
}

/// What a rule or a baseline says of the parts that it decides.
pub struct Word {
    pub effect: Permission,
    terms: Terms,
    escalates: bool,
}

impl Word {
    pub fn new(effect: Permission, asking: &Asking) -> Self {
        Self { effect, terms: ask::terms(&[asking], false), escalates: asking.escalates() }
    }

    pub fn of_baseline(effect: Permission, policy: &Policy) -> Self {
        Self::new(effect, &policy.file.ask)
    }

    pub fn of_rule(rule: &Rule) -> Self {
        let mut word = Self::new(rule.effect, &rule.asking);
        if rule.withholds_grants() {
            word.terms.choices = vec![Choice::Once, Choice::Deny];
        }
        word
    }

    pub fn is_as_strict_as(&self, other: &Self) -> bool {
        match (self.effect, other.effect) {
            (Permission::Ask, Permission::Ask) => {
                (other.escalates || !self.escalates)
                    && in_terms(&other.terms, &self.terms).is_empty()
            }
            (own, other) => own >= other,
        }
    }

    /// Its approvers would speak for a call in the requester's place, and let more through.
    pub fn eases_other_requests(&self) -> bool {
        let requester = Asking::default().panel();
        let eases = |panel: &Panel| self.escalates || !implies(panel, &requester);
        self.effect == Permission::Ask
            && self.terms.panels.iter().any(|it| *it != requester && eases(it))
    }
}

/// Empty unless `new` is more lenient in some way.
pub fn in_decisions(old: &Decision, new: &Decision) -> Vec<Shift> {
    let mut shifts = Vec::new();
    if new.effect < old.effect {
        shifts.push(Shift::new("effect", old.effect, new.effect));
    }
    if let Some((old, new)) = old.terms.as_ref().zip(new.terms.as_ref()) {
        shifts.extend(in_terms(old, new));
    }
    let (lent_before, lent) = (&old.confinement.loan, &new.confinement.loan);
    if new.effect != Permission::Deny && !lent.is_within(lent_before) {
        let words = |loan: &Loan| list_or(loan.items(), "nothing");
        shifts.push(Shift::new("lent", words(lent_before), words(lent)));
    }
    shifts
}

fn in_terms(old: &Terms, new: &Terms) -> Vec<Shift> {
    let mut shifts = Vec::new();
    let mut note = |is_looser: bool, what, words: fn(&Terms) -> String| {
        shifts.extend(is_looser.then(|| Shift::new(what, words(old), words(new))));
    };
    let is_kept = |old: &Panel| new.panels.iter().any(|new| implies(new, old));
    note(!old.panels.iter().all(is_kept), "approvers", |it| describe_panels(&it.panels));
    note(new.choices.iter().any(|it| !old.choices.contains(it)), "choices", |it| {
        list_or(it.choices.iter().map(Choice::to_string).collect(), "none")
    });
    note(is_longer(old.expires, new.expires), "expires", |it| or_never(it.expires));
    let both_offer = |choice| old.choices.contains(&choice) && new.choices.contains(&choice);
    let stores = both_offer(Choice::Session) || both_offer(Choice::Always);
    note(stores && is_longer(old.grant_expires, new.grant_expires), "grant_expires", |it| {
        or_never(it.grant_expires)
    });
    let is_kept = |old: &Vec<String>| new.always_by.iter().any(|new| are_among(new, old));
    note(both_offer(Choice::Always) && !old.always_by.iter().all(is_kept), "always_by", |it| {
        list_or(it.always_by.concat(), "any approver")
    });
    shifts
}

/// Whatever satisfies `new` would have satisfied `old`. A requester's own yes is the weakest
/// check there is, so it is also implied by any panel that cannot be met by just one of the
/// requester and some others.
fn implies(new: &Panel, old: &Panel) -> bool {
    let is_requester = |name: &String| name.eq_ignore_ascii_case(Panel::REQUESTER);
    let was_requester_alone =
        old.approvers.iter().all(is_requester) && old.quorum == 1 && !old.exclude_requester;
    let needs_another =
        new.quorum > 1 || new.exclude_requester || !new.approvers.iter().any(is_requester);
    (was_requester_alone && needs_another)
        || (are_among(&new.approvers, &old.approvers)
            && new.quorum >= old.quorum
            && new.exclude_requester >= old.exclude_requester)
}

fn are_among(names: &[String], others: &[String]) -> bool {
    names.iter().all(|name| others.iter().any(|other| other.eq_ignore_ascii_case(name)))
}

fn is_longer(old: Option<Span>, new: Option<Span>) -> bool {
    old.is_some_and(|old| new.is_none_or(|new| new > old))
}

fn or_never(span: Option<Span>) -> String {
    span.map_or_else(|| "never".to_owned(), String::from)
}

pub fn list_or(items: Vec<String>, none: &str) -> String {
    if items.is_empty() { none.to_owned() } else { items.join(", ") }
}
