use clap::Subcommand;
use serde_json::json;

use super::output::{self, Output};
use super::{Client, Fault};
use crate::domain::{ApprovalId, Choice, text};
use crate::http::view::ApprovalView;

const ARGUMENTS_LISTED: usize = 60;

#[derive(Subcommand)]
pub enum Command {
    /// List open requests, oldest first
    List {
        /// Settled ones too
        #[arg(long)]
        all: bool,
    },
    /// Show one request, with its whole call
    Show { id: ApprovalId },
    /// Let the call run once
    Approve { id: ApprovalId },
    /// Refuse the call
    Deny {
        id: ApprovalId,
        /// For the model, such as what to do instead
        #[arg(long)]
        note: Option<String>,
    },
}

pub async fn run(client: &Client, command: Command, output: Output) -> Result<(), Fault> {
    let (id, choice, note) = match command {
        Command::List { all } => return list(client, all, output).await,
        Command::Show { id } => {
            let approval = get(client, id).await?;
            output.show(&approval, || details(&approval));
            return Ok(());
        }
        Command::Approve { id } => (id, Choice::Once, None),
        Command::Deny { id, note } => (id, Choice::Deny, note),
    };
    let approval = answer(client, id, choice, note).await?;
    output.show(&approval, || format!("{} {id}", approval.state));
    Ok(())
}

pub async fn get(client: &Client, id: ApprovalId) -> Result<ApprovalView, Fault> {
    client.get(&format!("/v1/approvals/{id}")).await
}

pub async fn answer(
    client: &Client,
    id: ApprovalId,
    choice: Choice,
    note: Option<String>,
) -> Result<ApprovalView, Fault> {
    client
        .post(&format!("/v1/approvals/{id}/answer"), &json!({"choice": choice, "note": note}))
        .await
}

async fn list(client: &Client, all: bool, output: Output) -> Result<(), Fault> {
    let list = client
        .list::<ApprovalView>(if all { "/v1/approvals?state=" } else { "/v1/approvals?state=open" })
        .await?;
    let row = |it: &ApprovalView| {
        let arguments = text::describe_arguments(&it.arguments);
        let start = text::head(&arguments, ARGUMENTS_LISTED);
        let call = format!(
            "{}: {start}{}",
            it.tool,
            if start.len() < arguments.len() { " [cut]" } else { "" }
        );
        let agent = it.agent.clone().unwrap_or("-".into());
        [
            it.id.to_string(),
            warning(it).map_or(it.state.to_string(), |_| "open (may already have run)".to_owned()),
            output::age(it.created_at),
            it.requester.to_string(),
            agent,
            call,
        ]
    };
    output.show(&list, || match list.items.as_slice() {
        [] => format!("No {}requests.", if all { "" } else { "open " }),
        items => output::table(
            ["ID", "STATE", "AGE", "REQUESTER", "AGENT", "CALL"],
            items.iter().map(row),
        ),
    });
    Ok(())
}

pub fn warning(approval: &ApprovalView) -> Option<&'static str> {
    (approval.may_have_run && approval.settled_at.is_none()).then_some(text::MAY_HAVE_RUN)
}

pub fn reason(approval: &ApprovalView) -> String {
    approval.rationale.as_deref().map_or("No reason was given.".to_owned(), text::one_line)
}

fn details(it: &ApprovalView) -> String {
    let by = it.answered_by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
    output::fields(&[
        ("Request", Some(it.id.to_string())),
        ("State", Some(format!("{}{by}", it.state))),
        ("", warning(it).map(str::to_owned)),
        ("Note", it.note.clone()),
        ("Asked", Some(output::moment(it.created_at))),
        ("Settled", it.settled_at.map(output::moment)),
        ("Requester", Some(it.requester.to_string())),
        ("Agent", it.agent.clone()),
        ("Run", Some(it.run.to_string())),
        ("Session", Some(it.session.to_string())),
        ("Reason", Some(reason(it))),
        ("Tool", Some(it.tool.clone())),
        ("Arguments", Some(text::describe_arguments(&it.arguments))),
    ])
}
