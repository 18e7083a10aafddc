//! Choosing a model, and having it answer once.

use std::sync::Arc;
use std::time::Duration;

use super::edit::{self, Setting};
use super::{Checked, ask};
use crate::cli::Fault;
use crate::config::{Config, Home};
use crate::domain::{Casting, Context, Plan, Purpose, Setup, Shown};
use crate::model::Models;
use crate::provider::{PROVIDERS, openai};

const PATIENCE: Duration = Duration::from_secs(60);
const INSTRUCTION: &str = "This is a test of the connection.";
const GREETING: &str = "Reply with one word: ready";

pub fn ask(home: &Home, config: &Config) -> Result<Vec<Setting>, Fault> {
    let current = &config.models.main().id;
    let mut options = Vec::from_iter(PROVIDERS.iter().map(|kind| (kind.name, kind.title)));
    options.sort();
    options.push(("server", "one that speaks OpenAI's protocol, such as Ollama or vLLM"));
    match config.models.is_tour() {
        true => options.push(("none", "for now, a scripted tour plays")),
        false => options.insert(0, ("keep", current)),
    }
    let chosen = ask::choice("Which model is to answer?", &options)?;
    let (kind, usual_model, variable) = match PROVIDERS.iter().find(|kind| kind.name == chosen) {
        Some(kind) => (kind.name, Some(kind.usual_model), Some(kind.key_variable)),
        None if chosen == "server" => (openai::KIND.name, None, None),
        None => return Ok(Vec::new()),
    };
    let name = edit::free_provider_name(home, chosen)?;
    let path = |key: &str| format!("providers.{name}.{key}");
    let mut settings = vec![Setting::plain(path("kind"), kind)];
    if chosen == "server" {
        let url = ask::words("Its URL, such as http://127.0.0.1:11434/v1", None)?;
        settings.push(Setting::plain(path("base_url"), url));
    }
    let model = ask::words("The model's name", usual_model)?;
    let key = ask::secret(&format!("The API key, or Enter for {}", variable.unwrap_or("none")))?;
    settings.extend((!key.is_empty()).then(|| Setting::secret(path("api_key"), key)));
    settings.push(Setting::plain("models.main".to_owned(), format!("{name}/{model}")));
    Ok(settings)
}

pub async fn check(config: &Config) -> Vec<Checked> {
    let (ok, detail) = match greet(config).await {
        Ok(detail) => (true, detail),
        Err(detail) => (false, detail),
    };
    vec![Checked::new("model", ok, config.secrets.redact(detail))]
}

async fn greet(config: &Config) -> Result<String, String> {
    let models = Models::new(config).map_err(|error| error.to_string())?;
    let (main, id) = (models.main(), &config.models.main().id);
    if config.models.is_tour() {
        return Ok("none is set, so nothing was checked and the scripted tour plays".to_owned());
    } else if main.scripted {
        return Ok(format!("replies come from a {}, not from a model", main.name));
    }
    ask::tell(&format!("Asking {id} for one word..."));
    let setup = Arc::new(Setup { system: INSTRUCTION.to_owned(), ..Setup::default() });
    let context = Context {
        setup,
        entries: vec![Shown::User(GREETING.to_owned()).into()],
        hidden_replies: 0,
    };
    let casting = Casting { agent: None, plan: &Plan::default(), purpose: Purpose::Reply };
    let attempt = tokio::time::timeout(PATIENCE, models.reply(casting, &context, &())).await;
    let attempt = attempt.map_err(|_| format!("{id} gave no reply in {PATIENCE:?}"))?;
    match attempt.reply.map_err(|failure| failure.detail)?.model {
        model if model == *main => Ok(format!("{id} answers")),
        spare => Err(format!("{id} does not answer; its fallback {} does", spare.name)),
    }
}
