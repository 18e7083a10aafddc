//! What a delivery says, and whether its route wants it.

use std::collections::VecDeque;

use serde_json::{Map, Value};

use super::{Request, proof};
use crate::config::{Condition, Route, Verify};
use crate::domain::{Digest, is_listed, limits, text};

const PINGS: [&str; 3] = ["ping", "v2.core.event_destination.ping", "pagey.ping"];
/// The fields that tell a person most, in the order in which they are shown.
const TELLING: [&str; 10] = [
    "alertname",
    "title",
    "summary",
    "status",
    "full_name",
    "ref",
    "login",
    "html_url",
    "description",
    "message",
];
const TELLING_DEPTH: usize = 4;

/// Where a route's sender puts a delivery's id and its event.
pub(super) struct Sources<'a> {
    pub id_headers: Vec<&'a str>,
    pub id_field: Option<&'a str>,
    pub event_header: Option<&'a str>,
    event_fields: Vec<&'a str>,
}

impl<'a> Sources<'a> {
    pub fn of(route: &'a Route) -> Self {
        let usual_ids = vec![proof::STANDARD_ID, "idempotency-key"];
        let (id_headers, id_field, event_header, event_fields) = match route.verify {
            Verify::Github => (vec!["x-github-delivery"], None, Some("x-github-event"), vec![]),
            Verify::Gitlab => (usual_ids, None, Some("x-gitlab-event"), vec!["object_kind"]),
            Verify::Stripe => (vec![], Some("id"), None, vec!["type"]),
            // GitLab can sign in this way too.
            Verify::Standard => (vec![proof::STANDARD_ID], None, None, vec!["type", "object_kind"]),
            Verify::Hmac | Verify::Bearer | Verify::Header => (usual_ids, None, None, vec![]),
        };
        Self {
            id_headers: route.id_header.as_deref().map_or(id_headers, |own| vec![own]),
            id_field: route.id_field.as_deref().or(id_field),
            event_header: route.event_header.as_deref().or(event_header),
            event_fields: route.event_field.as_deref().map_or(event_fields, |own| vec![own]),
        }
    }
}

/// A delivery that has been verified and read.
#[derive(Clone)]
pub struct Arrival {
    pub payload: Value,
    pub id: Option<String>,
    /// The names by which its event goes, the fullest first.
    pub events: Vec<String>,
    pub body: Digest,
    /// Whoever has seen it could send it again under another id, so its body must be remembered.
    pub can_be_relabelled: bool,
}

impl Arrival {
    pub fn read(route: &Route, request: &Request) -> Result<Self, String> {
        let (payload, sources) = (parse(request)?, Sources::of(route));
        let field = |path: &str| values(&payload, path).into_iter().next();
        let header = |name: &str| request.header(name).map(str::to_owned);
        let id = sources
            .id_field
            .and_then(field)
            .or_else(|| sources.id_headers.iter().find_map(|it| header(it)));
        let of_body = sources.event_fields.iter().find_map(|it| field(it));
        let mut events: Vec<_> =
            of_body.into_iter().chain(sources.event_header.and_then(header)).collect();
        let action = field("action").or_else(|| field("object_attributes.action"));
        if let Some((event, action)) = events.first().zip(action) {
            events.insert(0, format!("{event}.{action}"));
        }
        let has_signed_id = match route.verify {
            Verify::Standard => route.id_header.is_none() && route.id_field.is_none(),
            Verify::Github | Verify::Stripe | Verify::Hmac => false,
            // Whoever has seen one has the secret itself.
            Verify::Gitlab | Verify::Bearer | Verify::Header => true,
        };
        Ok(Self {
            id,
            events,
            body: Digest::of_bytes(&request.body),
            can_be_relabelled: !has_signed_id,
            payload,
        })
    }

    /// Why the route starts nothing for it, if so.
    pub fn filtered(&self, route: &Route) -> Option<String> {
        let is_among = |names: &[&str]| self.events.iter().any(|event| is_listed(names, event));
        let holds = |(path, wanted): &&Condition| {
            values(&self.payload, path).iter().any(|it| is_listed(wanted, it))
        };
        let wanted =
            route.events.as_ref().map(|names| names.iter().map(String::as_str).collect::<Vec<_>>());
        if is_among(&PINGS) {
            Some("it only tests the route".to_owned())
        } else if wanted.is_some_and(|names| !is_among(&names)) {
            Some("its event is not among `events`".to_owned())
        } else if let Some((path, _)) = route.filter.iter().find(|it| !holds(it)) {
            Some(format!("`{path}` does not match `filter`"))
        } else {
            route.ignore.iter().find(holds).map(|(path, _)| format!("`{path}` matches `ignore`"))
        }
    }
}

/// JSON is taken whatever its content type, since `curl -d` calls it a form.
fn parse(request: &Request) -> Result<Value, String> {
    let body =
        request.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&request.body).trim_ascii();
    let json = |bytes| {
        serde_json::from_slice(bytes)
            .map_err(|error| format!("the body is not valid JSON: {error}"))
    };
    let kind = request.header("content-type").unwrap_or_default().to_ascii_lowercase();
    if body.is_empty() {
        return Ok(Map::new().into());
    } else if !kind.starts_with("application/x-www-form-urlencoded")
        || matches!(body.first(), Some(b'{' | b'['))
    {
        return json(body);
    }
    let fields: Vec<(String, String)> = serde_urlencoded::from_bytes(body)
        .map_err(|error| format!("the form cannot be read: {error}"))?;
    if let [(name, payload)] = fields.as_slice()
        && name == "payload"
    {
        return json(payload.as_bytes());
    }
    let mut form = Map::new();
    for (name, value) in fields {
        match form.entry(name).or_insert(Value::Null) {
            free @ Value::Null => *free = value.into(),
            Value::Array(earlier) => earlier.push(value.into()),
            earlier => *earlier = vec![earlier.take(), value.into()].into(),
        }
    }
    Ok(form.into())
}

/// The scalars at a dotted path. In a list, a number picks an item and a name looks in each.
fn values(at: &Value, path: &str) -> Vec<String> {
    let (step, rest) = path.split_once('.').unwrap_or((path, ""));
    match (at, step.parse::<usize>()) {
        (Value::Array(items), Ok(index)) => {
            items.get(index).map(|it| values(it, rest)).unwrap_or_default()
        }
        (Value::Array(items), Err(_)) => items.iter().flat_map(|item| values(item, path)).collect(),
        // A name may have dots of its own, as a Kubernetes label does.
        (Value::Object(fields), _) => match fields.get(path) {
            Some(whole) => values(whole, ""),
            None => fields.get(step).map(|it| values(it, rest)).unwrap_or_default(),
        },
        (scalar, _) => text::scalar(scalar).filter(|_| path.is_empty()).into_iter().collect(),
    }
}

/// What it shares with related deliveries. `None` if the route groups none, or it lacks a key.
pub fn group(route: &Route, payload: &Value) -> Option<Vec<String>> {
    let keys = route.group_by.iter().map(|path| values(payload, path).into_iter().next());
    keys.collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty())
}

/// For an approver: all of a short payload, and the telling fields of a long one.
pub fn gist(payload: &Value, json: &str) -> String {
    let mut found = [const { None }; TELLING.len()];
    let mut queue = VecDeque::from([(0, String::new(), payload)]);
    while let Some((depth, path, value)) =
        queue.pop_front().filter(|_| json.len() > limits::JOB_ABOUT)
    {
        let fields = value.as_object().into_iter().flatten();
        for (name, field) in fields.filter(|(name, _)| name.len() <= limits::LABEL) {
            let slot = TELLING.iter().zip(&mut found).find(|(telling, _)| *telling == name);
            match (field, slot) {
                (Value::String(words), Some((_, slot @ None))) if !words.trim().is_empty() => {
                    *slot = Some(text::excerpt(
                        &format!("{path}{name}: {words}"),
                        limits::JOB_ABOUT / 5,
                    ));
                }
                (Value::Object(_) | Value::Array(_), _) if depth < TELLING_DEPTH => {
                    let inner = field.as_array().and_then(|items| items.first()).unwrap_or(field);
                    queue.push_back((depth + 1, format!("{path}{name}."), inner));
                }
                _ => {}
            }
        }
    }
    let told = found.into_iter().flatten().reduce(|all, field| all + "; " + &field);
    text::excerpt(told.as_deref().unwrap_or(json), limits::JOB_ABOUT)
}
