//! Who may answer a request, and when enough of them have.

use std::collections::BTreeSet;

use crate::domain::{Approval, Panel, Person, PersonId, Roster, Terms};

fn is_named(names: &[String], person: &Person, requester: &PersonId) -> bool {
    let names_them = |name: &String| match name.eq_ignore_ascii_case(Panel::REQUESTER) {
        true => person.is(requester),
        false => person.goes_by(name),
    };
    !person.is_auditor() && names.iter().any(names_them)
}

pub fn counts_on(panel: &Panel, person: &Person, requester: &PersonId) -> bool {
    is_named(&panel.approvers, person, requester)
        && !(panel.exclude_requester && person.is(requester))
}

/// Being admin gives no say here.
pub fn may_approve(terms: &Terms, person: &Person, requester: &PersonId) -> bool {
    terms.panels.iter().any(|panel| counts_on(panel, person, requester))
}

pub fn may_deny(terms: &Terms, person: &Person, requester: &PersonId) -> bool {
    (person.is_admin() && !person.is_auditor())
        || terms.panels.iter().any(|panel| is_named(&panel.approvers, person, requester))
}

/// Its requester, those who may answer it by `terms` or have, and those who see all.
pub fn may_see(request: &Approval, terms: &Terms, person: &Person) -> bool {
    let answers = request.settlement.iter().filter_map(|it| it.answer()).chain(&request.votes);
    person.may_see(&request.authority.requester)
        || may_deny(terms, person, &request.authority.requester)
        || answers.map(|answer| &answer.by).any(|by| person.is(by))
}

pub fn may_give_always(terms: &Terms, person: &Person, requester: &PersonId) -> bool {
    terms.always_by.iter().all(|names| is_named(names, person, requester))
}

/// The yeses that count on each panel, and its quorum. It judges the voters by who they are now,
/// and counts a person with two accounts once.
pub fn counts<'a>(
    terms: &Terms,
    voters: impl IntoIterator<Item = &'a PersonId>,
    requester: &PersonId,
    roster: &Roster,
) -> Vec<(usize, usize)> {
    let voters: Vec<_> = voters.into_iter().filter_map(|id| roster.find(id)).collect();
    let count = |panel: &Panel| {
        let counted = voters.iter().filter(|voter| counts_on(panel, voter, requester));
        (counted.map(|voter| &voter.id).collect::<BTreeSet<_>>().len(), usize::from(panel.quorum))
    };
    terms.panels.iter().map(count).collect()
}

pub fn is_satisfied<'a>(
    terms: &Terms,
    voters: impl IntoIterator<Item = &'a PersonId>,
    requester: &PersonId,
    roster: &Roster,
) -> bool {
    let counts = counts(terms, voters, requester, roster);
    !counts.is_empty() && counts.iter().all(|(given, quorum)| given >= quorum)
}

/// Everyone whose yes would count, as far as they can be listed.
pub fn members(terms: &Terms, requester: &PersonId, roster: &Roster) -> Vec<PersonId> {
    let names = terms.panels.iter().flat_map(|panel| &panel.approvers);
    let accounts = names.filter(|name| !name.to_ascii_lowercase().starts_with("role:"));
    let others = accounts.map(|name| PersonId(name.clone())).chain([requester.clone()]);
    let known = roster.all().cloned().chain(others.filter_map(|id| roster.find(&id)));
    let members = known.filter(|person| may_approve(terms, person, requester));
    members.map(|person| person.id).collect::<BTreeSet<_>>().into_iter().collect()
}
