//! Our messages as Slack blocks. Lengths are counted in UTF-16 units, after escaping.

use serde_json::{Value, json};

use crate::chat::{Content, Mention, Prompt, Resolution};
use crate::domain::{ApprovalState, Choice, text};

/// A section holds 3,000. The rest is room for a code fence or a mark.
const PART: usize = 2900;
/// Sections for a call's arguments. A whole message must stay under about 13,000.
const ARGUMENT_PARTS: usize = 3;
const REMARK: usize = 1000;
const NAME: usize = 200;

/// Without `<` there can be no mention and no link with a false label.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub fn sentence(text: &str, person: Option<Mention>) -> String {
    format!(
        "{}{}.",
        escape(text),
        person.map(|person| format!(" {}", mention(&person))).unwrap_or_default()
    )
}

pub fn split(text: &str) -> Vec<String> {
    parts(text, PART).map(str::to_owned).collect()
}

/// Pieces that join to `text`, each at most `limit` long once escaped, and cut after a line where one is near.
fn parts(mut text: &str, limit: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut length = 0;
        let overflow = text.char_indices().find(|(_, character)| {
            length += match character {
                '&' => "&amp;".len(),
                '<' | '>' => "&lt;".len(),
                other => other.len_utf16(),
            };
            length > limit
        });
        let end = overflow.map_or(text.len(), |(end, _)| {
            let line_end = text.get(..end).and_then(|fitting| fitting.rfind('\n'));
            line_end.filter(|at| *at > end / 2).map_or(end, |at| at + 1)
        });
        let (part, rest) = text.split_at_checked(end)?;
        text = rest;
        (!part.is_empty()).then_some(part)
    })
}

/// The notification text and the blocks.
pub fn message(content: &Content) -> (String, Vec<Value>) {
    match content {
        Content::Text { text, scripted } => {
            let label = scripted.then(|| footnote("Scripted reply, not from a model"));
            (escape(text), [markup(&escape(text))].into_iter().chain(label).collect())
        }
        Content::Prompt(prompt) => self::prompt(prompt),
    }
}

fn prompt(prompt: &Prompt) -> (String, Vec<Value>) {
    let (asker, tool) =
        (line(prompt.agent.as_deref().unwrap_or("Layby"), NAME), line(&prompt.tool, NAME));
    let request = format!("{asker} asks to call `{tool}` for {}", mention(&prompt.requester));
    let headline = prompt.resolution.as_ref().map_or_else(|| "Approval needed".to_owned(), verdict);
    let mut blocks = vec![markup(&format!("*{headline}*\n{request}"))];

    if prompt.may_have_run && prompt.resolution.is_none() {
        blocks.push(markup(&format!("*{}*", text::MAY_HAVE_RUN)));
    }

    // Three backticks would end the fence.
    let arguments = prompt.arguments.replace("```", "\\u{60}\\u{60}\\u{60}");
    let mut arguments = parts(&arguments, PART);
    blocks.extend(
        arguments
            .by_ref()
            .take(ARGUMENT_PARTS)
            .map(|part| markup(&format!("```\n{}\n```", escape(part)))),
    );
    if arguments.next().is_some() {
        blocks.push(markup(&format!(
            "*The call is cut here.* `layby approvals show {}` prints all of it.",
            prompt.approval
        )));
    }
    blocks.push(plain(&match &prompt.rationale {
        Some(rationale) => format!("Reason: {}", line(rationale, REMARK)),
        None => "No reason was given.".to_owned(),
    }));

    match &prompt.resolution {
        None => {
            let button = |choice: Choice, label, style| json!({"type": "button", "action_id": choice, "value": prompt.approval, "style": style, "text": {"type": "plain_text", "text": label}});
            let buttons = [
                button(Choice::Once, "Approve", "primary"),
                button(Choice::Deny, "Deny", "danger"),
            ];
            blocks.push(json!({"type": "actions", "elements": buttons}));
        }
        Some(Resolution { remark: Some(remark), by, .. }) => {
            let label = if by.is_some() { "Note" } else { "Withdrawn" };
            blocks.push(plain(&format!("{label}: {}", line(remark, REMARK))));
        }
        Some(_) => {}
    }
    blocks.push(footnote(&format!("Request {}", prompt.approval)));
    (format!("{headline}: {request}"), blocks)
}

fn verdict(resolution: &Resolution) -> String {
    let state = match resolution.state {
        ApprovalState::Open => "Open",
        ApprovalState::Approved => "Approved",
        ApprovalState::Denied => "Denied",
        ApprovalState::Withdrawn => "Withdrawn",
    };
    resolution
        .by
        .as_ref()
        .map_or_else(|| state.to_owned(), |by| format!("{state} by {}", mention(by)))
}

fn mention(person: &Mention) -> String {
    let name = person.name.as_ref().map(|name| line(name, NAME));
    match (name, person.user.as_ref().map(|user| format!("<@{}>", line(user, NAME)))) {
        (Some(name), Some(user)) => format!("{name} ({user})"),
        (name, user) => name.or(user).unwrap_or_default(),
    }
}

/// Untrusted text on one line, escaped, with any cut marked.
fn line(untrusted: &str, limit: usize) -> String {
    let whole = text::one_line(untrusted);
    let start = parts(&whole, limit).next().unwrap_or_default();
    escape(start) + if start.len() < whole.len() { " [cut]" } else { "" }
}

/// `verbatim` keeps Slack from turning a bare `@here` into a mention.
fn markup(escaped: &str) -> Value {
    json!({"type": "section", "text": {"type": "mrkdwn", "text": escaped, "verbatim": true}})
}

fn plain(escaped: &str) -> Value {
    json!({"type": "section", "text": {"type": "plain_text", "text": escaped, "emoji": false}})
}

fn footnote(text: &str) -> Value {
    json!({"type": "context", "elements": [{"type": "plain_text", "text": text}]})
}
