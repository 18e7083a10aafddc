//! Our messages as Matrix events. Lengths are bytes of JSON, and an event holds 65,536.

use serde_json::{Value, json};

use crate::chat::api::{Loose, segment, with};
use crate::chat::dialect::{escape_html, without_mentions};
use crate::chat::message::Button;
use crate::chat::{Action, Block, Content, Dialect};
use crate::domain::{ApprovalId, Choice, Scope, text, to_json};

/// Fields of our own in an event: the post's key, and a prompt's request and choices.
pub const KEY: &str = "layby.key";
pub const REQUEST: &str = "layby.request";
pub const OFFERED: &str = "layby.offered";
/// Clients that know no edits show this much of one.
const EDIT_FALLBACK: usize = 200;

pub const DIALECT: Dialect = Dialect {
    escape: |text| escape_html(&without_mentions(text)),
    marks: [["<b>", "</b>"], ["<i>", "</i>"], ["<del>", "</del>"]],
    person: |name, user| {
        format!(
            "<a href=\"https://matrix.to/#/{}\">{}</a>",
            segment(user),
            name.unwrap_or(&escape_html(user))
        )
    },
    line_break: "<br>",
    size: |html| to_json(&html).len() - 2,
    // An event has its text twice: plain, and as HTML.
    text_room: 30_000,
    card_room: 26_000,
    ..Dialect::HTML
};

/// The reaction that stands for a button.
pub fn key(action: Action) -> String {
    match (action.option, action.choice, action.scope) {
        (Some(9), ..) => "🔟",
        (Some(index), ..) => return format!("{}\u{fe0f}\u{20e3}", index + 1),
        (_, Choice::Deny, _) if action.whole_park => "⛔",
        _ if action.whole_park => "⏩",
        (_, Choice::Once, _) => "👍",
        (_, Choice::Deny, _) => "👎",
        (_, Choice::Session, _) => "🕒",
        (_, _, Some(Scope::Repository)) => "📁",
        (_, _, Some(Scope::Anywhere)) => "🌐",
        (_, Choice::Always, _) => "📌",
    }
    .to_owned()
}

/// Which of a prompt's choices a reaction is. Clients differ in selectors, and add skin tones.
pub fn chosen(prompt: &Value, reaction: &str) -> Option<(ApprovalId, Action)> {
    let bare =
        |key: &str| key.replace(|it| matches!(it, '\u{fe0f}' | '\u{1f3fb}'..='\u{1f3ff}'), "");
    let mut offered =
        prompt.get(OFFERED)?.list("").iter().filter_map(|it| it.as_str()?.parse().ok());
    let action = offered.find(|it| bare(&key(*it)) == bare(reaction))?;
    Some((prompt.get(REQUEST)?.as_str()?.parse().ok()?, action))
}

/// A notice, which no well-behaved bot answers, unless it must notify someone: no notice does.
pub fn message(content: &Content, notified: &[String]) -> Value {
    let (mut blocks, mut request, mut offered) = (content.blocks(), None, None);
    if let Content::Card(card) = content {
        let entry = |it: &Button| format!("{} {}", key(it.action), it.label);
        let legend = card.buttons.iter().map(entry).reduce(|all, entry| all + " · " + &entry);
        // Above the line on typing an answer, and the footnote.
        let at = blocks.len().saturating_sub(2);
        blocks.splice(at..at, legend.map(|legend| Block::plain(format!("React with {legend}"))));
        request = Some(card.request.to_string());
        offered = Some(Vec::from_iter(card.buttons.iter().map(|it| it.action.to_string())));
    }
    let html = DIALECT.render(&blocks).replace("</pre><br>", "</pre>");
    // No model's text becomes a quotation, so none looks like a prompt.
    let html = if request.is_some() { format!("<blockquote>{html}</blockquote>") } else { html };
    let drawn = json!({
        "msgtype": if request.is_none() && notified.is_empty() { "m.notice" } else { "m.text" },
        "body": Dialect::PLAIN.render(&blocks),
        "format": "org.matrix.custom.html",
        "formatted_body": html,
        "m.mentions": with(json!({}), "user_ids", (!notified.is_empty()).then_some(notified)),
    });
    with(with(drawn, REQUEST, request), OFFERED, offered)
}

pub fn edit(original: &str, content: &Content) -> Value {
    let fallback = text::excerpt(&Dialect::PLAIN.render(&content.blocks()), EDIT_FALLBACK);
    json!({
        "msgtype": "m.notice",
        "body": format!("* {fallback}"),
        "m.mentions": {},
        "m.new_content": message(content, &[]),
        "m.relates_to": {"rel_type": "m.replace", "event_id": original},
    })
}
