//! What Slack sends us.

use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use serde_json::json;
use sha2::Sha256;

use super::{NAME, prompt};
use crate::chat::{Callback, ChatMessage, Click, Incoming, Rejection};
use crate::domain::{Address, Choice, Time};

const REPLAY_WINDOW_SECONDS: u64 = 300;

pub fn verify(secret: &str, callback: &Callback, now: Time) -> Result<(), Rejection> {
    let header =
        |name| (callback.header)(name).ok_or(Rejection::NotAuthentic("the request is not signed"));
    let (timestamp, signature) =
        (header("x-slack-request-timestamp")?, header("x-slack-signature")?);
    if !timestamp
        .parse::<i64>()
        .is_ok_and(|sent| sent.abs_diff(now.timestamp()) <= REPLAY_WINDOW_SECONDS)
    {
        return Err(Rejection::NotAuthentic(
            "the request's timestamp is more than five minutes off",
        ));
    }
    let matches = || {
        let signature = hex::decode(signature.strip_prefix("v0=")?).ok()?;
        let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).ok()?;
        mac.chain_update(format!("v0:{timestamp}:"))
            .chain_update(callback.body)
            .verify_slice(&signature)
            .ok()
    };
    matches().ok_or(Rejection::NotAuthentic("the signature does not match"))
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Envelope {
    UrlVerification {
        challenge: String,
    },
    EventCallback {
        event: Event,
        #[serde(default)]
        authorizations: Vec<Authorization>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Authorization {
    user_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    Message(Posted),
    AppMention(Posted),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Posted {
    channel: String,
    channel_type: Option<String>,
    user: Option<String>,
    bot_id: Option<String>,
    subtype: Option<String>,
    text: Option<String>,
    ts: String,
    thread_ts: Option<String>,
}

pub fn event(body: &[u8]) -> Result<Incoming, Rejection> {
    let (event, authorizations) = match serde_json::from_slice(body).map_err(malformed)? {
        Envelope::UrlVerification { challenge } => {
            return Ok(Incoming::Handshake(json!({"challenge": challenge})));
        }
        Envelope::EventCallback { event, authorizations } => (event, authorizations),
        Envelope::Other => return Ok(Incoming::Ignored),
    };
    let bot = authorizations.into_iter().find_map(|authorization| authorization.user_id);
    let message = match event {
        Event::Message(posted) => message(posted, bot, false),
        Event::AppMention(posted) => message(posted, bot, true),
        Event::Other => None,
    };
    Ok(message.map_or(Incoming::Ignored, Incoming::Message))
}

fn message(posted: Posted, bot: Option<String>, is_mention: bool) -> Option<ChatMessage> {
    let by_person = posted.bot_id.is_none()
        && matches!(posted.subtype.as_deref(), None | Some("thread_broadcast" | "file_share"));
    let user = posted.user.filter(|user| by_person && Some(user) != bot.as_ref())?;
    let text = posted.text?;
    // An event that does not say who we are is taken to open with our name.
    let bot =
        bot.or_else(|| Some(text.trim_start().strip_prefix("<@")?.split_once('>')?.0.to_owned()));
    let our_name = bot.map(|bot| format!("<@{bot}>"));
    let names_us = our_name.as_ref().is_some_and(|name| text.contains(name));
    let words = our_name.and_then(|name| text.trim_start().strip_prefix(&name)).map(str::trim);
    let words = words.filter(|words| !words.is_empty()).unwrap_or(text.trim());
    (!words.is_empty()).then(|| ChatMessage {
        address: address(posted.channel, posted.thread_ts.unwrap_or_else(|| posted.ts.clone())),
        user,
        // Not the event's id: one message can arrive as both `message` and `app_mention`.
        id: posted.ts,
        text: words.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"),
        addressed_to_us: is_mention || names_us || posted.channel_type.as_deref() == Some("im"),
    })
}

#[derive(Deserialize)]
struct Form {
    payload: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Interaction {
    BlockActions(Box<BlockActions>),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct BlockActions {
    user: Identified,
    channel: Option<Identified>,
    message: Option<Clicked>,
    actions: Vec<Action>,
}

#[derive(Deserialize)]
struct Identified {
    id: String,
}

#[derive(Deserialize)]
struct Clicked {
    ts: String,
    thread_ts: Option<String>,
}

#[derive(Deserialize)]
struct Action {
    action_id: String,
    value: Option<String>,
    selected_option: Option<Selected>,
}

#[derive(Deserialize)]
struct Selected {
    value: String,
}

pub fn action(body: &[u8]) -> Result<Incoming, Rejection> {
    let form: Form = serde_urlencoded::from_bytes(body).map_err(malformed)?;
    let click = match serde_json::from_str(&form.payload).map_err(malformed)? {
        Interaction::BlockActions(actions) => click(*actions),
        Interaction::Other => None,
    };
    Ok(click.map_or(Incoming::Ignored, Incoming::Click))
}

fn click(BlockActions { user, channel, message, actions }: BlockActions) -> Option<Click> {
    let (action, message) = (actions.into_iter().next()?, message?);
    let option = action.action_id.strip_prefix(prompt::OPTION).and_then(|index| index.parse().ok());
    // A button names its choice by its id, and a menu's option in its value.
    let words = match action.selected_option {
        Some(option) => option.value,
        None => format!(
            "{} {}",
            action.value.unwrap_or_default().trim().replace(' ', "?"),
            option.map_or(action.action_id.as_str(), |_: usize| Choice::Once.as_str())
        ),
    };
    let mut words = words.split(' ');
    Some(Click {
        address: address(
            channel?.id,
            message.thread_ts.filter(|root| *root != message.ts).unwrap_or_default(),
        ),
        user: user.id,
        approval: words.next()?.parse().ok(),
        choice: words.next()?.parse().ok()?,
        scope: words.next().map(str::parse).transpose().ok()?,
        option,
        whole_park: action.action_id == prompt::WHOLE_PARK,
        message: message.ts,
    })
}

fn address(channel: String, thread: String) -> Address {
    Address { platform: NAME.to_owned(), channel, thread }
}

fn malformed(error: impl ToString) -> Rejection {
    Rejection::Malformed(error.to_string())
}
