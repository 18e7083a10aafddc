//! `[hooks]`: the routes of incoming webhooks.

use reqwest::header::HeaderName;
use schemars::JsonSchema;
use secrecy::SecretSlice;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Secrets;
use super::jobs::{Known, keys};
use crate::domain::{
    Allowance, Audience, Person, PersonId, Recipient, Span, keywords, limits, text,
};
use crate::policy::List;

const USUAL_RATE: usize = 30;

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

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HookSection {
    verify: Option<Verify>,
    pub(super) secret: Option<List<String>>,
    header: Option<String>,
    id_header: Option<String>,
    id_field: Option<String>,
    event_header: Option<String>,
    event_field: Option<String>,
    audience: Option<Audience>,
    prompt: String,
    owner: Option<String>,
    deliver: Recipient,
    events: Option<List<String>>,
    filter: Map<String, Value>,
    ignore: Map<String, Value>,
    group_by: Option<List<String>>,
    max_bytes: Option<usize>,
    max_per_minute: Option<usize>,
    timeout: Option<Span>,
    budget: Option<Allowance>,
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
    pub max_per_minute: usize,
    pub timeout: Option<Span>,
    pub budget: Option<Allowance>,
}

impl HookSection {
    pub(super) fn route(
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
            events: self.events.map(|list| list.0),
            filter: conditions(&format!("{key}.filter"), "", self.filter)?,
            ignore: conditions(&format!("{key}.ignore"), "", self.ignore)?,
            group_by: self.group_by.map(|list| list.0).unwrap_or_default(),
            max_bytes: self.max_bytes.unwrap_or(limits::HTTP_BODY),
            max_per_minute: self.max_per_minute.unwrap_or(USUAL_RATE),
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
        } else if self.max_per_minute == 0 || self.timeout.is_some_and(|span| span.0.is_zero()) {
            "`max_per_minute` and `timeout` cannot be 0".to_owned()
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

fn header_name(key: &str, written: Option<String>) -> Result<Option<String>, String> {
    let read = |name: String| {
        let parsed = name.trim().parse::<HeaderName>();
        parsed
            .map(|it| it.to_string())
            .map_err(|_| format!("{key}: `{name}` is no name of a header"))
    };
    written.map(read).transpose()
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
