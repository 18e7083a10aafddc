//! A request as the terminal asks it.

use super::input::DECLINE;
use crate::cli::approvals;
use crate::cli::tint::{self, Tint, Tinted};
use crate::domain::{Choice, Scope};
use crate::http::view::ApprovalView;

const INDENT: &str = "    ";

/// All of it but how to answer.
pub fn lines(request: &ApprovalView) -> Vec<Tinted> {
    let asker = request.agent.as_deref().unwrap_or("Layby");
    let indented = |text: String| format!("{INDENT}{}", text.replace('\n', &format!("\n{INDENT}")));
    let call = (Tint::Strong, indented(approvals::call(request)));
    if request.question.is_some() {
        return vec![
            (Tint::Attention, format!("\nQuestion (request {})", request.id)),
            (Tint::Plain, format!("{asker} asks {}:", request.requester)),
            call,
        ];
    }
    let wish = request.kind.wish(&request.tool);
    let head = [
        (Tint::Attention, format!("\nApproval needed (request {})", request.id)),
        (Tint::Plain, format!("{asker} {wish} for {}:", request.requester)),
    ];
    let call = request.diff.as_ref().map_or(vec![call], |diff| tint::diff(diff, INDENT));
    let label = if request.rationale.is_some() { "Reason: " } else { "" };
    let is_theirs = request.approvers == request.requester.0;
    let terms = [
        request.cause.as_ref().map(ToString::to_string),
        approvals::reason(request).map(|reason| format!("{label}{reason}")),
        Some(format!("Rule: {}", request.rules.join(", "))),
        approvals::lines(&request.remarks),
        (!request.lends.is_empty()).then(|| format!("It is lent {}", request.lends.join(", "))),
        (!is_theirs).then(|| format!("It waits for {}", request.approvers)),
    ];
    (head.into_iter().chain(call))
        .chain(terms.into_iter().flatten().map(|line| (Tint::Plain, line)))
        .chain(approvals::warning(request).map(|warning| (Tint::Bad, warning.to_owned())))
        .chain(approvals::lines(&request.offers).map(|offers| (Tint::Plain, indented(offers))))
        .collect()
}

/// How to answer with a line.
pub fn question(request: &ApprovalView) -> String {
    if request.question.is_some() {
        let how =
            if request.options.is_empty() { "your answer" } else { "a number, your own answer" };
        return format!("Answer? Type {how}, or {DECLINE}.");
    }
    format!("Approve? Type y, {}or n and an optional note.", further_choices(request, "y all"))
}

/// How to answer where single keys are read.
pub fn keys(request: &ApprovalView) -> String {
    if request.question.is_some() {
        return question(request);
    }
    let further = further_choices(request, "approve all");
    format!("Approve? Press y or n.\nOr type and enter: {further}deny NOTE")
}

fn further_choices(request: &ApprovalView, all: &str) -> String {
    let always = request.scopes.iter().map(|scope| match scope {
        Scope::Directory => "always".to_owned(),
        wider => format!("always {wider}"),
    });
    let session = request.choices.contains(&Choice::Session).then(|| "session".to_owned());
    let all = (request.park_size > 1).then(|| all.to_owned());
    all.into_iter().chain(session).chain(always).map(|it| format!("{it}, ")).collect()
}
