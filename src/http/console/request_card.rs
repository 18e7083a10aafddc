//! One request, with the answers that this visitor can give.

use maud::{Markup, html};

use super::parts::{badge, code, diff, facts, line, prose, run_link, when};
use super::visitor::Visitor;
use crate::domain::{Approval, Choice, RequestKind, limits, rationale, text};
use crate::policy::panel;

/// Of a call, where several are shown. Nobody can say yes there to one that is cut.
const LISTED_BYTES: usize = 16 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// Where several can be picked.
    Inbox,
    Inline,
    Alone,
}

pub fn can_answer(visitor: &Visitor, request: &Approval) -> bool {
    request.settlement.is_none()
        && panel::may_deny(&request.terms, &visitor.person, &request.authority.requester)
}

pub fn card(visitor: &Visitor, request: &Approval, place: Place) -> Markup {
    let Approval { id, call, terms, authority, .. } = request;
    let whole = request.diff.clone().unwrap_or_else(|| text::describe_arguments(&call.arguments));
    let shown = if place == Place::Alone { &whole } else { text::head(&whole, LISTED_BYTES) };
    let (is_cut, question) = (shown.len() < whole.len(), request.question());
    let can_pick = place == Place::Inbox && !is_cut && question.is_none();
    let some = |items: &[String]| (!items.is_empty()).then(|| line(&items.join(", ")));
    html! {
        article.card.request id={ "request-" (id) } tabindex="-1" {
            header {
                @if can_pick { input type="checkbox" name="id" value=(id) form="picked" aria-label="Pick this request"; }
                h2 {
                    (line(request.agent.as_deref().unwrap_or("Layby"))) " "
                    @if request.kind == RequestKind::Approval { "asks to call " code { (line(&call.tool)) } }
                    @else { (request.kind.wish("")) }
                    span.dim { " for " (line(&authority.requester.0)) }
                }
                a.dim href={ "/requests/" (id) } { (when(request.created_at)) }
            }
            @if let Some(cause) = &authority.cause { div.banner.busy { (prose(&cause.to_string())) } }
            @if request.may_have_run { p.banner.bad { "This request comes from a backup. Its call may have run since." } }
            @if let Some(question) = &question { (prose(&question.question)) }
            @else if request.diff.is_some() { (diff(shown)) }
            @else { (code(shown)) }
            (facts([
                ("Why", (request.kind == RequestKind::Approval).then(|| line(rationale(&call.arguments).unwrap_or("No reason was given.")))),
                ("Rule", some(&terms.rules)),
                ("Note", (!terms.remarks.is_empty()).then(|| prose(&terms.remarks.join("\n")))),
                ("Lends", some(&terms.loan.items())),
                ("Needs", Some(votes(visitor, request))),
                ("Expires", request.expires_at().filter(|_| request.settlement.is_none()).map(when)),
                ("From", visitor.person.may_see(&authority.requester).then(|| run_link(request.run, format!("a {} run", authority.audience)))),
            ]))
            @if let Some(settlement) = &request.settlement {
                p.settled {
                    (badge(settlement.state())) " "
                    @if let Some(answer) = settlement.answer() { "by " (line(&answer.by.0)) " " }
                    (when(settlement.at()))
                    @if let Some(status) = request.call_status { " · the call: " (badge(status)) }
                }
                @if let Some(remark) = settlement.remark() { (prose(remark)) }
            } @else if is_cut {
                p { a.button href={ "/requests/" (id) } { "The call is cut here. Read all of it to answer" } }
            } @else if can_answer(visitor, request) { (answers(visitor, request)) }
        }
    }
}

fn votes(visitor: &Visitor, request: &Approval) -> Markup {
    let (requester, roster) =
        (&request.authority.requester, visitor.hub.edges.settings().config.people.roster());
    let counts = panel::counts(&request.terms, request.approvers(), requester, &roster);
    let voters: Vec<_> = request.approvers().map(ToString::to_string).collect();
    let counts: Vec<_> =
        counts.iter().map(|(given, quorum)| format!("{given} of {quorum}")).collect();
    html! {
        (line(&request.terms.approvers(requester)))
        @if !request.votes.is_empty() { " · " strong { (counts.join(" and ")) } " so far: " (line(&voters.join(", "))) }
    }
}

fn answers(visitor: &Visitor, request: &Approval) -> Markup {
    let (terms, person, requester) =
        (&request.terms, &visitor.person, &request.authority.requester);
    let has_voted = request.votes.iter().any(|vote| person.is(&vote.by));
    let may_approve = panel::may_approve(terms, person, requester) && !has_voted;
    let session = terms.choices.contains(&Choice::Session).then_some((Choice::Session, None));
    let always =
        terms.scopes().into_iter().filter(|_| panel::may_give_always(terms, person, requester));
    let grants = session.into_iter().chain(always.map(|scope| (Choice::Always, Some(scope))));
    let grants: Vec<_> = grants
        .filter_map(|(choice, scope)| {
            let value = scope.map_or(choice.to_string(), |scope| format!("{choice} {scope}"));
            Some((value, terms.describe_offer(&request.call.tool, choice, scope)?))
        })
        .collect();
    let form = |fields: Markup| {
        html! {
            form.answer method="post" action="/requests/answer" {
                (visitor.proof()) input type="hidden" name="id" value=(request.id); (fields)
            }
        }
    };
    html! {
        div.answers {
            @if let Some(question) = request.question().filter(|_| may_approve) {
                @if !question.options.is_empty() {
                    (form(html! { @for option in &question.options { button name="text" value=(option) { (line(option)) } } }))
                }
                (form(html! {
                    input name="text" required maxlength=(limits::NOTE) aria-label="Your answer" placeholder="Your answer";
                    button.primary { "Answer" }
                }))
            } @else if may_approve {
                (form(html! { button.primary name="choice" value="once" data-key="a" { "Approve once" } }))
            }
            // A form of its own, so that Enter in the note can only deny.
            (form(html! {
                input name="note" maxlength=(limits::NOTE) data-key="d" aria-label="A note for the agent" placeholder=(if request.kind == RequestKind::Approval { "What to do instead (optional)" } else { "A note (optional)" });
                button.danger name="choice" value="deny" { "Deny" }
            }))
        }
        @if may_approve && !grants.is_empty() {
            details.grants {
                summary data-key="g" { "Approve, and stop asking…" }
                (form(html! { @for (value, words) in &grants { button name="choice" value=(value) { (words) } } }))
            }
        }
        @if !may_approve { p.dim { @if has_voted { "You have said yes." } @else { "You can only deny this: it is for others to answer." } } }
    }
}
