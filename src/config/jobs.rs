//! `[reminders]` and `[webhooks]`, and what they have to agree on with `[hooks]`.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretSlice};
use serde::Deserialize;

use super::hooks::{HookSection, Route, Verify};
use super::{People, Secrets, base_url};
use crate::domain::{Audience, JobSettings, Recipient, Span, Topic, Zone, limits, text};
use crate::policy::List;

const USUAL_CONCURRENT: usize = 32;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RemindersSection {
    min_interval: Option<Span>,
    pub(super) zone: Option<Zone>,
    nested: bool,
    max_concurrent: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookSection {
    url: String,
    secret: List<String>,
    #[serde(default)]
    events: Vec<Topic>,
    audiences: Option<Vec<Audience>>,
}

#[derive(Clone)]
pub struct WebhookConfig {
    pub url: String,
    pub keys: Vec<SecretSlice<u8>>,
    pub events: Vec<Topic>,
    pub audiences: Vec<Audience>,
}

pub struct JobsConfig {
    pub settings: JobSettings,
    /// Runs of reminders that are at work at once.
    pub max_concurrent: usize,
    pub routes: BTreeMap<String, Route>,
    pub webhooks: BTreeMap<String, WebhookConfig>,
}

/// What the rest of the config has settled.
pub struct Known<'a> {
    pub people: &'a People,
    pub platforms: Vec<String>,
    pub unpriced: Option<&'a str>,
}

impl JobsConfig {
    pub(super) fn new(
        reminders: RemindersSection,
        hooks: BTreeMap<String, HookSection>,
        webhooks: BTreeMap<String, WebhookSection>,
        known: &Known,
        secrets: &mut Secrets,
    ) -> Result<Self, String> {
        if reminders.max_concurrent == Some(0) {
            return Err("reminders.max_concurrent must be at least 1".into());
        }
        let usual = JobSettings::default();
        let mut jobs = Self {
            settings: JobSettings {
                min_interval: reminders.min_interval.unwrap_or(usual.min_interval),
                zone: reminders.zone.unwrap_or(usual.zone),
                nested: reminders.nested,
                platforms: known.platforms.clone(),
            },
            max_concurrent: reminders.max_concurrent.unwrap_or(USUAL_CONCURRENT),
            routes: BTreeMap::new(),
            webhooks: BTreeMap::new(),
        };
        for (name, WebhookSection { url, secret, events, audiences }) in webhooks {
            let key = table("webhooks", &name)?;
            let url = webhook_url(&format!("{key}.url"), &url, secrets)?;
            let keys = keys(&key, secret, Verify::Standard, secrets)?;
            let audiences = audiences.unwrap_or(Audience::ALL.to_vec());
            jobs.webhooks.insert(name, WebhookConfig { url, keys, events, audiences });
        }
        for (name, section) in hooks {
            let key = table("hooks", &name)?;
            let route = section.route(name.clone(), &key, known, secrets)?;
            let reached = jobs.check_recipient(&route.deliver, route.audience);
            reached.map_err(|problem| format!("{key}.deliver: {problem}"))?;
            jobs.routes.insert(name, route);
        }
        Ok(jobs)
    }

    pub fn route(&self, name: &str) -> Option<&Route> {
        self.routes.get(&name.to_ascii_lowercase())
    }

    /// Whether the config has a way to bring that audience's output there.
    pub fn check_recipient(&self, recipient: &Recipient, audience: Audience) -> Result<(), String> {
        match recipient {
            Recipient::Chat(address) if !self.settings.platforms.contains(&address.platform) => {
                Err(format!("the config has no [chat.{}]", address.platform))
            }
            Recipient::Webhook(name) => match self.webhooks.get(name) {
                None => Err(format!("the config has no [webhooks.{name}]")),
                Some(webhook) if webhook.audiences.contains(&audience) => Ok(()),
                Some(_) => {
                    Err(format!("the `audiences` of [webhooks.{name}] leave out {audience}"))
                }
            },
            _ => Ok(()),
        }
    }
}

/// Every setting of these that may name a secret's file.
pub(super) fn written_secrets(
    hooks: BTreeMap<String, HookSection>,
    webhooks: BTreeMap<String, WebhookSection>,
) -> Vec<String> {
    let outgoing = webhooks.into_values().flat_map(|it| [it.secret, List(vec![it.url])]);
    hooks.into_values().filter_map(|it| it.secret).chain(outgoing).flat_map(|list| list.0).collect()
}

fn table(kind: &str, name: &str) -> Result<String, String> {
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
    match is_plain && (1..=limits::LABEL).contains(&name.len()) {
        true => Ok(format!("{kind}.{name}")),
        false => Err(format!(
            "{kind}.\"{}\": a name has 1 to {} letters, digits, `-` and `_`",
            text::excerpt(name, limits::LABEL),
            limits::LABEL
        )),
    }
}

/// A pager's URL is often its secret, so it may come from a variable or a file.
fn webhook_url(key: &str, written: &str, secrets: &mut Secrets) -> Result<String, String> {
    let url = match base_url(key, written) {
        Ok(_) => written.trim().to_owned(),
        Err(problem) if !written.contains(':') || written.contains("://") => return Err(problem),
        Err(_) => secrets.resolve(key, written)?.expose_secret().to_owned(),
    };
    base_url(key, &url).map(|_| url)
}

pub(super) fn keys(
    table: &str,
    written: List<String>,
    verify: Verify,
    secrets: &mut Secrets,
) -> Result<Vec<SecretSlice<u8>>, String> {
    let (key, written) = (format!("{table}.secret"), written.0);
    if !(1..=2).contains(&written.len()) {
        return Err(format!("{key}: give one secret, or two during a rotation"));
    }
    let read = |written: &String| {
        let secret = secrets.resolve(&key, written)?;
        let secret = secret.expose_secret();
        if verify != Verify::Standard {
            return Ok(secret.as_bytes().to_vec().into());
        }
        let encoded = secret.strip_prefix("whsec_").unwrap_or(secret);
        secrets.keep(encoded.into());
        let decoded = STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok();
        decoded.filter(|it| !it.is_empty()).map(Into::into).ok_or_else(|| {
            format!("{key} must be base64, with or without `whsec_` in front; `openssl rand -base64 32` makes one")
        })
    };
    written.iter().map(read).collect()
}
