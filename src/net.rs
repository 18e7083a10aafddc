//! The HTTP client that the edges share.

use std::error::Error;
use std::time::{Duration, SystemTime};

use reqwest::{Client, ClientBuilder, Response, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// A client for one server. It follows no redirect, which could carry a request's body elsewhere.
pub fn client_for(base_url: &str) -> ClientBuilder {
    let mut client = Client::builder()
        .user_agent(concat!("layby/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none());
    if !base_url.starts_with("https:") {
        // Loading the system's roots is slow, and fails where there are none.
        client = client.tls_certs_only([]);
    }
    let is_local = |url: Url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    if Url::parse(base_url).is_ok_and(is_local) { client.no_proxy() } else { client }
}

/// An error with its causes, and without the URL, which may hold a secret.
pub fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    Some(response.headers().get(name)?.to_str().ok()?.trim())
}

/// How long the server asks us to wait, in milliseconds, in seconds or until a date.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let span = |name, per_second: f64| {
        let number = header(response, name)?.parse::<f64>().ok().filter(|it| *it >= 0.0)?;
        Some(Duration::try_from_secs_f64(number / per_second).unwrap_or(Duration::MAX))
    };
    let date = |name| httpdate::parse_http_date(header(response, name)?).ok();
    span("retry-after-ms", 1000.0).or_else(|| span("retry-after", 1.0)).or_else(|| {
        // By the server's own clock where it gives it, since ours may differ.
        let now = date("date").unwrap_or_else(SystemTime::now);
        Some(date("retry-after")?.duration_since(now).unwrap_or_default())
    })
}

/// The start of a body, so that a huge one costs nothing.
pub async fn body_up_to(mut response: Response, limit: usize) -> Result<Vec<u8>, reqwest::Error> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Cuts a stream of server-sent events into fields. It works on bytes, because a read can
/// end in the middle of a character.
#[derive(Default)]
pub struct SseLines {
    partial: Vec<u8>,
}

impl SseLines {
    /// The `(field, value)` of each line that these bytes complete.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<(String, String)> {
        let mut fields = Vec::new();
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            self.partial.extend_from_slice(piece);
            if matches!(piece.last(), Some(b'\n' | b'\r')) {
                fields.extend(self.finish());
            }
        }
        fields
    }

    /// Takes what is there as a line, for a stream whose last line has no end.
    pub fn finish(&mut self) -> Option<(String, String)> {
        let line = std::mem::take(&mut self.partial);
        let line = String::from_utf8_lossy(&line);
        let (field, value) = line.split_once(':').filter(|(field, _)| !field.is_empty())?;
        Some((field.to_owned(), value.trim().to_owned()))
    }

    pub fn pending(&self) -> usize {
        self.partial.len()
    }
}
