//! Our messages as Slack blocks. Lengths are counted in UTF-16 units, after escaping.

use serde_json::{Value, json};

use crate::chat::api::with;
use crate::chat::dialect::{bare_id, escape_html, named, utf16_units, without_fences};
use crate::chat::message::{Button, Card};
use crate::chat::{Action, Block, Content, Dialect, Span};
use crate::domain::{Choice, Scope, limits};

/// The `action_id` of the button that opens the form for a note.
pub const WITH_NOTE: &str = "deny_with_note";
const SECTION: usize = 3000;

pub const DIALECT: Dialect = Dialect {
    // Without `<` there can be no mention and no link with a false label.
    escape: escape_html,
    marks: [["*"; 2], ["_"; 2], ["~"; 2]],
    code: |text| (!text.contains('`')).then(|| format!("`{}`", escape_html(text))),
    fence: |_, text| format!("```\n{}\n```", escape_html(&without_fences(text))),
    person: |name, user| named(name, format!("<@{}>", bare_id(user))),
    size: utf16_units,
    text_room: SECTION,
    // A whole message must stay under about 13,000, its JSON included.
    card_room: 9000,
    ..Dialect::PLAIN
};

/// The notification text and the blocks.
pub fn message(content: &Content) -> (String, Vec<Value>) {
    let Content::Card(card) = content else {
        let (notes, words): (Vec<_>, Vec<_>) =
            content.blocks().into_iter().partition(|it| matches!(it, Block::Footnote(_)));
        let text = DIALECT.render(if words.is_empty() { &notes } else { &words });
        let words = (!words.is_empty()).then(|| markup(&text));
        return (text, words.into_iter().chain(notes.iter().map(section)).collect());
    };
    let sections = card.blocks().into_iter().flat_map(|block| DIALECT.cut(block, SECTION));
    let mut blocks: Vec<_> = sections.map(|block| section(&block)).collect();
    if !card.buttons.is_empty() {
        add_controls(card, &mut blocks);
    }
    let summary = [DIALECT.line(&card.heading), DIALECT.line(&card.waiting)];
    (summary.join("\n").trim_end().to_owned(), blocks)
}

/// An open card ends with how to type an answer, and its footnote.
fn add_controls(card: &Card, blocks: &mut Vec<Value>) {
    let (footnote, typed) = (blocks.pop(), blocks.pop());
    let (extras, main): (Vec<_>, Vec<_>) = card.buttons.iter().partition(|it| it.action.is_extra());
    if !extras.is_empty() {
        let option = |label: &str, action: Action| json!({"text": words(label), "value": action.on(card.request)});
        // A menu needs two options.
        let narrowest =
            (extras.len() == 1).then(|| option("Always", Action::always(Scope::Directory)));
        let options: Vec<_> = narrowest
            .into_iter()
            .chain(extras.iter().map(|it| option(&it.label, it.action)))
            .collect();
        let menu = json!({"type": "overflow", "action_id": "more", "options": options});
        let last = blocks.pop();
        blocks.extend(last.map(|section| with(section, "accessory", Some(menu))));
    }
    let button = |id: &str, label: &str| json!({"type": "button", "action_id": id, "value": card.request, "text": words(&tame(label))});
    let styled = |Button { label, action }: &Button| {
        let style = match action.choice {
            Choice::Once if action.option.is_none() => Some("primary"),
            Choice::Deny => Some("danger"),
            _ => None,
        };
        with(button(&action.to_string(), label), "style", style)
    };
    let is_question = !main.iter().any(|it| it.action == Choice::Once.into());
    blocks.push(
        json!({"type": "actions", "elements": main.into_iter().map(styled).collect::<Vec<_>>()}),
    );
    let with_note = (!is_question).then(|| button(WITH_NOTE, "Deny with a note"));
    blocks.extend(
        typed.map(|section| with(section, "accessory", with_note)).into_iter().chain(footnote),
    );
}

/// Slack's markup has no escapes, so text that must be read exactly is sent as plain text.
fn section(block: &Block) -> Value {
    match block {
        Block::Footnote(text) => {
            json!({"type": "context", "elements": [words(&escape_html(text))]})
        }
        Block::Line(spans) if spans.iter().all(Span::is_plain) => {
            json!({"type": "section", "text": words(&DIALECT.line(spans))})
        }
        _ => markup(&DIALECT.block(block)),
    }
}

/// `verbatim` keeps Slack from turning a bare `@here` into a mention.
fn markup(escaped: &str) -> Value {
    json!({"type": "section", "text": {"type": "mrkdwn", "text": escaped, "verbatim": true}})
}

/// Escapes could take a label past its limit. The option stands exactly above its button.
fn tame(label: &str) -> String {
    label.replace('<', "‹").replace('>', "›")
}

fn words(text: &str) -> Value {
    json!({"type": "plain_text", "text": text, "emoji": false})
}

/// `place` comes back with the note.
pub fn note_form(place: &str) -> Value {
    let input = json!({"type": "plain_text_input", "action_id": "note", "multiline": true, "max_length": limits::NOTE / 4});
    json!({
        "type": "modal",
        "title": words("Deny with a note"),
        "submit": words("Deny"),
        "close": words("Cancel"),
        "private_metadata": place,
        "blocks": [{"type": "input", "block_id": "note", "label": words("The agent reads this"), "element": input}],
    })
}
