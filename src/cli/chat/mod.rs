//! `layby chat`: one session, followed through its event stream.

mod bookmark;
mod conversation;
mod events;
mod input;
mod progress;
mod prompt;
mod resume;
mod terminal;

use std::io::{IsTerminal, stdin};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use serde_json::Value;
use tracing::Level;

use self::conversation::{Conversation, Kind};
use super::host::{self, Host, Signals};
use super::short_id::ShortId;
use super::tint::Tint;
use super::{Client, Fault, Output};
use crate::catalog::Passed;
use crate::config::{Home, read_text};
use crate::domain::{Audience, ModelName, limits};
use crate::http::view::{ApprovalView, List, StatusView, Tenure};
use crate::runtime::Extensions;

/// How long a service may take to come back.
const PATIENCE: Duration = Duration::from_secs(30);
const MOMENT: Duration = Duration::from_millis(200);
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
    /// Definitions for this session alone: JSON, or a file that holds it
    #[arg(long, value_name = "JSON_OR_FILE", value_parser = definitions)]
    agents: Option<Value>,
    /// Talk to this agent: the session's turns follow its definition
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Go on with the last chat's session, finished or not, or with this one
    #[arg(long, value_name = "SESSION", conflicts_with_all = ["prompt", "audience", "agents", "agent"])]
    resume: Option<Option<ShortId>>,
}

fn definitions(given: &str) -> Result<Value, String> {
    let json = match given.trim_start().starts_with(['{', '[']) {
        true => given.to_owned(),
        false => read_text(Path::new(given), limits::HTTP_BODY).map_err(|it| it.into_problem())?,
    };
    let agents = serde_json::from_str(&json).map_err(|error| format!("not JSON: {error}"))?;
    Passed::read(&agents).map(|_| agents)
}

pub async fn run(
    home: &Home,
    extensions: &Extensions,
    options: Options,
    output: Output,
) -> Result<ExitCode, Fault> {
    if terminal::is_wanted(output) {
        terminal::log_above_screen();
    }
    host::log_to_stderr(Level::WARN);
    let mut signals = Signals::new()?;
    let mut host = host_if_needed(home, extensions).await?;
    let client = Client::new(home)?.patient(PATIENCE);
    let chat = async {
        let status: StatusView = client.get("/v1/status").await?;
        let tenure = status.tenure;
        let ended = tokio::select! {
            ended = converse(&client, home, status, options, output) => ended,
            fault = stand_by(home, extensions, &mut host), if tenure == Tenure::Temporary => Err(fault),
        };
        if let Some(host) = &host
            && tokio::time::timeout(MOMENT, host.until_at_rest()).await.is_err()
        {
            output.aside("Other runs are at work in this process, so it stays until they end or park. Ctrl-C leaves.");
            host.until_at_rest().await;
        }
        ended
    };
    let ended = tokio::select! {
        ended = chat => ended,
        () = signals.next() => {
            output.aside("\nInterrupted. Unfinished runs and open requests are kept.");
            Ok(ExitCode::FAILURE)
        }
    };
    if let Some(host) = host {
        if host.has_work() {
            output.aside("Giving work in hand a moment to finish. Ctrl-C again leaves at once.");
        }
        host.stop(&mut signals).await;
    }
    ended
}

async fn host_if_needed(home: &Home, extensions: &Extensions) -> Result<Option<Host>, Fault> {
    if home.service_address().is_some() {
        return Ok(None);
    }
    match Host::start(home, extensions, Some((Ipv4Addr::LOCALHOST, 0).into()), Tenure::Temporary)
        .await
    {
        // Another process that started at the same moment got the home first.
        Err(Fault::Failed(_)) if home.service_address().is_some() => Ok(None),
        host => host.map(Some),
    }
}

/// Takes over when the chat that hosts the service leaves. It never does so from `layby serve`,
/// which could then not be started again.
async fn stand_by(home: &Home, extensions: &Extensions, host: &mut Option<Host>) -> Fault {
    while host.is_none() {
        tokio::time::sleep(MOMENT).await;
        match host_if_needed(home, extensions).await {
            Ok(started) => *host = started,
            Err(fault) => return fault,
        }
    }
    std::future::pending().await
}

async fn converse(
    client: &Client,
    home: &Home,
    StatusView { model, person, paused, .. }: StatusView,
    options: Options,
    output: Output,
) -> Result<ExitCode, Fault> {
    paused.iter().for_each(|pause| output.aside(&super::output::paused(pause)));
    let is_tour = model.name == ModelName::TOUR;
    if is_tour {
        output.aside("No model is configured, so a short scripted tour plays. Its words are fixed; what it does is real.");
    } else if model.scripted {
        output.aside(&format!("Replies come from a {}, not from a model.", model.name));
    }
    let Options { prompt, audience, agents, agent, resume } = options;
    let kind = &Kind { is_brief: prompt.is_some(), audience, agents, agent };
    if let Some(text) = prompt {
        let unattended = !stdin().is_terminal();
        if is_tour && unattended {
            output.aside("With -p and no terminal nothing parks: its call is denied. `layby chat` shows the whole tour.");
        }
        let mut conversation = Conversation::begin(client, kind, output).await?;
        let opening = conversation.initial_prompt.take().map(|it| it + "\n\n");
        conversation.say(&(opening.unwrap_or_default() + &text), unattended).await?;
        return conversation.until_answered().await;
    }
    let speaker = if model.scripted { "script> " } else { "layby> " };
    let (mut conversation, resumed) = match resume {
        None => resume::unfinished_or_new(client, home, kind, output).await?,
        Some(session) => {
            let (conversation, reply) = resume::chosen(client, home, session, kind, output).await?;
            if let Some(reply) = reply.filter(|_| stdin().is_terminal()) {
                output.tinted(&[(Tint::Faint, format!("{speaker}{reply}"))]);
            }
            (conversation, true)
        }
    };
    let open: List<ApprovalView> = client.get("/v1/approvals?state=open").await?;
    let elsewhere = open
        .items
        .iter()
        .filter(|it| it.requester == person && it.session != conversation.session)
        .count();
    if elsewhere > 0 {
        output.aside(&format!("Open requests of yours in other sessions: {elsewhere}. `layby approvals list` shows them while this chat runs."));
    }
    conversation.speaker = speaker;
    if let Some(opening) = conversation.initial_prompt.take() {
        conversation.say(&opening, false).await?;
    } else if is_tour && !resumed {
        conversation.say(TOUR_REQUEST, false).await?;
    } else if !resumed && stdin().is_terminal() {
        let stop = if terminal::is_wanted(output) { "Ctrl-C stops a turn, and " } else { "" };
        output.aside(&format!("Talking to {}. {stop}Ctrl-D leaves.", model.name));
    }
    match terminal::is_wanted(output) {
        true => terminal::run(conversation, home).await,
        false => conversation.until_input_ends().await,
    }
}
