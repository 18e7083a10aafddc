//! What Slack sends us.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use super::{DIALECT, NAME, Slack, blocks};
use crate::chat::api::Loose;
use crate::chat::inbound::native_command;
use crate::chat::{Action, Callback, ChatMessage, Click, Ear, Earlier, Rejection, Result, Upload};
use crate::domain::{Address, Choice, Time};

pub fn verify(secret: &str, callback: &Callback, now: Time) -> std::result::Result<(), Rejection> {
    let signature = callback.proof("x-slack-signature")?;
    let timestamp = callback.signed_at("x-slack-request-timestamp", now)?;
    let matches = || {
        let signature = hex::decode(signature.strip_prefix("v0=")?).ok()?;
        let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).ok()?;
        mac.chain_update(format!("v0:{timestamp}:"))
            .chain_update(callback.body)
            .verify_slice(&signature)
            .ok()
    };
    matches().ok_or(Rejection::MISMATCH)
}

impl Slack {
    pub(super) async fn take_event(
        &self,
        envelope: &Value,
        ear: &dyn Ear,
    ) -> Result<Option<Value>> {
        match (envelope.text("/type"), envelope.text("/event/type")) {
            ("url_verification", _) => {
                return Ok(Some(json!({"challenge": envelope.text("/challenge")})));
            }
            (_, "subteam_members_changed" | "subteam_updated") => ear.groups_changed(),
            (_, "message" | "app_mention") => {
                let Some(message) = message(envelope) else {
                    return Ok(None);
                };
                if message.is_direct {
                    self.directs.put(&message.user, message.address.channel.clone());
                    self.latest.put(&message.address.channel, message.id.clone());
                }
                match message.address.thread == message.id {
                    true => self.bare.put(&message.id, ()),
                    false => drop(self.bare.take(&message.address.thread)),
                }
                ear.message(message).await?;
            }
            _ => {}
        }
        Ok(None)
    }

    pub(super) async fn take_interaction(
        &self,
        payload: &Value,
        ear: &dyn Ear,
    ) -> Result<Option<Value>> {
        let click = match payload.text("/type") {
            "block_actions" => click(payload),
            "view_submission" => denial(payload),
            _ => None,
        };
        match click {
            Some(click) if payload.text("/actions/0/action_id") == blocks::WITH_NOTE => {
                let place = json!([click.approval, click.address, click.message]).to_string();
                let body = json!({"trigger_id": payload.text("/trigger_id"), "view": blocks::note_form(&place)});
                if let Err(error) = self.write("views.open", body).await {
                    let words =
                        format!("The form did not open ({error}). Try again, or type your denial");
                    ear.tell(&click.address, &click.user, payload.text("/trigger_id"), &words)
                        .await?;
                }
            }
            Some(click) => drop(ear.click(click).await?),
            None => {}
        }
        Ok(None)
    }

    pub(super) async fn take_command(&self, form: &Value, ear: &dyn Ear) -> Result<Option<Value>> {
        let (at, words) =
            (Address::new(NAME, form.text("/channel_id"), ""), unescape(form.text("/text")));
        let reply =
            native_command(ear, &at, form.text("/user_id"), (form.text("/command"), &words))
                .await?;
        Ok(Some(json!({"response_type": "ephemeral", "text": DIALECT.span(&reply.into())})))
    }
}

fn unescape(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

fn message(envelope: &Value) -> Option<ChatMessage> {
    let (event, bot) = (envelope.at("/event"), envelope.some("/authorizations/0/user_id"));
    let by_person = event.some("/bot_id").is_none()
        && matches!(event.text("/subtype"), "" | "thread_broadcast" | "file_share");
    let user = event.some("/user").filter(|user| by_person && Some(*user) != bot)?;
    // Not the event's id: one message can arrive as both `message` and `app_mention`.
    let (id, text, is_direct) =
        (event.some("/ts")?, event.text("/text"), event.text("/channel_type") == "im");
    let thread = event.some("/thread_ts").unwrap_or(if is_direct { "" } else { id });
    let mut message = ChatMessage {
        is_direct,
        names_us: event.text("/type") == "app_mention",
        answers_us: bot.is_some() && event.some("/parent_user_id") == bot,
        uploads: event.list("/files").iter().map(upload).collect(),
        ..ChatMessage::new(Address::new(NAME, event.some("/channel")?, thread), user, id, text)
    };
    // An event that does not say who we are is taken to open with our name.
    if let Some(bot) =
        bot.or_else(|| Some(text.trim_start().strip_prefix("<@")?.split_once('>')?.0))
    {
        message.heed(&format!("<@{bot}>"));
    }
    Some(ChatMessage { text: unescape(&message.text), ..message })
}

fn upload(file: &Value) -> Upload {
    let source = file.some("/url_private_download").unwrap_or(file.text("/url_private"));
    Upload {
        name: file.text("/name").to_owned(),
        size: file.number("/size"),
        source: source.to_owned(),
    }
}

pub fn earlier(message: &Value) -> Earlier {
    let author = ["/bot_profile/name", "/username", "/user", "/bot_id"]
        .iter()
        .find_map(|it| message.some(it));
    let mut texts = vec![message.text("/text")];
    let attachments = message.list("/attachments");
    for part in message
        .list("/blocks")
        .iter()
        .chain(attachments)
        .chain(attachments.iter().flat_map(|it| it.list("/blocks")))
    {
        let fields = [part].into_iter().chain(part.list("/fields"));
        texts.extend(fields.flat_map(|it| {
            ["/pretext", "/title", "/text", "/text/text", "/value"].map(|path| it.text(path))
        }));
    }
    texts.retain(|text| !text.is_empty());
    texts.dedup();
    let told = Earlier::new(author.unwrap_or_default(), texts);
    Earlier { text: unescape(&told.text), ..told }
}

fn click(payload: &Value) -> Option<Click> {
    let (button, message) = (payload.at("/actions/0"), payload.some("/message/ts")?);
    // A button names its action by its id, and a menu's option in its value.
    let (request, action) = match (button.some("/selected_option/value"), button.text("/action_id"))
    {
        (Some(value), _) => Action::from_payload(value).map(|(id, action)| (Some(id), action))?,
        (None, blocks::WITH_NOTE) => (button.text("/value").parse().ok(), Choice::Deny.into()),
        (None, id) => (button.text("/value").trim().parse().ok(), id.parse().ok()?),
    };
    let thread = payload.some("/message/thread_ts").filter(|root| *root != message);
    let address = Address::new(NAME, payload.some("/channel/id")?, thread.unwrap_or_default());
    let click = Click::new(address, payload.some("/user/id")?, (uuid::Uuid::nil().into(), action));
    Some(Click { approval: request, message: Some(message.to_owned()), ..click })
}

fn denial(payload: &Value) -> Option<Click> {
    let (request, address, message) =
        serde_json::from_str(payload.text("/view/private_metadata")).ok()?;
    let note = payload.text("/view/state/values/note/note/value").trim();
    let click = Click::new(address, payload.some("/user/id")?, (request, Choice::Deny.into()));
    Some(Click { message, note: (!note.is_empty()).then(|| note.to_owned()), ..click })
}
