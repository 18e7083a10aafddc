//! A request as the terminal asks it.

use super::input::DECLINE;
use crate::cli::approvals;
use crate::domain::{Choice, Scope};
use crate::http::view::ApprovalView;

pub fn text(request: &ApprovalView) -> String {
    let asker = request.agent.as_deref().unwrap_or("Layby");
    let indented = |text: String| format!("    {}", text.replace('\n', "\n    "));
    if request.question.is_some() {
        let how =
            if request.options.is_empty() { "your answer" } else { "a number, your own answer" };
        return format!(
            "\nQuestion (request {})\n{asker} asks {}:\n{}\nAnswer? Type {how}, or {DECLINE}.",
            request.id,
            request.requester,
            indented(approvals::call(request)),
        );
    }
    let label = if request.rationale.is_some() { "Reason: " } else { "" };
    let is_theirs = request.approvers == request.requester.0;
    let lines = [
        Some(format!("\nApproval needed (request {})", request.id)),
        Some(format!("{asker} {} for {}:", request.kind.wish(&request.tool), request.requester)),
        Some(indented(approvals::call(request))),
        request.cause.as_ref().map(ToString::to_string),
        approvals::reason(request).map(|reason| format!("{label}{reason}")),
        Some(format!("Rule: {}", request.rules.join(", "))),
        approvals::lines(&request.remarks),
        (!request.lends.is_empty()).then(|| format!("It is lent {}", request.lends.join(", "))),
        (!is_theirs).then(|| format!("It waits for {}", request.approvers)),
        approvals::warning(request).map(str::to_owned),
        approvals::lines(&request.offers).map(indented),
        Some(question(request)),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn question(request: &ApprovalView) -> String {
    let always = request.scopes.iter().map(|scope| match scope {
        Scope::Directory => "always".to_owned(),
        wider => format!("always {wider}"),
    });
    let session = request.choices.contains(&Choice::Session).then(|| "session".to_owned());
    let all = (request.park_size > 1).then(|| "y all".to_owned());
    let more: String =
        all.into_iter().chain(session).chain(always).map(|it| format!("{it}, ")).collect();
    format!("Approve? Type y, {more}or n and an optional note.")
}
