use clap::Subcommand;
use serde_json::json;

use super::output::{self, Output};
use super::short_id::{self, ShortId};
use super::{Client, Fault};
use crate::domain::{RunState, text};
use crate::http::view::{Accepted, RunView};

#[derive(Subcommand)]
pub enum Command {
    /// List runs, oldest first
    List {
        /// Only this session's
        #[arg(long, value_name = "ID")]
        session: Option<ShortId>,
        /// Only those that are queued, running, parked, waiting or ended
        #[arg(long)]
        state: Option<RunState>,
    },
    /// Show one run, with its output
    Show {
        /// The run's id, or its end
        id: ShortId,
    },
    /// Stop a run and its children, and withdraw their requests
    Cancel {
        /// The run's id, or its end
        id: ShortId,
    },
}

pub async fn run(client: &Client, command: Command, output: Output) -> Result<(), Fault> {
    match command {
        Command::List { session, state } => {
            let session = match session {
                Some(id) => id.session(client).await?.to_string(),
                None => String::new(),
            };
            let state = state.map_or("", RunState::as_str);
            let list = client
                .list::<RunView>(&format!("/v1/runs?session={session}&state={state}"))
                .await?;
            output.show(&list, || match list.items.as_slice() {
                [] => "No runs.".to_owned(),
                items => table(items),
            });
        }
        Command::Show { id } => {
            let id = id.run(client).await?;
            let run = client.get(&format!("/v1/runs/{id}")).await?;
            output.show(&run, || details(&run));
        }
        Command::Cancel { id } => {
            let id = id.run(client).await?;
            let accepted: Accepted =
                client.post(&format!("/v1/runs/{id}/cancel"), &json!({})).await?;
            output.show(&accepted, || format!("cancelling {id}"));
        }
    }
    Ok(())
}

pub fn table(runs: &[RunView]) -> String {
    let heads = ["ID", "AGE", "REQUESTER", "AGENT", "LABEL", "DEPTH", "STATE"];
    output::table(heads, runs.iter().map(row))
}

fn row(run: &RunView) -> [String; 7] {
    [
        short_id::shown(run.id),
        output::age(run.created_at),
        run.requester.to_string(),
        run.agent.clone().unwrap_or(if run.command { "(command)" } else { "-" }.into()),
        run.label.clone().unwrap_or("-".into()),
        run.depth.to_string(),
        state(run),
    ]
}

fn state(run: &RunView) -> String {
    let counts = [
        (run.approvals.len() as u32, "awaiting approval"),
        (run.tally.denied_calls, "denied"),
        (run.tally.uncertain_calls, "uncertain"),
        (run.tally.failed_children, "child failed"),
    ];
    let counts = counts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"));
    let remarks: Vec<_> =
        run.reason.map(|reason| reason.to_string()).into_iter().chain(counts).collect();
    let state = run.outcome.map_or(run.state.as_str(), |outcome| outcome.as_str());
    if remarks.is_empty() { state.to_owned() } else { format!("{state} ({})", remarks.join(", ")) }
}

fn details(run: &RunView) -> String {
    output::fields(&[
        ("Run", Some(run.id.to_string())),
        ("State", Some(state(run))),
        ("Cause", run.detail.clone()),
        (
            "Waits for",
            run.approvals.iter().map(ToString::to_string).reduce(|all, id| all + "\n" + &id),
        ),
        ("Agent", run.agent.clone()),
        ("Label", run.label.as_deref().map(text::one_line)),
        ("Depth", (run.depth > 0).then(|| run.depth.to_string())),
        ("Resumes", run.resumes.map(|old| old.to_string())),
        ("Worktree", run.worktree.as_ref().map(|it| text::one_line(&it.to_string()))),
        ("Parent", run.parent.map(|parent| parent.to_string())),
        ("Session", Some(format!("{} ({})", run.session, run.audience))),
        ("Requester", Some(run.requester.to_string())),
        (
            "Job",
            run.job.as_ref().zip(run.firing).map(|(job, firing)| format!("{job}, firing {firing}")),
        ),
        ("Created", Some(output::moment(run.created_at))),
        ("Ended", run.ended_at.map(output::moment)),
        ("Model", run.model.as_ref().map(|model| model.name.clone())),
        ("Usage", Some(run.usage.to_string())),
        ("Its own", (run.own_usage != run.usage).then(|| run.own_usage.to_string())),
        ("Output", run.output.clone().filter(|output| !output.is_empty())),
        ("Footer", run.footer.clone()),
    ])
}
