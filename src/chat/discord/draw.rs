//! Our messages as Discord's. Lengths are counted in code points.

use serde_json::{Value, json};

use crate::chat::dialect::{bare_id, named};
use crate::chat::message::{Button, Card};
use crate::chat::{Block, Content, Dialect};
use crate::domain::Choice;

pub const EPHEMERAL: u64 = 1 << 6;
const SUPPRESS_EMBEDS: u64 = 1 << 2;
const BUTTONS_IN_A_ROW: usize = 5;

pub const DIALECT: Dialect = Dialect {
    person: |name, user| named(name, format!("<@{}>", bare_id(user))),
    text_room: 2000,
    // An embed's description.
    card_room: 4096,
    ..Dialect::MARKDOWN
};

/// Only `notified` can be pinged, whatever the text holds.
pub fn message(content: &Content, notified: &[String]) -> Value {
    let mentions = json!({"parse": [], "users": notified.iter().take(100).collect::<Vec<_>>()});
    let Content::Card(card) = content else {
        let text = DIALECT.render(&content.blocks());
        return json!({"content": text, "flags": SUPPRESS_EMBEDS, "allowed_mentions": mentions, "components": []});
    };
    // A mention in an embed notifies nobody.
    let text = [DIALECT.line(&card.heading), DIALECT.line(&card.waiting)].join("\n");
    let mut body = card.body.clone();
    body.retain(|block| block.spans() != card.waiting || card.waiting.is_empty());
    let footer = match body.pop() {
        Some(Block::Footnote(text)) => text,
        _ => String::new(),
    };
    let embed = json!({"description": DIALECT.render(&body), "color": card.colour(), "footer": {"text": footer}});
    json!({"content": text.trim_end(), "embeds": [embed], "allowed_mentions": mentions, "components": rows(card)})
}

fn rows(card: &Card) -> Vec<Value> {
    let button = |Button { label, action }: &Button| {
        let style = match action.choice {
            _ if action.is_extra() || action.option.is_some() => 2,
            Choice::Once => 3,
            Choice::Deny => 4,
            Choice::Session | Choice::Always => 2,
        };
        json!({"type": 2, "style": style, "label": label, "custom_id": action.on(card.request)})
    };
    let row = |row: &[Button]| json!({"type": 1, "components": row.iter().map(button).collect::<Vec<_>>()});
    card.rows(BUTTONS_IN_A_ROW).map(row).collect()
}
