//! A job's history, as the commands for reminders and for routes show it.

use std::time::Duration;

use super::output::{self, Output};
use super::short_id::{self, ShortId};
use super::{Client, Fault};
use crate::domain::{DeliveryState, FiringStatus, RefusedView, RunState, limits, text};
use crate::http::view::{FiringView, List};

const REMARK: usize = 70;
const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Latest {
    /// How many of the latest to show
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=limits::PAGE_ITEMS as i64))]
    limit: u16,
}

/// The firings of a job that is no longer listed can be found only by their whole ids.
pub async fn history(
    client: &Client,
    path: &str,
    is_listed: bool,
    latest: Latest,
    output: Output,
) -> Result<(), Fault> {
    let list: List<FiringView> =
        client.get(&format!("{path}/history?limit={}", latest.limit)).await?;
    output.show(&list, || {
        if list.items.is_empty() {
            return "It has not fired yet.".to_owned();
        }
        let row = |it: &FiringView| {
            let delivery = it.delivery.as_ref().map_or("-", |delivery| delivery.state.as_str());
            let at = output::when(it.due_at.unwrap_or(it.at));
            let id = if is_listed { short_id::shown(it.id) } else { it.id.to_string() };
            [id, at, status(it), delivery.to_owned(), remark(it)]
        };
        let table = output::table(
            ["FIRING", "AT", "STATUS", "DELIVERY", "DETAIL"],
            list.items.iter().map(row),
        );
        // A job is often refused the same call each time.
        let mut refused: Vec<&RefusedView> = Vec::new();
        for one in list.items.iter().flat_map(|it| &it.refused) {
            if !refused
                .iter()
                .any(|seen| (&seen.tool, &seen.arguments) == (&one.tool, &one.arguments))
            {
                refused.push(one);
            }
        }
        refused.into_iter().fold(table, |all, it| format!("{all}\n\nRefused {}", refusal(it)))
    });
    Ok(())
}

pub async fn show(client: &Client, id: &ShortId, output: Output) -> Result<(), Fault> {
    let id = id.firing(client).await?;
    let firing = client.get(&format!("/v1/firings/{id}")).await?;
    output.show(&firing, || details(&firing));
    Ok(())
}

/// Shows a firing that has just begun or, with `wait`, once its run has ended or parked.
pub async fn begun(
    client: &Client,
    mut firing: FiringView,
    wait: bool,
    output: Output,
) -> Result<(), Fault> {
    while wait
        && firing.status == FiringStatus::Started
        && firing.run_state != Some(RunState::Parked)
    {
        tokio::time::sleep(POLL).await;
        firing = client.get(&format!("/v1/firings/{}", firing.id)).await?;
    }
    firing.payload = None;
    output.show(&firing, || details(&firing));
    match firing.status {
        FiringStatus::Partial if wait => Err(Fault::Shown(super::PARTIAL)),
        FiringStatus::Failed if wait => Err(Fault::Shown(1)),
        _ => Ok(()),
    }
}

pub fn status(it: &FiringView) -> String {
    let counts = it.tally.counts().map(|(name, count)| format!("{}: {count}", name.to_lowercase()));
    let skipped = (it.skipped > 1).then(|| format!("{} occurrences", it.skipped));
    let remarks: Vec<_> =
        it.reason.iter().map(ToString::to_string).chain(counts).chain(skipped).collect();
    let status = it.run_state.map_or(it.status.as_str(), RunState::as_str);
    if remarks.is_empty() {
        status.to_owned()
    } else {
        format!("{status} ({})", remarks.join(", "))
    }
}

/// For a list of jobs.
pub fn last(firing: Option<&FiringView>) -> String {
    firing.map_or("-".to_owned(), |it| {
        let failed = undelivered(it).map(|why| format!("; {why}")).unwrap_or_default();
        format!("{} {} ago{failed}", status(it), output::age(it.at))
    })
}

pub fn needs_attention(firing: Option<&FiringView>) -> bool {
    firing.and_then(undelivered).is_some()
}

fn undelivered(it: &FiringView) -> Option<String> {
    let failed = it.delivery.as_ref().filter(|it| it.state == DeliveryState::Failed)?;
    let next = failed
        .retry_at
        .map_or("given up".to_owned(), |at| format!("next try at {}", output::time(at)));
    Some(format!("delivery failed: {}; {next}", failed.error.as_ref()?))
}

fn remark(it: &FiringView) -> String {
    let output = Some(it.output.clone()).filter(|output| !output.is_empty());
    let output =
        output.map(|output| if it.scripted { format!("(script) {output}") } else { output });
    let parts = [it.event.clone(), it.note.clone(), it.detail.clone().or(output)];
    let told = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
    undelivered(it).unwrap_or_else(|| text::excerpt(&told, REMARK))
}

fn refusal(it: &RefusedView) -> String {
    let remedy = match &it.grant {
        Some(command) => {
            format!("To let this job run {}:\n    {command}", text::one_line(&it.covers.join("; ")))
        }
        None => "No grant can cover it. Only a change of the policy or the config can.".to_owned(),
    };
    format!(
        "{}: {}\n  By {}.\n  {remedy}",
        text::one_line(&it.tool),
        it.arguments,
        it.rules.join(", ")
    )
}

pub fn details(it: &FiringView) -> String {
    let delivery = it.delivery.as_ref().map(|delivery| {
        let error = delivery.error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
        let next = match (delivery.state, delivery.retry_at) {
            (DeliveryState::Failed, Some(at)) => format!("; next try at {}", output::time(at)),
            (DeliveryState::Failed, None) => "; given up".to_owned(),
            _ => String::new(),
        };
        format!("{} to {}{error}{next}", delivery.state, it.deliver)
    });
    let lines = |items: Vec<String>| items.into_iter().reduce(|all, item| all + "\n" + &item);
    output::fields(&[
        ("Firing", Some(it.id.to_string())),
        ("Job", Some(format!("{} ({})", it.title, it.job))),
        ("At", Some(output::moment(it.at))),
        ("Due", it.due_at.map(output::time)),
        ("By", it.by.as_ref().map(ToString::to_string)),
        ("Event", it.event.clone()),
        ("Sent as", it.delivery_id.clone()),
        ("Status", Some(status(it))),
        ("Cause", it.detail.clone()),
        ("Note", it.note.clone()),
        ("Waits for", lines(it.approvals.iter().map(ToString::to_string).collect())),
        ("Run", it.run.map(|run| run.to_string())),
        ("Session", it.session.map(|session| session.to_string())),
        ("Refused", lines(it.refused.iter().map(refusal).collect())),
        ("Delivery", delivery),
        ("Model", it.scripted.then(|| "a script".to_owned())),
        ("Output", Some(it.output.clone()).filter(|output| !output.is_empty())),
        ("Payload", it.payload.as_ref().map(|payload| format!("{payload:#}"))),
    ])
}
