//! A request for approval as Slack blocks. A whole message must stay under about 13,000 characters.

use serde_json::{Value, json};

use super::render::{NAME, PART, escape, footnote, line, markup, mention, parts, plain};
use crate::chat::{Mention, Prompt, Resolution};
use crate::domain::{ApprovalState, AskUser, CallStatus, Choice, RequestKind, Scope, text};

/// The `action_id`s of the two menus. An option's value is `<request> <choice> [<scope>]`.
pub const SCOPES: &str = "scopes";
pub const WHOLE_PARK: &str = "whole_park";
/// Followed by its position, the `action_id` of a question's option.
pub const OPTION: &str = "option_";
/// A button's label holds 75, with its number and the mark of a cut.
const LABEL: usize = 60;
/// All options share one section.
const OPTION_LINE: usize = 270;
const ARGUMENT_PARTS: usize = 2;
const REMARK: usize = 600;
const CAUSE: usize = 1200;
const OFFERS: usize = 2000;
const MENTIONS: usize = 1000;

/// The notification text and the blocks.
pub fn message(prompt: &Prompt) -> (String, Vec<Value>) {
    let request = request(prompt);
    let headline = match (&prompt.resolution, &prompt.question) {
        (Some(resolution), question) => verdict(resolution, question.is_some()),
        (None, Some(_)) => "Question".to_owned(),
        (None, None) => "Approval needed".to_owned(),
    };
    let mut blocks = vec![markup(&format!("*{headline}*\n{request}"))];
    if prompt.may_have_run && prompt.resolution.is_none() {
        blocks.push(markup(&format!("*{}*", text::MAY_HAVE_RUN)));
    }
    blocks.extend(prompt.cause.iter().map(|cause| {
        let (told, firing) = (text::visible(&cause.to_string()), cause.firing);
        plain(&format!(
            "{}\nFiring {firing}",
            escape(parts(&told, CAUSE).next().unwrap_or_default())
        ))
    }));
    match &prompt.question {
        Some(asked) => blocks.extend(posed(asked)),
        None => blocks.extend(call(prompt).into_iter().chain([plain(&grounds(prompt))])),
    }
    if !prompt.votes.is_empty() {
        blocks.push(markup(&format!("Also approved by {}", mentions(&prompt.votes))));
    }
    match (&prompt.resolution, &prompt.question) {
        (None, None) => blocks.extend(choices(prompt)),
        (None, Some(asked)) => blocks.extend(options(prompt, asked)),
        (Some(resolution), question) => blocks.extend(aftermath(resolution, question.is_some())),
    }
    let expiry = prompt.expires_at.filter(|_| prompt.resolution.is_none());
    let expiry = expiry.map(|at| at.format(" · expires %F %R UTC").to_string()).unwrap_or_default();
    blocks.push(footnote(&format!("Request {}{expiry}", prompt.approval)));
    let awaited = prompt.resolution.is_none().then(|| format!(". {}", waiting(prompt)));
    (format!("{headline}: {request}{}", awaited.unwrap_or_default()), blocks)
}

pub fn reminder(prompt: &Prompt) -> (String, Vec<Value>) {
    let words = format!("Reminder: {}. {}", request(prompt), waiting(prompt));
    let blocks = vec![markup(&words), footnote(&format!("Request {}", prompt.approval))];
    (words, blocks)
}

fn request(prompt: &Prompt) -> String {
    let asker = line(prompt.agent.as_deref().unwrap_or("Layby"), NAME);
    let wish = prompt.kind.wish(&format!("`{}`", line(&prompt.tool, NAME)));
    let job = prompt.cause.as_ref().map(|cause| format!("{} of ", line(&cause.title, NAME)));
    format!("{asker} {wish} for {}{}", job.unwrap_or_default(), mention(&prompt.requester))
}

fn call(prompt: &Prompt) -> Vec<Value> {
    // Three backticks would end the fence.
    let arguments = prompt.arguments.replace("```", "\\u{60}\\u{60}\\u{60}");
    let mut parts = parts(&arguments, PART);
    let fenced = |part| markup(&format!("```\n{}\n```", escape(part)));
    let mut blocks: Vec<_> = parts.by_ref().take(ARGUMENT_PARTS).map(fenced).collect();
    blocks.extend(parts.next().map(|_| {
        let id = prompt.approval;
        markup(&format!("*The call is cut here.* `layby approvals show {id}` prints all of it."))
    }));
    blocks
}

/// Why the model wants it, why it is asked about, and what it would be lent.
fn grounds(prompt: &Prompt) -> String {
    let terms = &prompt.terms;
    let reason = prompt.rationale.as_ref().map(|it| format!("Reason: {}", line(it, REMARK)));
    let lent = (!terms.loan.is_empty()).then(|| terms.loan.items().join(", "));
    let lines = [
        reason.or_else(|| {
            (prompt.kind == RequestKind::Approval).then(|| "No reason was given.".to_owned())
        }),
        Some(format!("Rule: {}", line(&terms.rules.join(", "), NAME))),
        (!terms.remarks.is_empty()).then(|| line(&terms.remarks.join(" "), REMARK)),
        lent.map(|lent| format!("It is lent {}", line(&lent, REMARK))),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn waiting(prompt: &Prompt) -> String {
    let is_one_person = matches!(prompt.awaited.as_slice(), [only] if prompt.votes.is_empty() && only.name.as_ref().is_none_or(|name| *name == prompt.approvers));
    match (is_one_person, mentions(&prompt.awaited)) {
        (true, person) => format!("It waits for {person}"),
        (false, people) if people.is_empty() => {
            format!("It waits for {}", line(&prompt.approvers, NAME))
        }
        (false, people) => format!("It waits for {}: {people}", line(&prompt.approvers, NAME)),
    }
}

fn mentions(people: &[Mention]) -> String {
    let mut length = 0;
    let fits = |mention: &String| {
        length += mention.len() + ", ".len();
        length <= MENTIONS
    };
    let shown: Vec<_> = people.iter().map(mention).take_while(fits).collect();
    match people.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn posed(AskUser { question, options }: &AskUser) -> Vec<Value> {
    let question = text::visible(question.trim());
    let start = parts(&question, PART).next().unwrap_or_default();
    let cut = if start.len() < question.len() { " [cut]" } else { "" };
    let numbered =
        (1..).zip(options).map(|(number, it)| format!("{number}. {}", line(it, OPTION_LINE)));
    let options = numbered.reduce(|all, option| all + "\n" + &option);
    [escape(start) + cut].into_iter().chain(options).map(|words| plain(&words)).collect()
}

fn options(prompt: &Prompt, asked: &AskUser) -> Vec<Value> {
    let id = prompt.approval;
    let button = |action: String, label: String| json!({"type": "button", "action_id": action, "value": id, "text": {"type": "plain_text", "text": label, "emoji": false}});
    let options = asked.options.iter().enumerate().map(|(index, option)| {
        button(format!("{OPTION}{index}"), format!("{}. {}", index + 1, line(option, LABEL)))
    });
    let buttons: Vec<_> =
        options.chain([button(Choice::Deny.to_string(), "Decline".to_owned())]).collect();
    let how = format!(
        "{}. To answer in words, mention me with `/answer` and your text.",
        waiting(prompt)
    );
    vec![markup(&how), json!({"type": "actions", "elements": buttons})]
}

fn choices(prompt: &Prompt) -> Vec<Value> {
    let (id, terms) = (prompt.approval, &prompt.terms);
    let option = |label: &str, value: String| json!({"text": {"type": "plain_text", "text": label}, "value": format!("{id} {value}")});
    let mut blocks = vec![markup(&waiting(prompt))];
    if prompt.park_size > 1 {
        let options = [
            option("Approve all", Choice::Once.to_string()),
            option("Deny all", Choice::Deny.to_string()),
        ];
        let words = format!(
            "The run waits on {} requests. This menu answers all that are open.",
            prompt.park_size
        );
        blocks.push(with_menu(plain(&words), WHOLE_PARK, &options));
    }
    // Nobody is offered a grant that they could not read whole.
    let offers = terms.describe_offers(&prompt.tool).join("\n");
    let may_grant = parts(&offers, OFFERS).count() == 1;
    if may_grant {
        let scope = |scope: Scope| {
            let label = match scope {
                Scope::Directory => "Always",
                Scope::Repository => "Always (repository)",
                Scope::Anywhere => "Always (anywhere)",
            };
            option(label, format!("{} {scope}", Choice::Always))
        };
        let options: Vec<_> = terms.scopes().into_iter().map(scope).collect();
        blocks.push(with_menu(plain(&escape(&offers)), SCOPES, &options));
    }
    let offered = terms.choices.iter().filter(|it| may_grant || !it.stores_grants());
    let buttons: Vec<_> = offered.map(|choice| button(prompt, *choice)).collect();
    blocks.push(json!({"type": "actions", "elements": buttons}));
    blocks
}

fn with_menu(mut section: Value, action: &str, options: &[Value]) -> Value {
    if let Some(section) = section.as_object_mut().filter(|_| !options.is_empty()) {
        let menu = json!({"type": "overflow", "action_id": action, "options": options});
        section.insert("accessory".to_owned(), menu);
    }
    section
}

fn button(prompt: &Prompt, choice: Choice) -> Value {
    let (label, style) = match choice {
        Choice::Once => ("Approve", Some("primary")),
        Choice::Session => (prompt.terms.session_label(), None),
        Choice::Always => ("Always", None),
        Choice::Deny => ("Deny", Some("danger")),
    };
    let text = json!({"type": "plain_text", "text": label});
    let mut button =
        json!({"type": "button", "action_id": choice, "value": prompt.approval, "text": text});
    if let Some(button) = button.as_object_mut() {
        button.extend(style.map(|style| ("style".to_owned(), style.into())));
    }
    button
}

fn aftermath(resolution: &Resolution, is_question: bool) -> Option<Value> {
    let label = match resolution.state {
        ApprovalState::Withdrawn => "Withdrawn",
        ApprovalState::Approved if is_question => "Answer",
        _ => "Note",
    };
    let is_expired = resolution.state == ApprovalState::Expired;
    let lines = [
        resolution.remark.as_ref().map(|remark| format!("{label}: {}", line(remark, REMARK))),
        resolution.granted.as_ref().map(|granted| format!("Granted. {}", line(granted, OFFERS))),
        resolution
            .call_status
            .or(is_expired.then_some(CallStatus::Expired))
            .map(|it| it.explain().to_owned()),
    ];
    lines.into_iter().flatten().reduce(|all, line| all + "\n" + &line).map(|lines| plain(&lines))
}

fn verdict(resolution: &Resolution, is_question: bool) -> String {
    let state = match resolution.state {
        ApprovalState::Approved if is_question => "Answered",
        ApprovalState::Denied if is_question => "Declined",
        ApprovalState::Open => "Open",
        ApprovalState::Approved => "Approved",
        ApprovalState::Denied => "Denied",
        ApprovalState::Expired => "Expired",
        ApprovalState::Withdrawn => "Withdrawn",
    };
    let by = resolution.by.as_ref().map(|by| format!(" by {}", mention(by)));
    format!("{state}{}", by.unwrap_or_default())
}
