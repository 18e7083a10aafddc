//! Reading who calls and what they ask.

use std::future::{Ready, ready};
use std::str::FromStr;
use std::sync::Arc;

use actix_web::{FromRequest, HttpMessage, HttpRequest, dev, web};
use futures_util::StreamExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::capacity::Capacity;
use super::problem::{Code, Problem};
use crate::domain::{Address, Audience, Claim, Digest, Person, Session, SessionId, limits};
use crate::runtime::{Hub, Service};
use crate::store::Window;

const DEFAULT_PAGE: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub struct WindowQuery<Cursor> {
    /// The `next` of the page before.
    after: Option<Cursor>,
    #[schemars(range(min = 1, max = limits::PAGE_ITEMS), extend("default" = DEFAULT_PAGE))]
    limit: Option<usize>,
}

/// An authenticated request.
pub struct Call {
    pub hub: Arc<Hub>,
    pub person: Person,
    pub request: HttpRequest,
}

impl FromRequest for Call {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut dev::Payload) -> Self::Future {
        ready(hub(request).and_then(|hub| {
            Ok(Self { person: caller(&hub, request)?, hub, request: request.clone() })
        }))
    }
}

fn caller(hub: &Hub, request: &HttpRequest) -> Result<Person, Problem> {
    let credentials =
        header(request, "authorization").and_then(|value| value.trim().split_once(' '));
    let token = credentials
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim());
    token.and_then(|token| hub.edges.settings().config.people.by_token(token)).ok_or_else(|| {
        unauthorized("send `Authorization: Bearer <token>` with a token that the service knows")
    })
}

fn unauthorized(detail: &str) -> Problem {
    Problem::new(Code::Unauthorized, detail)
}

impl Call {
    /// For a request that lasts: the config may since have taken away its token or a role.
    pub fn renew(&mut self) -> Result<(), Problem> {
        self.person = caller(&self.hub, &self.request)?;
        Ok(())
    }

    /// The id in the path. What is no id names nothing.
    pub fn id<Id: FromStr>(&self, what: &'static str) -> Result<Id, Problem> {
        self.request.match_info().query("id").parse().map_err(|_| Problem::not_found(what))
    }

    pub fn require_sight_of_all(&self) -> Result<(), Problem> {
        let forbidden = || Problem::forbidden("only an admin or an auditor may read this");
        self.person.sees_all().then_some(()).ok_or_else(forbidden)
    }

    pub fn require_admin(&self) -> Result<(), Problem> {
        let forbidden = || Problem::forbidden("only an admin may do this");
        self.require_say()?;
        self.person.is_admin().then_some(()).ok_or_else(forbidden)
    }

    pub fn require_say(&self) -> Result<(), Problem> {
        let forbidden = || Problem::forbidden("an auditor reads, and changes nothing");
        (!self.person.is_auditor()).then_some(()).ok_or_else(forbidden)
    }

    pub fn require_audience(
        &self,
        audience: Audience,
        thread: Option<&Address>,
    ) -> Result<(), Problem> {
        let forbidden = || {
            Problem::forbidden(format!(
                "the config does not let you talk with the {audience} audience"
            ))
        };
        self.hub
            .edges
            .settings()
            .may_talk(&self.person, audience, thread)
            .then_some(())
            .ok_or_else(forbidden)
    }

    pub async fn session(&self) -> Result<Session, Problem> {
        self.session_with(self.id("session")?).await
    }

    pub async fn session_with(&self, id: SessionId) -> Result<Session, Problem> {
        let session = self.hub.store.session(id).await?;
        session
            .filter(|session| self.person.may_see(&session.creator))
            .ok_or_else(|| Problem::not_found("session"))
    }

    pub fn query<Query: DeserializeOwned>(&self) -> Result<Query, Problem> {
        self.query_without(&[])
    }

    /// A parameter with no value counts as absent.
    pub fn query_without<Query: DeserializeOwned>(&self, names: &[&str]) -> Result<Query, Problem> {
        let counts = |pair: &&str| {
            pair.split_once('=')
                .is_none_or(|(name, value)| !value.is_empty() && !names.contains(&name))
        };
        let given: Vec<_> = self.request.query_string().split('&').filter(counts).collect();
        serde_urlencoded::from_str(&given.join("&"))
            .map_err(|error| Problem::bad_request(format!("the query: {error}")))
    }

    pub fn window<Cursor: DeserializeOwned>(&self) -> Result<Window<Cursor>, Problem> {
        let WindowQuery { after, limit } = self.query()?;
        match limit.unwrap_or(DEFAULT_PAGE) {
            limit @ 1..=limits::PAGE_ITEMS => Ok(Window { after, limit }),
            _ => Err(Problem::bad_request(format!(
                "`limit` must be from 1 to {}",
                limits::PAGE_ITEMS
            ))),
        }
    }

    /// The body, and the claim that its `Idempotency-Key` makes. No body reads as `{}`.
    pub async fn json<Body: DeserializeOwned>(
        &self,
        payload: web::Payload,
    ) -> Result<(Body, Option<Claim>), Problem> {
        let bytes = body(&self.request, payload).await?;
        // A body can take its time, and what the caller may do has been checked already.
        if caller(&self.hub, &self.request)? != self.person {
            return Err(unauthorized(
                "your entry in the config has just changed; send the request again",
            ));
        }
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        let parsed = serde_json::from_slice(if json.is_empty() { b"{}" } else { json });
        let claim = self.request.headers().get("idempotency-key").map(|key| Claim {
            key: Digest::of(&(&self.person.id, self.request.path(), key.as_bytes())),
            request: Digest::of_bytes(json),
        });
        Ok((parsed.map_err(|error| Problem::bad_request(format!("the body: {error}")))?, claim))
    }
}

/// A blank one is none.
pub fn note(call: &Call, mut note: Option<String>) -> Result<Option<String>, Problem> {
    if note.as_ref().is_some_and(|note| note.len() > limits::NOTE) {
        return Err(Problem::bad_request(format!(
            "`note` can have at most {} bytes",
            limits::NOTE
        )));
    }
    note.iter_mut().for_each(|note| call.hub.edges.settings().config.secrets.withhold(note));
    Ok(note.filter(|note| !note.trim().is_empty()))
}

pub fn hub(request: &HttpRequest) -> Result<Arc<Hub>, Problem> {
    request.app_data::<Service>().map(Service::hub).ok_or_else(|| Problem::not_found("service"))
}

pub fn header<'a>(request: &'a HttpRequest, name: &str) -> Option<&'a str> {
    request.headers().get(name)?.to_str().ok()
}

pub async fn body(request: &HttpRequest, payload: web::Payload) -> Result<Vec<u8>, Problem> {
    body_up_to(request, payload, limits::HTTP_BODY).await
}

pub async fn body_up_to(
    request: &HttpRequest,
    mut payload: web::Payload,
    most: usize,
) -> Result<Vec<u8>, Problem> {
    let too_large =
        || Problem::new(Code::BodyTooLarge, format!("a body can have at most {most} bytes"));
    if header(request, "content-length").and_then(|length| length.parse::<usize>().ok())
        > Some(most)
    {
        return Err(too_large());
    }
    let read = async {
        let (mut bytes, mut reserved) = (Vec::new(), Vec::new());
        while let Some(chunk) = payload.next().await {
            let chunk = chunk.map_err(Problem::bad_request)?;
            if bytes.len() + chunk.len() > most {
                return Err(too_large());
            }
            if bytes.len() + chunk.len() > limits::SMALL_BODY {
                reserved.push(Capacity::body_bytes(request, chunk.len())?);
            }
            bytes.extend_from_slice(&chunk);
        }
        // Held for as long as the request is, as its bytes are.
        request.extensions_mut().insert(reserved);
        Ok(bytes)
    };
    let too_slow = |_| {
        Problem::new(
            Code::BodyTooSlow,
            format!("a body must arrive within {:?}", limits::BODY_TIME),
        )
    };
    tokio::time::timeout(limits::BODY_TIME, read).await.map_err(too_slow)?
}
