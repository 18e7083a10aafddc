//! The `[chat.<platform>]` tables.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess};

use super::{People, Secrets, base_url};
use crate::domain::{Address, Audience, Digest, Person};

const PLATFORMS: [&str; 5] = ["slack", "discord", "mattermost", "telegram", "matrix"];
const MATTERMOST_ID: usize = 26;

/// Declares a platform's table: the keys that all have, and its own.
macro_rules! table {
    ($name:ident { $($(#[$note:meta])* $key:ident: $kind:ty),* }) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct $name {
            bot_token: String,
            api_base: Option<String>,
            #[serde(default)]
            channels: BTreeMap<String, Channel>,
            #[serde(default)]
            direct: BTreeMap<String, Audience>,
            $($(#[$note])* $key: $kind),*
        }

        impl $name {
            fn shared(&self) -> Shared<'_> {
                let Self { bot_token, api_base, channels, direct, .. } = self;
                Shared { bot_token, api_base: api_base.as_deref(), channels, direct }
            }
        }
    };
}

table!(SlackTable {
    signing_secret: Option<String>,
    app_token: Option<String>,
    #[serde(default)]
    roles: BTreeMap<String, String>
});
table!(DiscordTable { public_key: Option<String> });
table!(MattermostTable {
    callback_url: Option<String>,
    #[serde(default)]
    command_tokens: Vec<String>
});
table!(TelegramTable { webhook_secret: Option<String>, webhook_url: Option<String> });
table!(MatrixTable {});

struct Shared<'a> {
    bot_token: &'a String,
    api_base: Option<&'a str>,
    channels: &'a BTreeMap<String, Channel>,
    direct: &'a BTreeMap<String, Audience>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChatSection {
    slack: Option<SlackTable>,
    discord: Option<DiscordTable>,
    mattermost: Option<MattermostTable>,
    telegram: Option<TelegramTable>,
    matrix: Option<MatrixTable>,
}

/// One platform's table, checked.
pub struct ChatConfig {
    pub name: &'static str,
    pub account: Account,
    channels: BTreeMap<String, Channel>,
    /// By the sender's name, role or user id.
    direct: BTreeMap<String, Audience>,
}

/// All that an adapter knows of the config.
pub struct Account {
    pub api_base: String,
    pub bot_token: SecretString,
    pub connection: Connection,
    /// Of the three above. While it stays the same, an edit of the config keeps the connection.
    pub digest: Digest,
}

pub enum Connection {
    Slack(SlackConnection),
    Discord(DiscordConnection),
    Mattermost(MattermostConnection),
    Telegram(TelegramConnection),
    Matrix,
}

pub struct SlackConnection {
    pub signing_secret: Option<SecretString>,
    pub app_token: Option<SecretString>,
}

pub struct DiscordConnection {
    pub public_key: Option<[u8; 32]>,
}

#[derive(Clone)]
pub struct MattermostConnection {
    pub callback_url: Option<String>,
    pub command_tokens: Vec<SecretString>,
}

#[derive(Clone)]
pub struct TelegramConnection {
    pub webhook_secret: Option<SecretString>,
    pub webhook_url: Option<String>,
}

/// Reads one table's values, and remembers them for its digest.
struct Reader<'a> {
    name: &'static str,
    secrets: &'a mut Secrets,
    read: Vec<(String, String)>,
}

impl Reader<'_> {
    fn key(&self, key: &str) -> String {
        format!("chat.{}.{key}", self.name)
    }

    fn secret(&mut self, key: &str, written: &str) -> Result<SecretString, String> {
        let secret = self.secrets.resolve(&self.key(key), written)?;
        self.read.push((key.to_owned(), secret.expose_secret().to_owned()));
        Ok(secret)
    }

    fn any_secret(
        &mut self,
        key: &str,
        written: &Option<String>,
    ) -> Result<Option<SecretString>, String> {
        written.as_ref().map(|it| self.secret(key, it)).transpose()
    }

    /// It may be the service's own address, or have `route` already.
    fn url(
        &mut self,
        key: &str,
        written: Option<&str>,
        route: &str,
    ) -> Result<Option<String>, String> {
        let url = written.map(|it| base_url(&self.key(key), it)).transpose()?;
        let url = url.map(|url| format!("{}{route}", url.strip_suffix(route).unwrap_or(&url)));
        self.read.extend(url.clone().map(|url| (key.to_owned(), url)));
        Ok(url)
    }
}

impl ChatSection {
    fn tables(&self) -> impl Iterator<Item = (&'static str, Option<&'static str>, Shared<'_>)> {
        let all = [
            ("slack", Some("https://slack.com/api"), self.slack.as_ref().map(SlackTable::shared)),
            (
                "discord",
                Some("https://discord.com/api/v10"),
                self.discord.as_ref().map(DiscordTable::shared),
            ),
            ("mattermost", None, self.mattermost.as_ref().map(MattermostTable::shared)),
            (
                "telegram",
                Some("https://api.telegram.org"),
                self.telegram.as_ref().map(TelegramTable::shared),
            ),
            ("matrix", None, self.matrix.as_ref().map(MatrixTable::shared)),
        ];
        all.into_iter().filter_map(|(name, usual_base, table)| Some((name, usual_base, table?)))
    }

    pub fn platforms(&self) -> Vec<String> {
        self.tables().map(|(name, ..)| name.to_owned()).collect()
    }

    /// Each role whose members are a platform's group, written `<platform>:<group id>`.
    pub fn groups(&self) -> BTreeMap<String, String> {
        let roles = self.slack.iter().flat_map(|slack| &slack.roles);
        roles.map(|(role, group)| (role.clone(), format!("slack:{}", group.trim()))).collect()
    }

    /// Every setting that may name a secret's file.
    pub fn written_secrets(&self) -> impl Iterator<Item = &String> {
        let slack = self.slack.iter().flat_map(|it| it.signing_secret.iter().chain(&it.app_token));
        let mattermost = self.mattermost.iter().flat_map(|it| &it.command_tokens);
        let telegram = self.telegram.iter().flat_map(|it| &it.webhook_secret);
        self.tables().map(|(.., it)| it.bot_token).chain(slack).chain(mattermost).chain(telegram)
    }

    pub fn resolve(
        &self,
        people: &People,
        secrets: &mut Secrets,
    ) -> Result<Vec<ChatConfig>, String> {
        let resolve = |(name, usual_base, table): (_, Option<&str>, Shared)| {
            let mut reader = Reader { name, secrets, read: Vec::new() };
            let api_base = reader.url("api_base", table.api_base.or(usual_base), "")?;
            let api_base = api_base
                .ok_or_else(|| format!("chat.{name} needs `api_base`, your server's URL"))?;
            let bot_token = reader.secret("bot_token", table.bot_token)?;
            let connection = self.connection(&mut reader)?;
            let account =
                Account { api_base, bot_token, connection, digest: Digest::of(&reader.read) };
            let config = ChatConfig {
                name,
                account,
                channels: table.channels.clone(),
                direct: table.direct.clone(),
            };
            config.check(people).map(|()| config)
        };
        self.tables().map(resolve).collect()
    }

    fn connection(&self, reader: &mut Reader) -> Result<Connection, String> {
        Ok(match (reader.name, self) {
            ("slack", Self { slack: Some(table), .. }) => {
                if table.signing_secret.is_none() && table.app_token.is_none() {
                    return Err("chat.slack needs `app_token` for Socket Mode, or `signing_secret` for the Events API".into());
                }
                Connection::Slack(SlackConnection {
                    signing_secret: reader.any_secret("signing_secret", &table.signing_secret)?,
                    app_token: reader.any_secret("app_token", &table.app_token)?,
                })
            }
            ("discord", Self { discord: Some(table), .. }) => {
                let read = |key: SecretString| hex::FromHex::from_hex(key.expose_secret());
                let public_key =
                    reader.any_secret("public_key", &table.public_key)?.map(read).transpose();
                let problem = "chat.discord.public_key must be the application's 64 hex digits";
                Connection::Discord(DiscordConnection {
                    public_key: public_key.map_err(|_| problem)?,
                })
            }
            ("mattermost", Self { mattermost: Some(table), .. }) => {
                let callback_url = reader.url(
                    "callback_url",
                    table.callback_url.as_deref(),
                    "/chat/mattermost/actions",
                )?;
                let tokens =
                    table.command_tokens.iter().map(|it| reader.secret("command_tokens", it));
                Connection::Mattermost(MattermostConnection {
                    callback_url,
                    command_tokens: tokens.collect::<Result<_, _>>()?,
                })
            }
            ("telegram", Self { telegram: Some(table), .. }) => {
                let webhook_secret = reader.any_secret("webhook_secret", &table.webhook_secret)?;
                let webhook_url =
                    reader.url("webhook_url", table.webhook_url.as_deref(), "/chat/telegram")?;
                if webhook_url.is_some() && webhook_secret.is_none() {
                    return Err("chat.telegram.webhook_url needs `webhook_secret`, or anyone could post to it".into());
                }
                Connection::Telegram(TelegramConnection { webhook_secret, webhook_url })
            }
            _ => Connection::Matrix,
        })
    }
}

impl ChatConfig {
    fn check(&self, people: &People) -> Result<(), String> {
        let (roster, name) = (people.roster(), self.name);
        let is_known = |it: &&String| it.contains(':') || roster.named(it).next().is_some();
        for (id, channel) in &self.channels {
            if let Some(person) = channel.people.iter().flatten().find(|it| !is_known(it)) {
                return Err(format!("channel {id} names `{person}`, who is not under [people]"));
            } else if name == "matrix" && !id.starts_with('!') {
                return Err(format!(
                    "chat.matrix.channels: `{id}` is no room id. One begins with `!`, and is in the room's advanced settings"
                ));
            }
        }
        Ok(())
    }

    /// Names and ids that load, and stand for nobody here.
    pub fn slips(&self, people: &People) -> Vec<String> {
        let (roster, name) = (people.roster(), self.name);
        let is_id = |id: &str| match name {
            "slack" => {
                id.starts_with(['U', 'W', 'u', 'w']) && id.contains(|it: char| it.is_ascii_digit())
            }
            "mattermost" => id.len() == MATTERMOST_ID,
            "matrix" => id.starts_with('@') && id.contains(':'),
            _ => id.parse::<u64>().is_ok(),
        };
        let is_wrong = |account: &&String| match account.split_once(':') {
            Some((platform, id)) if platform == name => !is_id(id),
            other => other.is_none_or(|(platform, _)| !PLATFORMS.contains(&platform)),
        };
        let accounts = roster.all().flat_map(|person| &person.accounts).filter(is_wrong);
        let is_known = |it: &&String| {
            is_id(it.strip_prefix(&format!("{name}:")).unwrap_or(it))
                || roster.is_group(it)
                || roster.named(it).next().is_some()
        };
        let senders = self.direct.keys().filter(|it| !is_known(it));
        let accounts =
            accounts.map(|it| format!("`{it}` under [people] is not <platform>:<user id>"));
        accounts
            .chain(senders.map(|it| format!("`{it}` under `direct` is no person, role or user id")))
            .collect()
    }

    pub fn channel_ids(&self) -> Vec<&str> {
        self.channels.keys().map(String::as_str).collect()
    }

    pub fn hears_nobody(&self) -> bool {
        self.channels.is_empty() && self.direct.is_empty()
    }

    pub fn channel(&self, id: &str) -> Option<&Channel> {
        self.channels.iter().find(|(key, _)| key.eq_ignore_ascii_case(id)).map(|(_, it)| it)
    }

    /// Where a person's message is answered and with which audience, if they may talk there.
    /// A direct message in no listed channel goes by its sender.
    pub fn admit(
        &self,
        at: &Address,
        person: &Person,
        sender: Option<&str>,
    ) -> Option<(Address, Audience)> {
        let address = match sender.filter(|_| self.channel(&at.channel).is_none()) {
            Some(user) => Address { thread: at.thread.clone(), ..Address::direct(self.name, user) },
            None => at.clone(),
        };
        self.audience(&address, person).map(|audience| (address, audience))
    }

    pub fn audience(&self, at: &Address, person: &Person) -> Option<Audience> {
        if person.is_auditor() {
            return None;
        }
        let Some(user) = at.direct_user() else {
            let channel = self.channel(&at.channel)?;
            let is_named = |names: &Vec<String>| names.iter().any(|name| person.goes_by(name));
            return channel.people.as_ref().is_none_or(is_named).then_some(channel.audience);
        };
        let is_theirs = person.goes_by(&format!("{}:{user}", self.name));
        let own = |is_role: bool| {
            let names = |name: &String| person.goes_by(name) || name.eq_ignore_ascii_case(user);
            let kind = self
                .direct
                .iter()
                .filter(|(name, _)| name.to_lowercase().starts_with("role:") == is_role);
            kind.filter(|(name, _)| is_theirs && names(name)).map(|(_, audience)| *audience).max()
        };
        // A name goes before a role, and among equals the least trusted holds.
        own(false).or_else(|| own(true))
    }
}

/// Written as an audience alone, or as a table that also names who may talk.
#[derive(Debug, Clone, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Channel {
    pub audience: Audience,
    pub people: Option<Vec<String>>,
}

// By hand, because an untagged enum would hide what is wrong with either form.
impl<'de> Deserialize<'de> for Channel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct EitherForm;

        impl<'de> de::Visitor<'de> for EitherForm {
            type Value = Channel;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("an audience, or { audience = ..., people = [...] }")
            }

            fn visit_str<E: de::Error>(self, audience: &str) -> Result<Channel, E> {
                Ok(Channel { audience: audience.parse().map_err(E::custom)?, people: None })
            }

            fn visit_map<Map: MapAccess<'de>>(self, map: Map) -> Result<Channel, Map::Error> {
                Channel::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(EitherForm)
    }
}
