//! What the adapters' HTTP clients share: the token, rate limits, and reading loose JSON.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::multipart::Part;
use reqwest::{Client, Method, RequestBuilder, Url};
use serde_json::Value;

use super::{PostError, Result};
use crate::domain::{Digest, limits, text};
use crate::net;

const USUAL_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const MEMO_ENTRIES: usize = 10_000;
const LOOK_UPS: u32 = 4;
const CAUSE: usize = 300;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// The bucket whose pause holds for all others.
pub const EVERYTHING: &str = "";

pub struct Api {
    name: &'static str,
    base: String,
    client: Client,
    authorization: Option<HeaderValue>,
    /// Until when nothing is sent, for each of the platform's buckets.
    pauses: Memo<Instant>,
    /// How often each look-up has failed in a row.
    failures: Memo<u32>,
}

/// A reply that is neither a rate limit nor a server's error.
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
    /// The platform and the call, for errors.
    subject: String,
}

impl Api {
    pub fn new(
        name: &'static str,
        base: String,
        authorization: Option<String>,
    ) -> std::result::Result<Self, String> {
        let fault = |problem: String| format!("{name}'s client: {problem}");
        let client = net::client_for(&base).timeout(limits::CHAT_TIME).build();
        let mut authorization = (authorization.map(HeaderValue::try_from).transpose())
            .map_err(|_| fault("its token cannot stand in a header".into()))?;
        authorization.iter_mut().for_each(|value| value.set_sensitive(true));
        let client = client.map_err(|error| fault(net::explain(error)))?;
        Ok(Self {
            name,
            base,
            client,
            authorization,
            pauses: Memo::default(),
            failures: Memo::default(),
        })
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.signed(self.client.request(method, format!("{}/{path}", self.base)))
    }

    pub fn signed(&self, request: RequestBuilder) -> RequestBuilder {
        self.authorization.iter().fold(request, |it, value| it.header(AUTHORIZATION, value))
    }

    /// Without the token, to an address that the platform gave us. That must be the API's own
    /// server, or over TLS in one of these domains.
    pub fn follow(&self, method: Method, url: &str, domains: &[&str]) -> Result<RequestBuilder> {
        let url = url.strip_prefix("ws").map_or(url.to_owned(), |rest| format!("http{rest}"));
        let is_ours = |url: &Url| {
            let host = format!(".{}", url.host_str().unwrap_or_default());
            Url::parse(&self.base).is_ok_and(|base| base.origin() == url.origin())
                || url.scheme() == "https" && domains.iter().any(|it| host.ends_with(it))
        };
        let foreign =
            || PostError::Refused(format!("{} named an address that is not its own", self.name));
        Ok(self.client.request(method, Url::parse(&url).ok().filter(is_ours).ok_or_else(foreign)?))
    }

    pub async fn send(&self, what: &str, bucket: &str, request: RequestBuilder) -> Result<Answer> {
        let (status, headers, body) =
            self.exchange(what, bucket, request, limits::CHAT_REPLY).await?;
        let body = super::json::read(&body).unwrap_or_default();
        Ok(Answer { status, headers, body, subject: format!("{}'s {what}", self.name) })
    }

    pub async fn download(&self, request: RequestBuilder, most: usize) -> Result<Vec<u8>> {
        match self.exchange("download", "download", request, most + 1).await? {
            (200, _, bytes) => Ok(bytes),
            (status, ..) => Err(PostError::Refused(format!("{} answered {status}", self.name))),
        }
    }

    async fn exchange(
        &self,
        what: &str,
        bucket: &str,
        request: RequestBuilder,
        most: usize,
    ) -> Result<(u16, HeaderMap, Vec<u8>)> {
        let pauses = [bucket, EVERYTHING].into_iter().filter_map(|it| self.pauses.get(it));
        if let Some(left) = pauses.max().and_then(|end| end.checked_duration_since(Instant::now()))
        {
            return Err(PostError::RateLimited(left));
        }
        let down = |cause: String| PostError::Down(format!("{}'s {what}: {cause}", self.name));
        let response = request.send().await.map_err(|error| down(net::explain(error)))?;
        let (status, headers) = (response.status(), response.headers().clone());
        let header = |name| seconds(net::header(&response, name)?.parse().ok()?);
        let is_spent = net::header(&response, "x-ratelimit-remaining") == Some("0");
        let reset = header("x-ratelimit-reset-after").filter(|_| is_spent);
        let asked = net::retry_after(&response).or(reset).or_else(|| header("x-ratelimit-reset"));
        let body = net::body_up_to(response, most).await.map_err(|it| down(net::explain(it)))?;
        if status.as_u16() == 429 {
            let body: Value = serde_json::from_slice(&body).unwrap_or_default();
            let stated = |path, unit: f64| seconds(body.pointer(path)?.as_f64()? / unit);
            let pause = (stated("/retry_after", 1.0)
                .or_else(|| stated("/parameters/retry_after", 1.0)))
            .or_else(|| stated("/retry_after_ms", 1000.0));
            let bucket = if body.flag("/global") { EVERYTHING } else { bucket };
            return Err(self.pause(bucket, pause.or(asked)));
        }
        reset.map(|reset| self.pause(bucket, Some(reset)));
        match status.is_server_error() {
            true => Err(down(status.to_string())),
            false => Ok((status.as_u16(), headers, body)),
        }
    }

    /// For a look-up on which a stream waits. One that fails again and again while the stream
    /// itself works is given up, or a single event could stop all behind it.
    pub fn optional<T>(&self, subject: &str, outcome: Result<T>) -> Result<Option<T>> {
        let key = short_key(subject);
        let failures = self.failures.take(&key).unwrap_or_default() + 1;
        match PostError::unless_lasting(outcome) {
            Err(PostError::Down(cause)) if failures >= LOOK_UPS => {
                tracing::warn!("{cause}; going on without it");
                Ok(None)
            }
            outcome => outcome.inspect_err(|_| self.failures.put(&key, failures)),
        }
    }

    pub fn pause(&self, bucket: &str, pause: Option<Duration>) -> PostError {
        let pause = pause.unwrap_or(USUAL_PAUSE).min(LONGEST_PAUSE);
        self.pauses.put(bucket, Instant::now() + pause);
        PostError::RateLimited(pause)
    }
}

fn seconds(count: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(count).ok()
}

impl Answer {
    /// Its body, or the usual meaning of its status with the words at `path`.
    pub fn judged(self, path: &str) -> Result<Value> {
        let cause = self.cause(format!("{} {}", self.status, self.body.text(path)).trim());
        match self.status {
            200..300 => Ok(self.body),
            300..400 | 401 | 403 => Err(PostError::Misconfigured(cause)),
            400 | 404 | 413 => Err(PostError::Refused(cause)),
            _ => Err(PostError::Unexplained(cause)),
        }
    }

    pub fn cause(&self, words: &str) -> String {
        format!("{}: {}", self.subject, text::excerpt(words, CAUSE))
    }
}

/// A platform adds and drops fields freely, so one that is missing reads as empty.
pub trait Loose {
    fn at(&self, path: &str) -> &Value;

    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    /// `None` if it is empty.
    fn some(&self, path: &str) -> Option<&str> {
        Some(self.text(path)).filter(|text| !text.is_empty())
    }

    fn list(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    fn flag(&self, path: &str) -> bool {
        self.at(path).as_bool() == Some(true)
    }

    fn number(&self, path: &str) -> u64 {
        self.at(path).as_u64().unwrap_or_default()
    }

    fn required(&self, path: &str) -> Result<String> {
        let missing = || PostError::Unexplained(format!("the platform's reply has no {path}"));
        text::scalar(self.at(path)).ok_or_else(missing)
    }
}

impl Loose for Value {
    fn at(&self, path: &str) -> &Value {
        self.pointer(path).unwrap_or(&Value::Null)
    }
}

/// An object with one more field, if that has a value.
pub fn with(mut object: Value, key: &str, value: Option<impl Into<Value>>) -> Value {
    if let Some((fields, value)) = object.as_object_mut().zip(value) {
        fields.insert(key.to_owned(), value.into());
    }
    object
}

/// An id as one segment of a path.
pub fn segment(id: &str) -> String {
    utf8_percent_encode(id, ESCAPED).to_string()
}

/// A post's key in 24 letters and digits.
pub fn short_key(key: &str) -> String {
    text::head(&hex::encode(Digest::of_bytes(key.as_bytes()).0), 24).to_owned()
}

pub fn file_part(name: &str, bytes: &[u8]) -> Part {
    Part::bytes(bytes.to_vec()).file_name(name.to_owned())
}

/// What can be looked up again, and so is dropped when there is too much of it.
pub struct Memo<T>(Mutex<HashMap<String, T>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Memo<T> {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, key: &str) -> Option<T> {
        self.lock().get(key).cloned()
    }

    pub fn put(&self, key: &str, value: T) {
        let mut entries = self.lock();
        if entries.len() >= MEMO_ENTRIES {
            entries.clear();
        }
        entries.insert(key.to_owned(), value);
    }

    pub fn take(&self, key: &str) -> Option<T> {
        self.lock().remove(key)
    }

    pub async fn or_fetch(&self, key: &str, fetch: impl Future<Output = Result<T>>) -> Result<T> {
        match self.get(key) {
            Some(known) => Ok(known),
            None => fetch.await.inspect(|found| self.put(key, found.clone())),
        }
    }
}
