//! What Discord sends us.

use std::collections::BTreeSet;

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use serde_json::{Value, json};

use super::draw::EPHEMERAL;
use super::{DIALECT, Discord, NAME};
use crate::chat::api::{Loose, segment, with};
use crate::chat::{Action, Callback, ChatMessage, Click, Ear, Earlier, Rejection, Result, Upload};
use crate::domain::{Address, Time};

const PING: u64 = 1;
const COMPONENT: u64 = 3;
const THREAD_KINDS: [u64; 3] = [10, 11, 12];
/// An ordinary message and a reply.
const SPOKEN_KINDS: [u64; 2] = [0, 19];
const GAP_PAGES: usize = 10;
const THREAD_STARTER: u64 = 21;

pub fn verify(
    key: &[u8; 32],
    callback: &Callback,
    now: Time,
) -> std::result::Result<(), Rejection> {
    let signature = hex::decode(callback.proof("x-signature-ed25519")?).unwrap_or_default();
    let signed =
        [callback.signed_at("x-signature-timestamp", now)?.as_bytes(), callback.body].concat();
    UnparsedPublicKey::new(&ED25519, key)
        .verify(&signed, &signature)
        .map_err(|_| Rejection::MISMATCH)
}

fn place(id: &str, channel: &Value) -> Address {
    match THREAD_KINDS.contains(&channel.number("/type")) {
        true => Address::new(NAME, channel.text("/parent_id"), id),
        false => Address::new(NAME, id, ""),
    }
}

impl Discord {
    async fn place_of(&self, id: &str) -> Result<Address> {
        let ask = async {
            Ok(place(id, &self.get("channel", &format!("channels/{}", segment(id))).await?))
        };
        self.places.or_fetch(id, ask).await
    }

    /// Returns the response.
    pub(super) async fn take_interaction(
        &self,
        interaction: &Value,
        ear: &dyn Ear,
    ) -> Result<Value> {
        let user = interaction.some("/member/user/id").or(interaction.some("/user/id"));
        let answer = Action::from_payload(interaction.text("/data/custom_id"));
        let reply = match (interaction.number("/type"), user.zip(answer)) {
            (PING, _) => return Ok(json!({"type": 1})),
            (COMPONENT, Some((user, answer))) => {
                let address = place(interaction.text("/channel_id"), interaction.at("/channel"));
                let click = Click {
                    id: interaction.some("/id").map(str::to_owned),
                    message: interaction.some("/message/id").map(str::to_owned),
                    is_answered_inline: true,
                    ..Click::new(address, user, answer)
                };
                ear.click(click).await?
            }
            _ => "That is no button of Layby's.".to_owned(),
        };
        let data = json!({"content": DIALECT.span(&reply.into()), "flags": EPHEMERAL, "allowed_mentions": {"parse": []}});
        Ok(json!({"type": 4, "data": data}))
    }

    /// Returns our own role in it.
    pub(super) fn take_guild(&self, guild: &Value, me: &str) -> Option<String> {
        for channel in guild.list("/channels").iter().chain(guild.list("/threads")) {
            self.places.put(channel.text("/id"), place(channel.text("/id"), channel));
        }
        let own = guild.list("/roles").iter().find(|role| role.text("/tags/bot_id") == me);
        own.map(|role| role.text("/id").to_owned())
    }

    /// A server's messages after this one, in the listed channels and their open threads, oldest first.
    pub(super) async fn missed(
        &self,
        guild: &Value,
        after: u64,
        ear: &dyn Ear,
    ) -> Result<Vec<Value>> {
        let (listed, mut missed) = (ear.channels(), Vec::new());
        for channel in guild.list("/channels").iter().chain(guild.list("/threads")) {
            let (id, mut read) = (channel.text("/id"), after);
            let last = snowflake(channel, "/last_message_id");
            let pages = if listed.contains(&place(id, channel).channel) { GAP_PAGES } else { 0 };
            for _ in 0..pages {
                if read >= last {
                    break;
                }
                let path = format!("channels/{}/messages?limit=100&after={read}", segment(id));
                let page = self
                    .api
                    .optional(&path, self.get("messages", &path).await)?
                    .unwrap_or_default();
                read = page.list("").iter().map(|it| snowflake(it, "/id")).max().unwrap_or(last);
                missed.extend(
                    page.list("").iter().map(|it| with(it.clone(), "guild_id", guild.some("/id"))),
                );
            }
        }
        missed.sort_by_key(|message| snowflake(message, "/id"));
        Ok(missed)
    }

    pub(super) async fn take_message(
        &self,
        posted: &Value,
        me: &str,
        roles: &BTreeSet<String>,
        ear: &dyn Ear,
    ) -> Result<()> {
        let (user, id, channel) =
            (posted.text("/author/id"), posted.text("/id"), posted.text("/channel_id"));
        let by_bot =
            posted.flag("/author/bot") || posted.some("/webhook_id").is_some() || user == me;
        if by_bot || !SPOKEN_KINDS.contains(&posted.number("/type")) {
            return Ok(());
        }
        let guild = posted.some("/guild_id");
        let address = match guild {
            None => {
                self.directs.put(user, channel.to_owned());
                Address::new(NAME, channel, "")
            }
            Some(_) => match self.api.optional(channel, self.place_of(channel).await)? {
                Some(place) if place.root().is_none() => Address::new(NAME, channel, id),
                Some(thread) => thread,
                None => return Ok(()),
            },
        };
        let quoted = Some(posted.at("/referenced_message")).filter(|it| it.is_object());
        let mut message = ChatMessage {
            is_direct: guild.is_none(),
            answers_us: quoted.is_some_and(|it| it.text("/author/id") == me),
            quoted: quoted.map(earlier),
            uploads: posted.list("/attachments").iter().map(upload).collect(),
            ..ChatMessage::new(address, user, id, posted.text("/content"))
        };
        let roles = roles.iter().map(|role| format!("&{role}"));
        for name in [me.to_owned(), format!("!{me}")].into_iter().chain(roles) {
            message.heed(&format!("<@{name}>"));
        }
        ear.message(message).await
    }
}

/// An id, which also tells the time.
pub fn snowflake(value: &Value, path: &str) -> u64 {
    value.text(path).parse().unwrap_or_default()
}

fn upload(file: &Value) -> Upload {
    let [name, source] = ["/filename", "/url"].map(|path| file.text(path).to_owned());
    Upload { name, size: file.number("/size"), source }
}

pub fn earlier(message: &Value) -> Earlier {
    let is_starter = message.number("/type") == THREAD_STARTER;
    let message = if is_starter { message.at("/referenced_message") } else { message };
    let parts =
        message.list("/embeds").iter().flat_map(|it| [it].into_iter().chain(it.list("/fields")));
    let texts = parts
        .flat_map(|it| ["/title", "/description", "/name", "/value"].map(|path| it.text(path)));
    Earlier::new(
        message.text("/author/username"),
        [message.text("/content")].into_iter().chain(texts),
    )
}
