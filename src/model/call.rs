//! Asks one model until it has answered or is given up on.

use futures_util::stream::try_unfold;
use reqwest::{Client, RequestBuilder, Response};

use super::backoff;
use super::stream::{Listener, Reader};
use super::watchdog::Watch;
use crate::config::{ModelConfig, Watchdogs};
use crate::domain::{Context, Failure, Purpose, Reason, Thinking, Usage, limits};
use crate::provider::Remote;
use crate::provider::completion::{Answer, Completion, Stop};
use crate::provider::error::{ProviderError, model_error};
use crate::provider::history::History;
use crate::provider::tally::Tally;
use crate::provider::wire::{Options, Request};

/// Words with which servers object to reasoning that is sent back, and to a thinking level.
const ABOUT_REPLAY: [&str; 4] =
    ["signature", "encrypted", "bound to a different", "cannot be modified"];
const ABOUT_LEVEL: [&str; 3] = ["think", "reasoning", "effort"];

pub struct Asking<'a> {
    pub model: &'a ModelConfig,
    pub remote: &'a Remote,
    pub client: Client,
    pub watchdogs: Watchdogs,
    pub purpose: Purpose,
    pub context: &'a Context,
    pub listener: &'a dyn Listener,
}

impl Asking<'_> {
    /// Adds to `used` what each request used.
    pub async fn answer(
        &self,
        thinking: Option<Thinking>,
        used: &mut Vec<Usage>,
    ) -> Result<Answer, Failure> {
        self.check_window()?;
        let Self { remote, purpose, context, .. } = *self;
        let mut options = Options { thinking, replay: true };
        let (mut begun, mut tries, mut pauses) = (None::<Completion>, 0, 0);
        loop {
            let (post, prefix) = {
                let history = History::new(context, remote, options.replay);
                let request = Request { remote, history, purpose, options, begun: begun.as_ref() };
                let post = remote.protocol.post(&self.client, remote);
                (post.json(&remote.protocol.body(&request)), request.history.prefix)
            };
            if begun.is_none() {
                self.listener.begin();
            }
            let mut tally = Tally::default();
            let outcome = self.send(post, &mut tally).await;
            if outcome.is_ok() || !tally.is_empty() {
                used.push(tally.usage(context, self.model.price));
            }
            match outcome {
                Ok(more) => {
                    let completion = begun.take().unwrap_or_default().followed_by(more);
                    if completion.stop != Stop::Paused || !completion.calls.is_empty() {
                        return Ok(Answer { completion, prefix });
                    }
                    (begun, pauses) = (Some(completion), pauses + 1);
                    if pauses > limits::MODEL_PAUSES {
                        return Err(model_error(format!(
                            "the provider paused the reply {pauses} times"
                        )));
                    }
                }
                Err(ProviderError::Passing { cause, retry_after }) => {
                    tries += 1;
                    let pause = backoff::pause(tries, retry_after);
                    tokio::time::sleep(
                        pause.map_err(|why| model_error(format!("{cause} ({why})")))?,
                    )
                    .await;
                }
                Err(ProviderError::Rejected(cause)) => {
                    options = self.concede(options, &cause).ok_or_else(|| model_error(cause))?;
                }
                Err(ProviderError::Final(failure)) => return Err(failure),
            }
        }
    }

    async fn send(
        &self,
        post: RequestBuilder,
        tally: &mut Tally,
    ) -> Result<Completion, ProviderError> {
        let watch = Watch::start(self.watchdogs);
        let response = watch.guard(post.send()).await?.map_err(ProviderError::connection)?;
        if !response.status().is_success() {
            return Err(watch.guard(ProviderError::of_response(response)).await?);
        }
        let body = try_unfold(response, |mut response: Response| async {
            let bytes = response.chunk().await.map_err(ProviderError::connection)?;
            Ok(bytes.map(|bytes| (bytes, response)))
        });
        Reader::new(self.remote.protocol.decoder(), tally).read(body, watch, self.listener).await
    }

    /// Leaves out what the server objects to. Some models cannot think and some cannot stop, and
    /// reasoning that is refused once would be refused for the rest of the conversation.
    fn concede(&self, options: Options, cause: &str) -> Option<Options> {
        let (cause, model) = (cause.to_lowercase(), &self.model.id);
        let is_about = |words: &[&str]| words.iter().any(|word| cause.contains(word));
        if options.replay && is_about(&ABOUT_REPLAY) {
            tracing::warn!("{model} refuses its earlier reasoning; asking again without it");
            return Some(Options { replay: false, ..options });
        }
        let level = options.thinking.filter(|_| is_about(&ABOUT_LEVEL))?;
        if self.purpose == Purpose::Reply {
            tracing::warn!("{model} refuses thinking = \"{level}\"; asking again without it");
        }
        Some(Options { thinking: None, ..options })
    }

    /// For a server that would drop messages and answer what is left.
    fn check_window(&self) -> Result<(), Failure> {
        let Some(why) = self.remote.protocol.silent_overflow(self.model.window) else {
            return Ok(());
        };
        let tokens = self.context.size() / Usage::BYTES_PER_TOKEN;
        if tokens <= self.model.window {
            return Ok(());
        }
        let detail = format!("the request has about {tokens} tokens, and {why}");
        Err(Failure::new(Reason::ContextOverflow, detail))
    }
}
