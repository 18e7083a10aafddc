//! `layby status`: what runs and what waits.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::output::{self, Output};
use super::tint::{Tint, Tinted};
use super::{Client, Fault, approvals, runs, short_id};
use crate::config::Home;
use crate::domain::{RunState, limits, text};
use crate::http::view::{ApprovalView, ReminderView, RunView, StatusView, Tenure};

const ROWS: usize = 8;
const NAME_SHOWN: usize = 50;

#[derive(Serialize)]
struct Glance {
    url: Option<String>,
    #[serde(flatten)]
    service: StatusView,
    requests: Sample<ApprovalView>,
    running: Sample<RunView>,
    queued: Sample<RunView>,
    waiting: Sample<RunView>,
    reminders: Sample<ReminderView>,
}

/// The first few of a list.
#[derive(Serialize)]
struct Sample<Item> {
    count: usize,
    /// Counting stopped there, so that a glance stays quick.
    more: bool,
    items: Vec<Item>,
}

impl<Item: DeserializeOwned> Sample<Item> {
    fn of(mut items: Vec<Item>, more: bool) -> Self {
        let count = items.len();
        items.truncate(ROWS);
        Self { count, more, items }
    }

    async fn fetch(client: &Client, path: &str) -> Result<Self, Fault> {
        let is_enough = |items: &[Item]| items.len() >= limits::PAGE_ITEMS;
        let list = client.list_from(path, String::new(), is_enough).await?;
        Ok(Self::of(list.items, list.next.is_some()))
    }

    fn section(&self, tint: Tint, title: &str, table: fn(&[Item]) -> String) -> Vec<Tinted> {
        if self.items.is_empty() {
            return Vec::new();
        }
        let more = if self.more { "+" } else { "" };
        let cut = (self.count > ROWS).then(|| format!(", the first {ROWS} shown"));
        let title = format!("\n{title}: {}{more}{}", self.count, cut.unwrap_or_default());
        vec![(tint, title), (Tint::Plain, table(&self.items))]
    }
}

pub async fn run(home: &Home, output: Output) -> Result<(), Fault> {
    let client = &Client::new(home)?;
    let runs =
        async |state: RunState| Sample::fetch(client, &format!("/v1/runs?state={state}")).await;
    let service = client.get("/v1/status").await?;
    let mut reminders = client.list::<ReminderView>("/v1/reminders").await?.items;
    reminders.retain(|it| it.next_at.is_some());
    reminders.sort_by_key(|it| it.next_at);
    let glance = Glance {
        url: home.service_address().map(|address| format!("http://{address}")),
        service,
        requests: Sample::fetch(client, "/v1/approvals?state=open").await?,
        running: runs(RunState::Running).await?,
        queued: runs(RunState::Queued).await?,
        waiting: runs(RunState::Waiting).await?,
        reminders: Sample::of(reminders, false),
    };
    match output.json {
        true => output.json_line(&glance),
        false => output.tinted(&[heading(&glance), sections(&glance)].concat()),
    }
    Ok(())
}

fn heading(Glance { url, service, .. }: &Glance) -> Vec<Tinted> {
    let StatusView { version, model, tenure, paused, config, policies, troubles, .. } = service;
    let host = if *tenure == Tenure::Temporary { ", hosted by a `layby chat`" } else { "" };
    let url = url.as_deref().unwrap_or("an unknown address");
    let source = if model.scripted { "Replies come from a" } else { "The model is" };
    let refused = config.iter().filter_map(|it| it.problem.as_ref());
    let refused = refused.chain(policies.iter().filter_map(|it| it.problem.as_ref()));
    let restarts = config.iter().flat_map(|it| &it.needs_restart);
    let concerns = (paused.iter().map(output::paused))
        .chain(refused.map(|problem| format!("An edit is not in force: {problem}")))
        .chain(restarts.map(|key| format!("The edit of {key} needs a restart.")))
        .chain(troubles.iter().map(|(place, trouble)| format!("{place}: {trouble}")));
    let first = format!("Layby {version} at {url}{host}. {source} {}.", model.name);
    let concerns = concerns.map(|it| (Tint::Bad, text::one_line(&it)));
    [(Tint::Strong, first)].into_iter().chain(concerns).collect()
}

fn sections(glance: &Glance) -> Vec<Tinted> {
    let mut work = [
        glance.requests.section(Tint::Attention, "Waiting for a person", approvals::table),
        glance.running.section(Tint::Strong, "Running", runs::table),
        glance.queued.section(Tint::Strong, "Queued", runs::table),
        glance.waiting.section(Tint::Strong, "Waiting for children", runs::table),
    ]
    .concat();
    if work.is_empty() {
        work.push((Tint::Plain, "Nothing runs and nothing waits.".to_owned()));
    }
    [work, glance.reminders.section(Tint::Strong, "Reminders to come", upcoming)].concat()
}

fn upcoming(reminders: &[ReminderView]) -> String {
    let row = |it: &ReminderView| {
        let name = text::excerpt(it.name.as_ref().unwrap_or(&it.prompt), NAME_SHOWN);
        [short_id::shown(it.id), it.next_at.map(output::when).unwrap_or_default(), name]
    };
    output::table(["ID", "NEXT", "NAME"], reminders.iter().map(row))
}
