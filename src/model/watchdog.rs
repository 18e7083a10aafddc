//! The clocks on one request. Until the first token only that one runs, so a slow prefill has all
//! of its time whatever the server sends meanwhile. After it the other three do.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use crate::config::Watchdogs;
use crate::domain::{Failure, Reason, Span};
use crate::provider::error::ProviderError;
use crate::provider::tally::Sign;

pub struct Watch {
    limits: Watchdogs,
    began: Instant,
    /// `None` before the first token.
    last: Option<Marks>,
}

#[derive(Clone, Copy)]
struct Marks {
    byte: Instant,
    substance: Instant,
    /// The start of the thinking that has gone on since the last text or call.
    thinking_since: Option<Instant>,
}

struct Clock {
    since: Instant,
    limit: Duration,
    reason: Reason,
    saw: &'static str,
}

impl Watch {
    pub fn start(limits: Watchdogs) -> Self {
        Self { limits, began: Instant::now(), last: None }
    }

    pub fn saw(&mut self, sign: Sign) {
        if self.last.is_none() && sign == Sign::Keepalive {
            return;
        }
        let now = Instant::now();
        let last =
            self.last.get_or_insert(Marks { byte: now, substance: now, thinking_since: None });
        last.byte = now;
        match sign {
            Sign::Keepalive | Sign::Blank => return,
            Sign::Thinking => last.thinking_since = last.thinking_since.or(Some(now)),
            Sign::Output => last.thinking_since = None,
        }
        last.substance = now;
    }

    /// Waits for the work, until a clock runs out.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Result<T, ProviderError> {
        let clock = self.next();
        // `timeout` lets work that is ready through, and a fast stream always is.
        let left = clock.left();
        let done = if left.is_zero() { None } else { timeout(left, work).await.ok() };
        done.ok_or_else(|| {
            let detail = format!("the model sent {} for {}", clock.saw, Span(clock.limit));
            ProviderError::Final(Failure::new(clock.reason, detail))
        })
    }

    fn next(&self) -> Clock {
        let limits = self.limits;
        let clock = |since, limit, reason, saw| Clock { since, limit, reason, saw };
        let Some(last) = self.last else {
            return clock(self.began, limits.first_token, Reason::FirstTokenTimeout, "no token");
        };
        let silence =
            clock(last.byte, limits.stream_silence, Reason::StreamSilenceTimeout, "nothing more");
        let idle = clock(
            last.substance,
            limits.no_substantive_output,
            Reason::NoSubstantiveOutputTimeout,
            "no text, call or thinking",
        );
        let thinking = last.thinking_since.map(|since| {
            clock(since, limits.thinking_only, Reason::ThinkingOnlyTimeout, "only thinking")
        });
        let sooner = |a: Clock, b: Clock| if b.since + b.limit < a.since + a.limit { b } else { a };
        [idle].into_iter().chain(thinking).fold(silence, sooner)
    }
}

impl Clock {
    fn left(&self) -> Duration {
        self.limit.saturating_sub(self.since.elapsed())
    }
}
