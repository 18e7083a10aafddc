//! `layby chat`: one session, followed through its event stream.

mod bookmark;
mod conversation;
mod feed;
mod input;
mod progress;

use std::io::{IsTerminal, stdin};
use std::net::Ipv4Addr;
use std::process::ExitCode;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use tracing::Level;

use self::conversation::Conversation;
use super::host::{self, Host, Signals};
use super::{Client, Fault, Output};
use crate::config::Home;
use crate::domain::{Audience, ModelName};
use crate::http::view::StatusView;

const TOUR_REQUEST: &str = "Show me the tour.";

#[derive(Args)]
pub struct Options {
    /// Send this one message, and exit once it and its children are answered.
    /// Without a terminal, calls that need approval are denied
    #[arg(short, long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    prompt: Option<String>,
    /// The policy of a new session: personal, team or public
    #[arg(long, default_value = "personal")]
    audience: Audience,
}

pub async fn run(home: &Home, options: Options, output: Output) -> Result<ExitCode, Fault> {
    host::log_to_stderr(Level::WARN);
    let mut signals = Signals::new()?;
    let host = match home.service_address() {
        Some(_) => None,
        None => match Host::start(home, Some((Ipv4Addr::LOCALHOST, 0).into())).await {
            // Another process that started at the same moment got the home first.
            Err(Fault::Failed(_)) if home.service_address().is_some() => None,
            host => Some(host?),
        },
    };
    let ended = tokio::select! {
        ended = converse(home, options, output) => ended,
        () = signals.next() => {
            output.aside("\nInterrupted. Unfinished runs and open requests are kept.");
            Ok(ExitCode::FAILURE)
        }
    };
    if let Some(host) = host {
        host.stop(&mut signals).await;
    }
    ended
}

async fn converse(home: &Home, options: Options, output: Output) -> Result<ExitCode, Fault> {
    let client = Client::new(home)?;
    let StatusView { model, .. } = client.get("/v1/status").await?;
    let is_tour = model.name == ModelName::TOUR;
    if is_tour {
        output.aside("No model is configured, so a short scripted tour plays. Its words are fixed; what it does is real.");
    } else if model.scripted {
        output.aside(&format!("Replies come from a {}, not from a model.", model.name));
    }
    if let Some(text) = options.prompt {
        let unattended = !stdin().is_terminal();
        if is_tour && unattended {
            output.aside("With -p and no terminal nothing parks: its call is denied. `layby chat` shows the whole tour.");
        }
        let mut conversation = Conversation::begin(&client, options.audience, output).await?;
        conversation.say(&text, unattended).await?;
        return conversation.until_answered().await;
    }
    let (mut conversation, resumed) =
        Conversation::resume_or_begin(&client, home, options.audience, output).await?;
    conversation.speaker = if model.scripted { "script> " } else { "layby> " };
    if is_tour && !resumed {
        conversation.say(TOUR_REQUEST, false).await?;
    } else if !resumed && stdin().is_terminal() {
        output.aside(&format!("Talking to {}. Ctrl-D leaves.", model.name));
    }
    conversation.until_input_ends().await?;
    Ok(ExitCode::SUCCESS)
}
