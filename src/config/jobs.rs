//! `[reminders]`, `[hooks]` and `[webhooks]`.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use reqwest::header::HeaderName;
use secrecy::{ExposeSecret, SecretSlice};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{People, Secrets, base_url};
use crate::domain::{
    Allowance, Audience, JobSettings, Person, PersonId, Recipient, Span, Topic, Zone, keywords,
    limits, text,
};

const USUAL_CONCURRENT: usize = 32;
const USUAL_RATE: usize = 30;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RemindersSection {
    min_interval: Option<Span>,
    pub(super) zone: Option<Zone>,
    nested: bool,
    max_concurrent: Option<usize>,
}

keywords! {
    /// How a sender proves itself.
    Verify {
        Github = "github",
        Gitlab = "gitlab",
        Stripe = "stripe",
        Standard = "standard",
        Hmac = "hmac",
        Bearer = "bearer",
        Header = "header",
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a text, or a list of texts")]
enum Texts {
    One(String),
    Many(Vec<String>),
}

impl Texts {
    fn all(self) -> Vec<String> {
        match self {
            Self::One(text) => vec![text],
            Self::Many(texts) => texts,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HookSection {
    verify: Option<Verify>,
    secret: Option<Texts>,
    header: Option<String>,
    id_header: Option<String>,
    id_field: Option<String>,
    event_header: Option<String>,
    event_field: Option<String>,
    audience: Option<Audience>,
    prompt: String,
    owner: Option<String>,
    deliver: Recipient,
    events: Option<Texts>,
    filter: Map<String, Value>,
    ignore: Map<String, Value>,
    group_by: Option<Texts>,
    max_bytes: Option<usize>,
    rate: Option<usize>,
    timeout: Option<Span>,
    budget: Option<Allowance>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebhookSection {
    url: String,
    secret: Texts,
    #[serde(default)]
    events: Vec<Topic>,
    audiences: Option<Vec<Audience>>,
}

/// A path into a payload, and the values that it is compared with.
pub type Condition = (String, Vec<String>);

pub struct Route {
    pub name: String,
    pub verify: Verify,
    /// Two during a rotation.
    pub keys: Vec<SecretSlice<u8>>,
    /// The one that holds the proof.
    pub header: String,
    pub id_header: Option<String>,
    pub id_field: Option<String>,
    pub event_header: Option<String>,
    pub event_field: Option<String>,
    pub audience: Audience,
    pub prompt: String,
    pub owner: PersonId,
    /// Why it takes nothing. That is no error of the config, or a person could not be removed.
    pub off: Option<String>,
    pub deliver: Recipient,
    pub events: Option<Vec<String>>,
    /// All must hold.
    pub filter: Vec<Condition>,
    /// None may hold.
    pub ignore: Vec<Condition>,
    pub group_by: Vec<String>,
    pub max_bytes: usize,
    /// Runs a minute.
    pub rate: usize,
    pub timeout: Option<Span>,
    pub budget: Option<Allowance>,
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

impl HookSection {
    fn route(
        self,
        name: String,
        key: &str,
        known: &Known,
        secrets: &mut Secrets,
    ) -> Result<Route, String> {
        let Some((verify, secret)) = self.verify.zip(self.secret) else {
            let kinds: Vec<_> = Verify::ALL.iter().map(|it| it.as_str()).collect();
            return Err(format!(
                "{key} needs `verify` (one of {}) and a `secret`, or anyone could start its runs",
                kinds.join(", ")
            ));
        };
        let fixed = match verify {
            Verify::Github => Some("x-hub-signature-256"),
            Verify::Gitlab => Some("x-gitlab-token"),
            Verify::Stripe => Some("stripe-signature"),
            Verify::Standard => Some("webhook-signature"),
            Verify::Bearer => Some("authorization"),
            Verify::Hmac | Verify::Header => None,
        };
        let header = match (fixed, header_name(key, self.header)?) {
            (Some(fixed), None) => fixed.to_owned(),
            (None, Some(named)) => named,
            (Some(_), Some(_)) => {
                return Err(format!("{key}.header: `{verify}` has a header of its own"));
            }
            (None, None) => {
                return Err(format!(
                    "{key}: `{verify}` needs `header`, which names the one to read"
                ));
            }
        };
        let owner = self.owner.as_deref().unwrap_or(Person::ADMIN).trim();
        let roster = known.people.roster();
        let mut people = roster.all();
        let person = people.find(|it| it.id.0.eq_ignore_ascii_case(owner) && !it.is_auditor());
        let route = Route {
            name,
            verify,
            keys: keys(key, secret, verify, secrets)?,
            header,
            id_header: header_name(key, self.id_header)?,
            id_field: self.id_field,
            event_header: header_name(key, self.event_header)?,
            event_field: self.event_field,
            audience: self.audience.unwrap_or(Audience::Public),
            prompt: self.prompt,
            owner: person.map_or_else(|| PersonId(owner.to_owned()), |it| it.id.clone()),
            off: person.is_none().then(|| {
                format!("{key} is off: its owner `{owner}` is not under [people], or is an auditor")
            }),
            deliver: self.deliver,
            events: self.events.map(Texts::all),
            filter: conditions(&format!("{key}.filter"), "", self.filter)?,
            ignore: conditions(&format!("{key}.ignore"), "", self.ignore)?,
            group_by: self.group_by.map(Texts::all).unwrap_or_default(),
            max_bytes: self.max_bytes.unwrap_or(limits::HTTP_BODY),
            rate: self.rate.unwrap_or(USUAL_RATE),
            timeout: self.timeout,
            budget: self.budget,
        };
        route.problem(known).map_or(Ok(route), |problem| Err(format!("{key}: {problem}")))
    }
}

impl Route {
    fn problem(&self, known: &Known) -> Option<String> {
        let is_generic = matches!(self.verify, Verify::Hmac | Verify::Bearer | Verify::Header);
        let has_events = !is_generic || self.event_header.is_some() || self.event_field.is_some();
        let counts_money = self.budget.is_some_and(|budget| budget.cost.is_some());
        Some(if self.prompt.trim().is_empty() || self.prompt.len() > limits::JOB_PROMPT {
            format!("`prompt` must have 1 to {} bytes", limits::JOB_PROMPT)
        } else if !(1..=limits::HOOK_BODY).contains(&self.max_bytes) {
            format!("`max_bytes` must be from 1 to {}", limits::HOOK_BODY)
        } else if self.rate == 0 || self.timeout.is_some_and(|span| span.0.is_zero()) {
            "`rate` and `timeout` cannot be 0".to_owned()
        } else if self.events.as_ref().is_some_and(Vec::is_empty) {
            "`events` is empty, so nothing would pass; leave it out to take all".to_owned()
        } else if self.events.is_some() && !has_events {
            "`events` needs `event_header` or `event_field`, which says where the event's name is"
                .to_owned()
        } else {
            let model = known.unpriced.filter(|_| counts_money)?;
            format!("a `cost` needs the price of every model, and there is none for {model}")
        })
    }
}

/// Every setting of these that may name a secret's file.
pub(super) fn written_secrets(
    hooks: BTreeMap<String, HookSection>,
    webhooks: BTreeMap<String, WebhookSection>,
) -> Vec<String> {
    let outgoing = webhooks.into_values().flat_map(|it| [it.secret, Texts::One(it.url)]);
    hooks.into_values().filter_map(|it| it.secret).chain(outgoing).flat_map(Texts::all).collect()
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

fn header_name(key: &str, written: Option<String>) -> Result<Option<String>, String> {
    let read = |name: String| {
        let parsed = name.trim().parse::<HeaderName>();
        parsed
            .map(|it| it.to_string())
            .map_err(|_| format!("{key}: `{name}` is no name of a header"))
    };
    written.map(read).transpose()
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

fn keys(
    table: &str,
    written: Texts,
    verify: Verify,
    secrets: &mut Secrets,
) -> Result<Vec<SecretSlice<u8>>, String> {
    let (key, written) = (format!("{table}.secret"), written.all());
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

/// TOML reads a dotted key without quotes as tables in tables.
fn conditions(key: &str, above: &str, table: Map<String, Value>) -> Result<Vec<Condition>, String> {
    let mut all = Vec::new();
    for (name, value) in table {
        let path = format!("{above}{name}");
        let values = match value {
            Value::Object(table) => {
                all.extend(conditions(key, &format!("{path}."), table)?);
                continue;
            }
            Value::Array(values) => values,
            value => vec![value],
        };
        let values: Option<Vec<_>> = values.iter().map(text::scalar).collect();
        let values = values.filter(|values| !values.is_empty());
        let problem = || format!("{key}: `{path}` needs a value, or a list of values");
        all.push((path.clone(), values.ok_or_else(problem)?));
    }
    Ok(all)
}
