//! `[chat]` as it is written. Which tables and keys it has follows from [`PLATFORMS`].

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::{Map, Value, json};

use super::ChatConfig;
use crate::chat::{Account, Key, KeyForm, PLATFORMS, PlatformKind};
use crate::config::{People, Secrets, base_url};
use crate::domain::{Audience, described_as};

#[derive(Default)]
pub struct ChatSection(Vec<Table>);

struct Table {
    kind: &'static PlatformKind,
    bot_token: String,
    api_base: Option<String>,
    channels: BTreeMap<String, Channel>,
    direct: BTreeMap<String, Audience>,
    roles: BTreeMap<String, String>,
    own: Vec<(&'static Key, Vec<String>)>,
}

impl ChatSection {
    pub fn platforms(&self) -> Vec<String> {
        self.0.iter().map(|table| table.kind.name.to_owned()).collect()
    }

    /// Each role whose members are a platform's group, written `<platform>:<group id>`.
    pub fn groups(&self) -> BTreeMap<String, String> {
        let all = self.0.iter().flat_map(|it| it.roles.iter().map(|role| (it.kind.name, role)));
        all.map(|(name, (role, group))| (role.clone(), format!("{name}:{}", group.trim())))
            .collect()
    }

    /// Every setting that may name a secret's file.
    pub fn written_secrets(&self) -> impl Iterator<Item = &String> {
        let own = self.0.iter().flat_map(|table| &table.own).flat_map(|(_, values)| values);
        self.0.iter().map(|table| &table.bot_token).chain(own)
    }

    pub fn resolve(
        self,
        people: &People,
        secrets: &mut Secrets,
    ) -> Result<Vec<ChatConfig>, String> {
        let resolve = |table: Table| {
            let account = table.account(secrets)?;
            let Table { kind, channels, direct, .. } = table;
            let config = ChatConfig { kind, account, channels, direct };
            config.check(people).map(|()| config)
        };
        self.0.into_iter().map(resolve).collect()
    }
}

impl Table {
    fn account(&self, secrets: &mut Secrets) -> Result<Account, String> {
        let name = self.kind.name;
        let path = |key: &str| format!("chat.{name}.{key}");
        let written = self.api_base.as_deref().or(self.kind.usual_base);
        let written =
            written.ok_or_else(|| format!("chat.{name} needs `api_base`, your server's URL"))?;
        let mut account = Account {
            api_base: base_url(&path("api_base"), written)?,
            bot_token: secrets.resolve(&path("bot_token"), &self.bot_token)?,
            own: BTreeMap::new(),
        };
        for (key, values) in &self.own {
            let read = |written: &String| match key.form {
                KeyForm::Secret | KeyForm::Secrets => secrets.resolve(&path(key.name), written),
                KeyForm::Url(route) => base_url(&path(key.name), written).map(|url| {
                    format!("{}{route}", url.strip_suffix(route).unwrap_or(&url)).into()
                }),
            };
            account.own.insert(key.name, values.iter().map(read).collect::<Result<_, _>>()?);
        }
        Ok(account)
    }
}

/// Each key of a platform's table, with its schema.
fn keys_of(kind: &PlatformKind) -> Vec<(&'static str, Value)> {
    let text = || json!({"type": "string"});
    let table_of = |value: Value| json!({"type": "object", "additionalProperties": value});
    let audience = json!({"enum": Audience::ALL});
    let channel = json!({"anyOf": [audience, {"type": "object", "required": ["audience"],
        "properties": {"audience": audience, "people": {"type": "array", "items": text()}}}]});
    let shared = [
        ("bot_token", text()),
        ("api_base", text()),
        ("channels", table_of(channel)),
        ("direct", table_of(audience)),
    ];
    let own = kind.keys.iter().map(|key| match key.form {
        KeyForm::Secrets => (key.name, json!({"type": "array", "items": text()})),
        KeyForm::Secret | KeyForm::Url(_) => (key.name, text()),
    });
    shared
        .into_iter()
        .chain(own)
        .chain(kind.has_groups.then(|| ("roles", table_of(text()))))
        .collect()
}

fn tables_schema() -> Map<String, Value> {
    let table = |kind: &PlatformKind| {
        let keys = BTreeMap::from_iter(keys_of(kind));
        json!({"type": "object", "properties": keys, "required": ["bot_token"], "additionalProperties": false})
    };
    PLATFORMS.iter().map(|kind| (kind.name.to_owned(), table(kind))).collect()
}

described_as!(ChatSection, {"type": "object", "properties": tables_schema(), "additionalProperties": false});

/// Refuses any other key while it is read, so that the error has its line.
struct OneOf<'a>(&'a [&'static str]);

impl<'de> DeserializeSeed<'de> for OneOf<'_> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        match String::deserialize(deserializer)? {
            key if self.0.contains(&key.as_str()) => Ok(key),
            key => Err(de::Error::custom(format!(
                "unknown field `{key}`, expected one of `{}`",
                self.0.join("`, `")
            ))),
        }
    }
}

impl<'de> Deserialize<'de> for ChatSection {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for ChatSection {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table for each platform")
    }

    fn visit_map<Map: MapAccess<'de>>(mut self, mut map: Map) -> Result<Self, Map::Error> {
        let names = Vec::from_iter(PLATFORMS.iter().map(|kind| kind.name));
        while let Some(name) = map.next_key_seed(OneOf(&names))?
            && let Some(kind) = PLATFORMS.iter().find(|kind| kind.name == name)
        {
            self.0.push(map.next_value_seed(TableOf(kind))?);
        }
        self.0.sort_by_key(|table| names.iter().position(|name| *name == table.kind.name));
        Ok(self)
    }
}

struct TableOf(&'static PlatformKind);

impl<'de> DeserializeSeed<'de> for TableOf {
    type Value = Table;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Table, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for TableOf {
    type Value = Table;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<Map: MapAccess<'de>>(self, mut map: Map) -> Result<Table, Map::Error> {
        let Self(kind) = self;
        let names = Vec::from_iter(keys_of(kind).into_iter().map(|(name, _)| name));
        let (mut bot_token, mut api_base, mut own) = (None, None, Vec::new());
        let (mut channels, mut direct, mut roles) = Default::default();
        while let Some(name) = map.next_key_seed(OneOf(&names))? {
            match (name.as_str(), kind.keys.iter().find(|key| key.name == name)) {
                (_, Some(key)) if key.form == KeyForm::Secrets => {
                    own.push((key, map.next_value()?))
                }
                (_, Some(key)) => own.push((key, vec![map.next_value()?])),
                ("bot_token", _) => bot_token = Some(map.next_value()?),
                ("api_base", _) => api_base = Some(map.next_value()?),
                ("channels", _) => channels = map.next_value()?,
                ("direct", _) => direct = map.next_value()?,
                _ => roles = map.next_value()?,
            }
        }
        let bot_token = bot_token.ok_or_else(|| de::Error::missing_field("bot_token"))?;
        Ok(Table { kind, bot_token, api_base, channels, direct, roles, own })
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

        impl<'de> Visitor<'de> for EitherForm {
            type Value = Channel;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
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
