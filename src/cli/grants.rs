use std::path::PathBuf;

use clap::Subcommand;
use serde_json::{Value, json};

use super::output::{self, Output};
use super::{Client, Fault};
use crate::domain::{Audience, GrantId, Span};
use crate::http::view::GrantView;
use crate::runtime::NewGrant;

#[derive(Subcommand)]
pub enum Command {
    /// List grants, oldest first
    List {
        #[arg(long)]
        audience: Option<Audience>,
        /// Expired ones too
        #[arg(long)]
        all: bool,
    },
    /// Let an audience make calls of one shape without being asked
    Add {
        /// A shell command, in quotes, such as "git push"
        command: Option<String>,
        #[arg(long)]
        audience: Audience,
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
    Revoke { id: GrantId },
}

pub async fn run(client: &Client, command: Command, output: Output) -> Result<(), Fault> {
    match command {
        Command::List { audience, all } => {
            let audience = audience.map_or("", Audience::as_str);
            let list = client.list(&format!("/v1/grants?audience={audience}&all={all}")).await?;
            output.show(&list, || table(&list.items));
        }
        Command::Add { command, audience, tool, host, directory, expires } => {
            let new = NewGrant { audience, tool, command, host, directory, expires };
            let given: GrantView = client.post("/v1/grants", &new).await?;
            output.show(&given, || {
                format!("granted {}\n{audience}: {}", given.grant.id, given.covers)
            });
        }
        Command::Revoke { id } => {
            let revoked: Value =
                client.post(&format!("/v1/grants/{id}/revoke"), &json!({})).await?;
            output.show(&revoked, || format!("revoked {id}"));
        }
    }
    Ok(())
}

fn table(grants: &[GrantView]) -> String {
    let row = |GrantView { grant, covers }: &GrantView| {
        [
            grant.id.to_string(),
            grant.audience.to_string(),
            grant.given_by.to_string(),
            output::age(grant.given_at),
            grant.expires_at.map_or("never".to_owned(), output::time),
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
