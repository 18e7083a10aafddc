//! Language models, and the script that stands in for one.
//!
//! [`Models`] fails over from model to model, `call` retries one model, and `stream` reads one
//! response under the watchdogs. The protocols are in `provider`.

mod backoff;
mod call;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod script;
mod stream;
mod watchdog;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use reqwest::Client;

use self::call::Asking;
use self::script::Script;
pub use self::stream::Listener;
use crate::config::{Config, ConfigError, ModelConfig, ModelsConfig, Source, Watchdogs};
use crate::domain::{Attempt, Casting, Context, Failure, ModelName, Reason, Spend, Usage};
use crate::net;
use crate::provider::completion::Answer;
use crate::provider::{error, tally};

/// The configured models, and which of them answers whom.
pub struct Models {
    config: Arc<ModelsConfig>,
    main: ModelName,
    /// A script that nothing names may be broken, like a key that nothing uses.
    scripts: BTreeMap<PathBuf, Result<Script, ConfigError>>,
    tour: Script,
    /// By base URL. Each is made at its first use, because loading TLS roots is slow.
    clients: Mutex<BTreeMap<String, Client>>,
}

impl Models {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let config = config.models.clone();
        let models = Self {
            main: name_of(config.main()),
            scripts: config.scripts().map(|file| (file.clone(), Script::read(file))).collect(),
            tour: Script::tour()?,
            clients: Mutex::default(),
            config,
        };
        for (_, model) in models.config.in_use() {
            if let Source::Script(file) = &model.source {
                models.script(file)?;
            }
        }
        Ok(models)
    }

    pub fn main(&self) -> &ModelName {
        &self.main
    }

    /// How many tokens a request may have, for the first model that would answer.
    pub fn window(&self, casting: Casting<'_>) -> u64 {
        self.config.cast(casting).0.window
    }

    /// What a request costs at least, for one whose reply nobody waits for.
    pub fn estimate(&self, casting: Casting<'_>, context: &Context) -> Spend {
        let model = self.config.cast(casting).0;
        Spend {
            usage: tally::Tally::default().usage(context, model.price),
            model: model.id.clone(),
        }
    }

    pub async fn reply(
        &self,
        casting: Casting<'_>,
        context: &Context,
        listener: &dyn Listener,
    ) -> Attempt {
        let (mut model, spares) = self.config.cast(casting);
        let (mut spares, mut spent, mut causes) = (spares.into_iter(), Vec::new(), Vec::new());
        loop {
            let mut used = Vec::new();
            let answer = self.ask(&model, casting, context, listener, &mut used).await;
            let usage = used.last().copied().unwrap_or_default();
            spent.extend(used.into_iter().map(|usage| Spend { model: model.id.clone(), usage }));
            let mut failure =
                match answer.and_then(|it| it.into_reply(name_of(&model), usage, context)) {
                    Ok(reply) => return Attempt { reply: Ok(reply), spent },
                    Err(failure) => failure,
                };
            causes.push(format!("{}: {}", model.id, failure.detail));
            // An overflow is for compaction to mend.
            let Some(spare) = spares.next().filter(|_| failure.reason != Reason::ContextOverflow)
            else {
                failure.detail = causes.join("; then ");
                return Attempt { reply: Err(failure), spent };
            };
            // Not the detail: it quotes the provider, who may quote a key.
            tracing::warn!("{} failed with {}; asking {}", model.id, failure.reason, spare.id);
            model = spare;
        }
    }

    /// Adds to `used` what each request used.
    async fn ask(
        &self,
        model: &ModelConfig,
        casting: Casting<'_>,
        context: &Context,
        listener: &dyn Listener,
        used: &mut Vec<Usage>,
    ) -> Result<Answer, Failure> {
        let script = match &model.source {
            Source::Tour => &self.tour,
            Source::Script(file) => self.script(file).map_err(error::model_error)?,
            Source::Remote(remote) => {
                let set = self.config.watchdogs;
                let first_token = casting.plan.first_token.map_or(set.first_token, |span| span.0);
                let call = Asking {
                    client: self.client(&remote.base_url)?,
                    watchdogs: Watchdogs { first_token, ..set },
                    purpose: casting.purpose,
                    model,
                    remote,
                    context,
                    listener,
                };
                return call.answer(self.config.thinking(casting), used).await;
            }
        };
        let (answer, tally) = script.play(casting.purpose, context)?;
        used.push(tally.usage(context, model.price));
        Ok(answer)
    }

    fn script(&self, file: &PathBuf) -> Result<&Script, ConfigError> {
        let unknown = || ConfigError::in_file(file, "no provider plays this script");
        self.scripts.get(file).ok_or_else(unknown)?.as_ref().map_err(Clone::clone)
    }

    fn client(&self, base_url: &str) -> Result<Client, Failure> {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(base_url) {
            return Ok(client.clone());
        }
        let client = net::client_for(base_url).build().map_err(|error| {
            error::model_error(format!("the model's client: {}", net::explain(error)))
        })?;
        clients.insert(base_url.to_owned(), client.clone());
        Ok(client)
    }
}

fn name_of(model: &ModelConfig) -> ModelName {
    let name = match &model.source {
        Source::Remote(remote) => remote.model.clone(),
        Source::Script(file) => {
            format!("script {}", file.file_name().unwrap_or_default().display())
        }
        Source::Tour => ModelName::TOUR.to_owned(),
    };
    ModelName { name, scripted: !matches!(model.source, Source::Remote(_)) }
}

#[cfg(test)]
mod tests;
