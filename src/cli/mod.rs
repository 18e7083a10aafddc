//! The commands. Those that need a running service go through the same API as any other client.

mod agents;
mod approvals;
mod audit;
mod backup;
mod builder;
mod chat;
mod client;
mod doctor;
mod feeds;
mod firings;
mod grants;
mod hooks;
mod host;
mod init;
mod memory;
mod meter;
mod output;
mod policy;
mod reminders;
mod runs;
mod screen;
mod short_id;
mod skills;
mod status;
#[cfg(test)]
mod tests;
mod tint;
mod tools;
mod tty;
mod usage;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use serde_json::json;

pub use self::builder::Layby;
use self::client::Client;
use self::output::Output;
use crate::config::{ConfigError, Home, Listen};
use crate::domain::text;
use crate::http::view::{LoginLink, StatusView};
use crate::runtime::Extensions;
use crate::store::StoreError;
use crate::store::backup::Summary;

/// The exit code for a job that is done in part.
const PARTIAL: u8 = 3;

const ACTING_AS: &str = "Commands act as `admin`, or as the person whose token is in LAYBY_TOKEN.";

/// An agent service whose runs park on disk for approval and survive any restart.
#[derive(Parser)]
#[command(name = "layby", version, after_help = ACTING_AS)]
struct Arguments {
    /// The folder with the config and all data [default: ~/.layby]
    #[arg(long, global = true, env = "LAYBY_HOME", hide_env_values = true, value_name = "DIR")]
    home: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service
    Serve {
        /// Overrides the config; port 0 picks a free one
        #[arg(long, value_name = "ADDR", value_parser = |text: &str| Listen::try_from(text.to_owned()))]
        listen: Option<Listen>,
        /// How the log on stderr is written
        #[arg(
            long,
            env = "LAYBY_LOG_FORMAT",
            hide_env_values = true,
            value_name = "FORMAT",
            default_value = "text",
            ignore_case = true
        )]
        log_format: host::LogFormat,
    },
    /// Talk to the agent, through the running service or one of its own
    Chat(chat::Options),
    /// Choose a model and a chat platform, try both, and write the config
    Init,
    /// Show what runs and what waits
    Status,
    /// Make a one-time link that signs someone in to the console
    Login {
        /// A name from the config, or a chat account [default: admin]
        #[arg(long, value_name = "NAME")]
        person: Option<String>,
    },
    /// See and answer requests for approval
    #[command(subcommand)]
    Approvals(approvals::Command),
    /// See and cancel runs
    #[command(subcommand)]
    Runs(runs::Command),
    /// Schedule prompts, and see how they went
    #[command(subcommand)]
    Reminders(reminders::Command),
    /// See, try and replay incoming webhooks
    #[command(subcommand)]
    Hooks(hooks::Command),
    /// See the agent definitions
    #[command(subcommand)]
    Agents(agents::Command),
    /// See the skills
    #[command(subcommand)]
    Skills(skills::Command),
    /// See the tools, those of MCP servers too, and which policies offer them
    #[command(subcommand)]
    Tools(tools::Command),
    /// See and remove the notes that sessions have saved
    #[command(subcommand)]
    Memory(memory::Command),
    /// Fetch and publish shared agents and skills
    #[command(subcommand)]
    Feeds(feeds::Command),
    /// Report the tokens and money that models have used
    Usage(usage::Options),
    /// See, give and revoke stored consent
    #[command(subcommand)]
    Grants(grants::Command),
    /// See, try, test and compare policies
    #[command(subcommand)]
    Policy(policy::Command),
    /// Hold every tool start, across restarts too, until `layby resume`
    Pause {
        /// Why, for the audit
        #[arg(long)]
        note: Option<String>,
    },
    /// Let tools start again
    Resume,
    /// Read and verify the record of what was decided and done
    #[command(subcommand)]
    Audit(audit::Command),
    /// Write a backup of the store, whether or not the service runs
    Export {
        /// The backup to write
        file: PathBuf,
    },
    /// Restore a backup into a home that has no store
    Import {
        /// A backup from `layby export`
        file: PathBuf,
    },
    /// Check the home, the config and what this machine offers; changes nothing
    Doctor,
    /// Print a script that makes a shell complete these commands
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

/// Why a command did not succeed, which sets its exit code.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    NotFound(String),
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The service said no, with this problem document.
    #[error("{}", .0.get("detail").and_then(|detail| detail.as_str()).unwrap_or("the service refused the request"))]
    Refused(serde_json::Value),
    #[error("the output has said why")]
    Shown(u8),
}

impl Fault {
    fn code(&self) -> &str {
        match self {
            Self::Failed(_) | Self::Shown(_) => "failed",
            Self::NotFound(_) => "not_found",
            Self::Config(_) => "bad_config",
            Self::Refused(problem) => {
                problem.get("code").and_then(|it| it.as_str()).unwrap_or("failed")
            }
        }
    }

    fn has_code(&self, code: &str) -> bool {
        self.code() == code
    }

    /// Whether we find it or the service does.
    fn is_wrong_usage(&self) -> bool {
        match self {
            Self::Refused(problem) => problem.get("status").is_some_and(|status| status == 400),
            other => matches!(other, Self::Config(_)),
        }
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.to_string())
    }
}

/// Help and wrong usage end the process.
fn parse_arguments() -> Arguments {
    Arguments::try_parse().unwrap_or_else(|error| {
        if error.use_stderr() && std::env::args_os().any(|word| word == "--json") {
            let detail = error.to_string();
            let detail = detail.trim_start_matches("error: ").split("\n\n").next();
            Output { json: true }.json_line(&json!({"code": "bad_usage", "detail": detail}));
        }
        error.exit()
    })
}

fn command_line(extensions: Result<Extensions, ConfigError>) -> ExitCode {
    let arguments = parse_arguments();
    let output = Output { json: arguments.json };
    let ran = extensions.map_err(Fault::from);
    let ran = ran.and_then(|it| actix::System::new().block_on(run(arguments, &it, output)));
    ran.unwrap_or_else(|fault| {
        if let Fault::Shown(code) = fault {
            return code.into();
        }
        output.aside(&format!("layby: {}", text::visible(&fault.to_string())));
        match (&fault, output.json) {
            (Fault::Refused(problem), true) => output.json_line(problem),
            (_, true) => {
                output.json_line(&json!({"code": fault.code(), "detail": fault.to_string()}))
            }
            (_, false) => {}
        }
        ExitCode::from(if fault.is_wrong_usage() { 2 } else { 1 })
    })
}

async fn run(
    arguments: Arguments,
    extensions: &Extensions,
    output: Output,
) -> Result<ExitCode, Fault> {
    let home = Home::at(arguments.home)?;
    match arguments.command {
        Command::Serve { listen, log_format } => {
            host::serve(&home, extensions, listen, log_format, output).await?
        }
        Command::Chat(options) => return chat::run(&home, extensions, options, output).await,
        Command::Login { person } => {
            let link = login_link(&home, person).await?;
            output.show(&link, || link.url.clone());
        }
        Command::Init => return init::run(&home, output).await,
        Command::Status => status::run(&home, output).await?,
        Command::Completions { shell } => completions(shell, output),
        Command::Doctor => return Ok(doctor::run(&home, extensions, output).await),
        Command::Export { file } => {
            return Ok(completeness(backup::export(&home, &file, output).await?, output));
        }
        Command::Import { file } => {
            let code = completeness(backup::import(&home, &file, output).await?, output);
            let holds = audit::check_import(&home, output).await?;
            return Ok(if holds { code } else { ExitCode::from(PARTIAL) });
        }
        Command::Agents(command) => agents::run(&home, extensions, command, output)?,
        Command::Skills(_) => skills::list(&home, extensions, output)?,
        Command::Tools(_) => tools::list(&Client::new(&home)?, output).await?,
        Command::Memory(command) => memory::run(&Client::new(&home)?, command, output).await?,
        Command::Feeds(command) => return feeds::run(&home, command, output).await,
        Command::Audit(command) => return audit::run(&home, command, output).await,
        Command::Policy(command) => return policy::run(&home, extensions, command, output).await,
        Command::Approvals(command) => {
            approvals::run(&Client::new(&home)?, command, output).await?
        }
        Command::Grants(command) => grants::run(&Client::new(&home)?, command, output).await?,
        Command::Pause { note } => {
            set_pause(&home, "/v1/pause", json!({"note": note}), output).await?
        }
        Command::Reminders(command) => reminders::run(&home, command, output).await?,
        Command::Hooks(command) => hooks::run(&Client::new(&home)?, command, output).await?,
        Command::Usage(options) => usage::run(&home, options, output).await?,
        Command::Resume => set_pause(&home, "/v1/resume", json!({}), output).await?,
        Command::Runs(command) => runs::run(&Client::new(&home)?, command, output).await?,
    }
    Ok(ExitCode::SUCCESS)
}

fn completions(shell: clap_complete::Shell, output: Output) {
    // Into memory, since the generator panics at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "layby", &mut script);
    let script = String::from_utf8_lossy(&script);
    output.show(&json!({"script": script}), || script.trim_end().to_owned());
}

async fn login_link(home: &Home, person: Option<String>) -> Result<LoginLink, Fault> {
    Client::new(home)?.post("/v1/logins", &json!({"person": person})).await
}

async fn set_pause(
    home: &Home,
    path: &str,
    body: serde_json::Value,
    output: Output,
) -> Result<(), Fault> {
    let StatusView { paused, .. } = Client::new(home)?.post(path, &body).await?;
    output.show(&json!({"paused": paused}), || match &paused {
        Some(pause) => output::paused(pause),
        None => "Not paused. Tools start as usual.".to_owned(),
    });
    Ok(())
}

fn completeness(summary: Summary, output: Output) -> ExitCode {
    if summary.damaged == 0 {
        return ExitCode::SUCCESS;
    }
    output.aside(&format!(
        "layby: {} records were damaged in the store and are not in the backup",
        summary.damaged
    ));
    ExitCode::from(PARTIAL)
}
