use std::path::PathBuf;

use clap::Subcommand;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::firings::{self, Latest};
use super::output::{self, Output};
use super::short_id::ShortId;
use super::{Client, Fault};
use crate::config::read_text;
use crate::domain::{limits, text};
use crate::http::view::{HookAnswer, HookStatus, HookView, List};

#[derive(Subcommand)]
pub enum Command {
    /// List the routes of the config
    List,
    /// Show a route's deliveries, how they went and what was refused, newest first
    History {
        /// Its name under [hooks]
        route: String,
        #[command(flatten)]
        latest: Latest,
    },
    /// Show one entry of a history, with its payload and output
    Firing {
        /// The firing's id, or its end
        id: ShortId,
    },
    /// Sign a sample as the route's sender would, and deliver it. It starts a real run
    Test {
        /// Its name under [hooks]
        route: String,
        /// The payload, as JSON
        file: PathBuf,
        /// For a sender that names the event in a header, such as `issues`
        #[arg(long)]
        event: Option<String>,
        /// The delivery's id [default: a new one]
        #[arg(long)]
        id: Option<String>,
        /// Wait until its run has ended or parked
        #[arg(long)]
        wait: bool,
    },
    /// Run a stored delivery again, whatever the route's filters say
    Replay {
        /// The firing's id, or its end
        firing: ShortId,
        /// Wait until its run has ended or parked
        #[arg(long)]
        wait: bool,
    },
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

pub async fn run(client: &Client, command: Command, output: Output) -> Result<(), Fault> {
    match command {
        Command::List => {
            let list: List<HookView> = client.get("/v1/hooks").await?;
            output.show(&list, || table(&list.items));
            Ok(())
        }
        Command::History { route, latest } => {
            firings::history(
                client,
                &format!("/v1/hooks/{}", encoded(&route)),
                true,
                latest,
                output,
            )
            .await
        }
        Command::Firing { id } => firings::show(client, &id, output).await,
        Command::Replay { firing, wait } => {
            let firing = firing.firing(client).await?;
            let new = client.post(&format!("/v1/firings/{firing}/replay"), &json!({})).await?;
            firings::begun(client, new, wait, output).await
        }
        Command::Test { route, file, event, id, wait } => {
            let [event, id] = [event, id].map(|it| encoded(&it.unwrap_or_default()));
            let path = format!("/v1/hooks/{}/test?event={event}&id={id}", encoded(&route));
            let answer: HookAnswer =
                client.upload(&path, read_text(&file, limits::HOOK_BODY)?).await?;
            let firing = answer.firing;
            if answer.status == HookStatus::Duplicate || (output.json && !wait) {
                output.show(&answer, || {
                    format!("duplicate: the route has had this delivery. `layby hooks replay {firing}` runs it again")
                });
                return Ok(());
            }
            firings::begun(
                client,
                client.get(&format!("/v1/firings/{firing}")).await?,
                wait,
                output,
            )
            .await
        }
    }
}

fn table(routes: &[HookView]) -> String {
    let row = |it: &HookView| {
        [
            it.name.clone(),
            it.verify.to_string(),
            it.audience.to_string(),
            it.owner.to_string(),
            it.deliver.to_string(),
            firings::last(it.last.as_ref()),
        ]
    };
    let refusal = |it: &HookView| {
        let last = it.last_refusal.as_ref()?;
        let (age, why) = (output::age(last.at), text::one_line(&last.why));
        Some(format!("{} refused a delivery {age} ago: {why}", it.name))
    };
    let troubles = routes.iter().filter_map(|it| it.problem.clone().or_else(|| refusal(it)));
    let table = match routes {
        [] => "No routes. A [hooks.<name>] table in layby.toml makes one.".to_owned(),
        _ => output::table(
            ["ROUTE", "VERIFY", "AUDIENCE", "OWNER", "OUTPUT TO", "LAST"],
            routes.iter().map(row),
        ),
    };
    troubles.fold(table, |all, trouble| format!("{all}\n\n{trouble}"))
}
