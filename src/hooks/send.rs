//! Our own webhooks, in the Standard Webhooks form.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use chrono::Utc;
use reqwest::{Client, StatusCode};
use tokio::sync::Semaphore;

use super::proof;
use crate::config::{ConfigError, WebhookConfig};
use crate::domain::limits;
use crate::net;

const AT_ONCE: usize = 8;

pub struct Webhook {
    pub config: WebhookConfig,
    client: Client,
    places: Semaphore,
    timed_out: Mutex<Option<Instant>>,
}

/// Why one try failed.
#[derive(Debug)]
pub struct Undelivered {
    pub cause: String,
    /// The pause that the receiver asks for.
    pub pause: Option<Duration>,
    /// Trying again is of no use.
    pub is_final: bool,
}

impl Undelivered {
    pub fn for_now(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), pause: None, is_final: false }
    }

    pub fn for_good(cause: impl ToString) -> Self {
        Self { is_final: true, ..Self::for_now(cause) }
    }
}

impl Webhook {
    pub fn new(config: &WebhookConfig) -> Result<Self, ConfigError> {
        let client =
            net::client_for(&config.url.to_ascii_lowercase()).timeout(limits::WEBHOOK_TIME).build();
        Ok(Self {
            config: config.clone(),
            client: client
                .map_err(|error| ConfigError::new("a webhook's client", net::explain(error)))?,
            places: Semaphore::new(AT_ONCE),
            timed_out: Mutex::default(),
        })
    }

    /// `id` is the same for each try, so that the receiver can tell a repeat.
    pub async fn send(&self, id: &str, body: Vec<u8>) -> Result<(), Undelivered> {
        let (queued, _place) = (Instant::now(), self.places.acquire().await);
        let timed_out = || self.timed_out.lock().unwrap_or_else(PoisonError::into_inner);
        // Or a receiver that hangs would let a line grow until it fills the outbox.
        if timed_out().is_some_and(|at| at > queued) {
            return Err(Undelivered::for_now("the receiver does not answer"));
        }
        let mut request =
            self.client.post(&self.config.url).header("content-type", "application/json");
        for (name, value) in proof::standard_headers(&self.config.keys, id, &body, Utc::now()) {
            request = request.header(name, value);
        }
        let response = request.body(body).send().await.map_err(|error| {
            if error.is_timeout() {
                *timed_out() = Some(Instant::now());
            }
            Undelivered::for_now(net::explain(error))
        })?;
        match response.status() {
            status if status.is_success() => Ok(()),
            status => Err(Undelivered {
                cause: format!("the receiver answered {status}"),
                pause: net::retry_after(&response),
                is_final: status == StatusCode::GONE,
            }),
        }
    }
}
