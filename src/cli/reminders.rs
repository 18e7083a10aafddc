use chrono::{SecondsFormat, Utc};
use clap::Subcommand;
use serde_json::{Value, json};

use super::firings::{self, Latest};
use super::output::{self, Output};
use super::short_id::{self, ShortId};
use super::{Client, Fault};
use crate::config::{ConfigError, Home, Outline};
use crate::domain::{
    Allowance, Audience, Budget, Late, Money, NewReminder, Recipient, ReminderAction, ReminderId,
    ReminderState, Schedule, Span, Zone, limits, text,
};
use crate::http::view::ReminderView;

#[derive(Subcommand)]
pub enum Command {
    /// Schedule a prompt
    Create(Box<New>),
    /// List reminders, oldest first
    List {
        /// Those that are done too
        #[arg(long)]
        all: bool,
    },
    /// Show one reminder
    Show {
        /// The reminder's name or id
        id: String,
    },
    /// Fire it now, whatever its schedule
    Run {
        /// The reminder's name or id
        id: String,
        /// Wait until its run has ended or parked
        #[arg(long)]
        wait: bool,
    },
    /// Keep it from firing
    Pause {
        /// The reminder's name or id
        id: String,
    },
    /// Let it fire again
    Resume {
        /// The reminder's name or id
        id: String,
    },
    /// Remove it and its grants; its history stays
    Delete {
        /// The reminder's name or id
        id: String,
    },
    /// Show when it fired, how that went and what was refused, newest first
    History {
        /// The reminder's name or id
        id: String,
        #[command(flatten)]
        latest: Latest,
    },
    /// Show one entry of a history, with its output
    Firing {
        /// The firing's id, or its end
        id: ShortId,
    },
    /// Print the next times of a schedule; needs no service
    Preview {
        /// As for `create`
        schedule: String,
        /// An IANA time zone [default: the config's, or UTC]
        #[arg(long)]
        zone: Option<Zone>,
        /// Times after this one [default: now]
        #[arg(long, value_name = "TIME")]
        from: Option<String>,
        /// How many times to print
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..=limits::PAGE_ITEMS as i64))]
        count: u16,
    },
}

#[derive(clap::Args)]
pub struct New {
    /// "in 30m", "2027-03-01 09:00", "every 5m", or cron such as "0 9 * * 1-5"
    schedule: String,
    /// What to do when it fires
    prompt: String,
    /// For lists and prompts [default: the start of the prompt]
    #[arg(long)]
    name: Option<String>,
    /// An IANA time zone [default: the config's, or UTC]
    #[arg(long)]
    zone: Option<Zone>,
    /// Such as 30d, or a date [default: never]
    #[arg(long, value_name = "TIME")]
    expires: Option<String>,
    /// Whose policy its runs have [default: the session's, or personal]
    #[arg(long)]
    audience: Option<Audience>,
    /// The session that it belongs to
    #[arg(long, value_name = "ID")]
    session: Option<ShortId>,
    /// Run in that session, not in a fresh one
    #[arg(long, requires = "session")]
    in_session: bool,
    /// none, session:<id>, webhook:<name>, or a chat such as slack:C01 or slack:@U01 [default: the session, or none]
    #[arg(long, value_name = "PLACE")]
    deliver: Option<Recipient>,
    /// Exit 0 wakes the model, with the output; exit 1 does not
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// After downtime, `run` once or `skip` [default: run]
    #[arg(long)]
    late: Option<Late>,
    /// For each run [default: 1h]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// For each run, with its children
    #[arg(long, value_name = "N")]
    budget_tokens: Option<u64>,
    /// For each run, with its children
    #[arg(long, value_name = "AMOUNT", value_parser = |text: &str| serde_json::from_str::<Money>(text).map_err(|_| "it is no amount such as 0.50"))]
    budget_cost: Option<Money>,
}

impl New {
    async fn into_request(self, client: &Client) -> Result<NewReminder, Fault> {
        let (tokens, cost) = (self.budget_tokens, self.budget_cost);
        let session = match self.session {
            Some(id) => Some(id.session(client).await?),
            None => None,
        };
        Ok(NewReminder {
            schedule: self.schedule,
            prompt: self.prompt,
            name: self.name,
            zone: self.zone,
            expires: self.expires,
            in_session: Some(self.in_session),
            check: self.check,
            late: self.late,
            deliver: self.deliver,
            audience: self.audience,
            timeout: self.timeout,
            budget: (tokens.is_some() || cost.is_some()).then_some(Allowance { tokens, cost }),
            session,
        })
    }
}

pub async fn run(home: &Home, command: Command, output: Output) -> Result<(), Fault> {
    let client = || Client::new(home);
    let find = async |written: String| find(&client()?, &written).await;
    let path = async |id| find(id).await.map(|id| format!("/v1/reminders/{id}"));
    let change = async |id, action: ReminderAction| {
        let path = format!("{}/{action}", path(id).await?);
        client()?.post::<ReminderView>(&path, &json!({})).await
    };
    let reminder: ReminderView = match command {
        Command::Create(new) => {
            let client = client()?;
            client.post("/v1/reminders", &new.into_request(&client).await?).await?
        }
        Command::Show { id } => client()?.get(&path(id).await?).await?,
        Command::Pause { id } => change(id, ReminderAction::Pause).await?,
        Command::Resume { id } => change(id, ReminderAction::Resume).await?,
        Command::Delete { id } => {
            let id = find(id).await?;
            let deleted: Value =
                client()?.post(&format!("/v1/reminders/{id}/delete"), &json!({})).await?;
            output.show(&deleted, || format!("deleted {id}"));
            return Ok(());
        }
        Command::Run { id, wait } => {
            let client = client()?;
            let firing = client.post(&format!("{}/run", path(id).await?), &json!({})).await?;
            return firings::begun(&client, firing, wait, output).await;
        }
        Command::List { all } => return list(&client()?, all, output).await,
        Command::History { id, latest } => {
            let (client, path) = (client()?, path(id).await?);
            let is_listed = client.download(&path).await.is_ok();
            return firings::history(&client, &path, is_listed, latest, output).await;
        }
        Command::Firing { id } => return firings::show(&client()?, &id, output).await,
        Command::Preview { schedule, zone, from, count } => {
            let zone = zone.map_or_else(|| Outline::load(home).map(|it| it.zone), Ok)?;
            return Ok(preview(&schedule, zone, from, count.into(), output)?);
        }
    };
    output.show(&reminder, || details(&reminder));
    Ok(())
}

/// Of several with one name, only those that are not done count. A whole id needs no search.
pub async fn find(client: &Client, written: &str) -> Result<ReminderId, Fault> {
    if let Ok(id) = written.trim().parse() {
        return Ok(id);
    }
    let mut named = client.list::<ReminderView>("/v1/reminders").await?.items;
    named.retain(|it| {
        it.name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(written.trim()))
    });
    if named.iter().any(|it| it.state != ReminderState::Done) {
        named.retain(|it| it.state != ReminderState::Done);
    }
    match (named.as_slice(), written.parse::<ShortId>()) {
        ([only], _) => Ok(only.id),
        ([], Ok(short)) => short.reminder(client).await,
        ([], Err(_)) => Err(Fault::NotFound(format!("no reminder is named `{written}`"))),
        (_, _) => {
            Err(ConfigError::new(written, "several reminders have that name; give an id").into())
        }
    }
}

fn preview(
    written: &str,
    zone: Zone,
    from: Option<String>,
    count: usize,
    output: Output,
) -> Result<(), ConfigError> {
    let now = Utc::now();
    let read = |from: String| {
        let moment = zone.moment(&from, now).or_else(|| zone.moment(&format!("{from} 00:00"), now));
        moment.ok_or_else(|| {
            ConfigError::new(
                "--from",
                format!("`{from}` is not a time such as 2027-03-01T09:00:00Z"),
            )
        })
    };
    let from = from.map_or(Ok(now), read)?;
    let schedule = Schedule::parse(written, zone, from)
        .map_err(|problem| ConfigError::new("the schedule", problem))?;
    let times: Vec<_> = std::iter::successors(schedule.after(from), |last| schedule.after(*last))
        .take(count)
        .collect();
    let items: Vec<_> =
        times.iter().map(|at| zone.local(*at).to_rfc3339_opts(SecondsFormat::Secs, true)).collect();
    output.show(&json!({"items": items}), || {
        let lines = times.iter().map(|at| zone.show(*at)).reduce(|all, line| all + "\n" + &line);
        lines.unwrap_or_else(|| format!("It is never due after {}.", zone.show(from)))
    });
    Ok(())
}

async fn list(client: &Client, all: bool, output: Output) -> Result<(), Fault> {
    let mut list = client.list::<ReminderView>("/v1/reminders?").await?;
    // One whose output is stuck is not finished with.
    list.items.retain(|it| {
        all || it.state != ReminderState::Done || firings::needs_attention(it.last.as_ref())
    });
    let row = |it: &ReminderView| {
        [
            short_id::shown(it.id),
            text::excerpt(it.name.as_ref().unwrap_or(&it.prompt), limits::LABEL / 2),
            it.schedule.clone(),
            it.state.to_string(),
            it.next_at.map_or("-".to_owned(), |next| output::when_or(next, |at| it.zone.show(at))),
            firings::last(it.last.as_ref()),
        ]
    };
    output.show(&list, || match list.items.as_slice() {
        [] => "No reminders.".to_owned(),
        items => output::table(
            ["ID", "NAME", "SCHEDULE", "STATE", "NEXT", "LAST"],
            items.iter().map(row),
        ),
    });
    Ok(())
}

fn details(it: &ReminderView) -> String {
    let paused = it
        .pause_reason
        .as_ref()
        .map(|why| format!(": {}", text::one_line(why.trim_start_matches("paused "))));
    let held = (it.state == ReminderState::Held).then(|| {
        ": a child's request is open in its session; `layby approvals` lists it".to_owned()
    });
    let budget = it.budget.and_then(|allowance| {
        let Budget { tokens, cost, .. } = allowance.into_budget(None);
        let limits = [
            tokens.map(|tokens| format!("{tokens} tokens")),
            cost.map(|cost| format!("a cost of {cost}")),
        ];
        limits.into_iter().flatten().reduce(|all, limit| all + ", " + &limit)
    });
    let session = it.session.filter(|_| it.in_session);
    output::fields(&[
        ("Reminder", Some(it.id.to_string())),
        ("Name", it.name.as_deref().map(text::one_line)),
        ("State", Some(format!("{}{}", it.state, paused.or(held).unwrap_or_default()))),
        ("Schedule", Some(format!("{} ({})", it.schedule, it.zone))),
        ("Next", it.next_at.map(|next| it.zone.show(next))),
        ("Expires", it.expires_at.map(|end| it.zone.show(end))),
        ("If late", Some(it.late.to_string())),
        ("Creator", Some(format!("{} ({})", it.creator, it.audience))),
        (
            "Runs in",
            Some(session.map_or("a fresh session".to_owned(), |id| format!("session {id}"))),
        ),
        ("Output to", Some(it.deliver.to_string())),
        ("Timeout", it.timeout.map(|span| span.to_string())),
        ("Budget", budget),
        ("Last", it.last.as_ref().map(|last| firings::last(Some(last)))),
        ("Check", it.check.clone()),
        ("Prompt", Some(it.prompt.clone())),
    ])
}
