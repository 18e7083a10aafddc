use std::path::PathBuf;

use clap::Subcommand;
use serde_json::{Value, json};

use super::output::{self, Output};
use super::short_id::{self, ShortId};
use super::{Client, Fault, reminders};
use crate::config::ConfigError;
use crate::domain::{Audience, JobId, Span};
use crate::http::view::{GrantView, List};
use crate::runtime::NewGrant;

#[derive(Subcommand)]
pub enum Command {
    /// List grants, oldest first
    List {
        /// Only those of this audience
        #[arg(long)]
        audience: Option<Audience>,
        /// Expired ones too
        #[arg(long)]
        all: bool,
    },
    /// Let an audience or a job make calls of one shape without being asked
    Add {
        /// A shell command, in quotes, such as "git push"
        command: Option<String>,
        /// Whose runs it covers [default: the job's]
        #[arg(long, required_unless_present_any = ["job", "refused"])]
        audience: Option<Audience>,
        /// Only for the runs of reminder:<name or id> or hook:<route>
        #[arg(long)]
        job: Option<String>,
        /// Just what a job was refused, as its history prints it
        #[arg(long, value_name = "FIRING/N", value_parser = refused_call, conflicts_with_all = ["command", "audience", "job", "tool", "host", "directory", "expires"])]
        refused: Option<(ShortId, usize)>,
        /// Another tool than shell
        #[arg(long)]
        tool: Option<String>,
        /// Only URLs on this host
        #[arg(long)]
        host: Option<String>,
        /// Only in this folder and below, from the audience's first root [default: anywhere]
        #[arg(long, value_name = "DIR")]
        directory: Option<PathBuf>,
        /// Such as 30d [default: never]
        #[arg(long, value_name = "DURATION")]
        expires: Option<Span>,
    },
    /// End a grant. A call that has not started will ask
    Revoke {
        /// The grant's id, or its end
        id: ShortId,
    },
}

pub async fn run(client: &Client, command: Command, output: Output) -> Result<(), Fault> {
    match command {
        Command::List { audience, all } => {
            let audience = audience.map_or("", Audience::as_str);
            let list = client.list(&format!("/v1/grants?audience={audience}&all={all}")).await?;
            output.show(&list, || table(&list.items));
        }
        Command::Add { refused: Some((firing, number)), .. } => {
            let firing = firing.firing(client).await?;
            let given: List<GrantView> = client
                .post(&format!("/v1/firings/{firing}/grant"), &json!({"refused": number}))
                .await?;
            output.show(&given, || given.items.iter().map(granted).collect::<Vec<_>>().join("\n"));
        }
        Command::Add { command, audience, job, tool, host, directory, expires, .. } => {
            let job = match job {
                Some(written) => Some(find_job(client, &written).await?),
                None => None,
            };
            let new = NewGrant { audience, job, tool, command, host, directory, expires };
            let given: GrantView = client.post("/v1/grants", &new).await?;
            output.show(&given, || granted(&given));
        }
        Command::Revoke { id } => {
            let id = id.grant(client).await?;
            let revoked: Value =
                client.post(&format!("/v1/grants/{id}/revoke"), &json!({})).await?;
            output.show(&revoked, || format!("revoked {id}"));
        }
    }
    Ok(())
}

async fn find_job(client: &Client, written: &str) -> Result<JobId, Fault> {
    match written.trim().split_once(':') {
        Some((kind, name)) if kind.eq_ignore_ascii_case("reminder") => {
            Ok(JobId::Reminder(reminders::find(client, name).await?))
        }
        _ => Ok(written.parse().map_err(|problem: String| ConfigError::new("--job", problem))?),
    }
}

fn refused_call(written: &str) -> Result<(ShortId, usize), &'static str> {
    let read = |(firing, number): (&str, &str)| firing.parse().ok().zip(number.parse().ok());
    written.split_once('/').and_then(read).ok_or("write it as the job's history prints it")
}

fn granted(GrantView { grant, covers }: &GrantView) -> String {
    format!("granted {}\n{}: {covers}", grant.id, grant.audience)
}

fn table(grants: &[GrantView]) -> String {
    let row = |GrantView { grant, covers }: &GrantView| {
        [
            short_id::shown(grant.id),
            grant.audience.to_string(),
            grant.given_by.to_string(),
            output::age(grant.given_at),
            grant.expires_at.map_or("never".to_owned(), output::when),
            grant.uses.to_string(),
            covers.clone(),
        ]
    };
    match grants {
        [] => "No grants.".to_owned(),
        _ => output::table(
            ["ID", "AUDIENCE", "BY", "AGE", "EXPIRES", "USES", "COVERS"],
            grants.iter().map(row),
        ),
    }
}
