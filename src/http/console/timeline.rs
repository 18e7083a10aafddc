//! Where a run's time went, from its session's events.

use std::collections::BTreeSet;

use chrono::{TimeDelta, Utc};
use maud::{Markup, html};

use super::parts::{moment, span};
use super::visitor::Visitor;
use crate::domain::{
    ApprovalId, CallId, CallStatus, Event, EventKind, Run, Time, keywords, limits,
};
use crate::store::{StoreError, Window};

/// Of the session's events, from the run's start on.
const EVENTS_READ: usize = 5000;
/// The least share of the bar, in percent, so that a night's wait does not hide the work.
const THINNEST: f64 = 1.0;
/// The most that those least shares add up to.
const FLOORS: f64 = 30.0;

keywords! {
    Doing { Model = "model", Tool = "tool", Waiting = "waiting" }
}

#[derive(Debug, PartialEq)]
struct Stretch {
    doing: Doing,
    from: Time,
    to: Time,
    is_uncertain: bool,
}

fn stretches(began: Time, events: &[Event], now: Time) -> Vec<Stretch> {
    let (mut calls, mut asked) = (BTreeSet::<CallId>::new(), BTreeSet::<ApprovalId>::new());
    let mut waits_for_children = false;
    let begin = |doing, from| Stretch { doing, from, to: now, is_uncertain: false };
    let (mut all, mut last) = (Vec::new(), begin(Doing::Model, began));
    for Event { at, kind, .. } in events {
        match kind {
            EventKind::CallStarted { call, .. } => drop(calls.insert(*call)),
            EventKind::CallEnded { call, status, .. } => {
                calls.remove(call);
                last.is_uncertain |= *status == CallStatus::Uncertain;
            }
            EventKind::RunParked { approvals } => asked.extend(approvals),
            EventKind::ApprovalSettled { approval, .. } => drop(asked.remove(approval)),
            EventKind::RunWaiting => waits_for_children = true,
            EventKind::RunJoined => waits_for_children = false,
            EventKind::RunEnded { .. } => {
                last.to = *at;
                break;
            }
            _ => {}
        }
        let doing = match (waits_for_children || !asked.is_empty(), calls.is_empty()) {
            (true, _) => Doing::Waiting,
            (false, false) => Doing::Tool,
            (false, true) => Doing::Model,
        };
        if doing != last.doing {
            all.push(Stretch { to: *at, ..std::mem::replace(&mut last, begin(doing, *at)) });
        }
    }
    all.push(last);
    all.retain(|it| it.to > it.from || it.is_uncertain);
    all
}

/// The run's events, and the time up to which they are all.
async fn events_of(visitor: &Visitor, run: &Run) -> Result<(Vec<Event>, Option<Time>), StoreError> {
    let read = |after, limit| {
        visitor.hub.store.events(run.session(), Window { after: Some(after), limit })
    };
    // A session can be long, so the run's first event is found by halving.
    let (mut low, mut high) = (0, u64::MAX);
    while low < high {
        let middle = low + (high - low) / 2;
        match read(middle, 1).await?.items.pop() {
            Some((number, Some(event))) if event.at < run.created_at => low = number,
            _ => high = middle,
        }
    }
    let (mut own, mut after, mut reached) = (Vec::new(), Some(low), run.created_at);
    for _ in 0..EVENTS_READ / limits::PAGE_ITEMS {
        let Some(cursor) = after else { break };
        let page = read(cursor, limits::PAGE_ITEMS).await?;
        for event in page.items.into_iter().filter_map(|it| it.1) {
            reached = event.at;
            own.extend(Some(event).filter(|it| it.run == run.id));
        }
        after = page.next.filter(|_| run.ending().is_none_or(|it| reached <= it.at));
    }
    Ok((own, after.map(|_| reached)))
}

pub async fn render(visitor: &Visitor, run: &Run) -> Result<Markup, StoreError> {
    let (events, cut) = events_of(visitor, run).await?;
    let end = cut.or(run.ending().map(|it| it.at)).unwrap_or_else(Utc::now);
    let all = stretches(run.created_at, &events, end);
    let mut restarts = visitor.hub.starts().await?;
    restarts.retain(|at| (run.created_at..=end).contains(at));
    let share = |part: TimeDelta, whole: TimeDelta| {
        part.as_seconds_f64() / whole.as_seconds_f64().max(1e-9)
    };
    let weight = |it: &Stretch| {
        (100.0 * share(it.to - it.from, end - run.created_at))
            .max(THINNEST.min(FLOORS / all.len() as f64))
    };
    let (scale, mut left) = (100.0 / all.iter().map(weight).sum::<f64>(), 0.0);
    let placed: Vec<_> = all
        .iter()
        .map(|it| {
            let width = weight(it) * scale;
            left += width;
            (it, left - width, width)
        })
        .collect();
    let percent = |value: f64| format!("{value:.3}%");
    let total = |doing| all.iter().filter(|it| it.doing == doing).map(|it| it.to - it.from).sum();
    Ok(html! {
        section #timeline .card {
            h2 { "Timeline" }
            svg.timeline width="100%" height="40" role="img" aria-label="The run's time, as the figures below" {
                @for (it, left, width) in &placed {
                    rect class=(if it.is_uncertain { "uncertain" } else { it.doing.as_str() }) x=(percent(*left)) width=(percent(*width)) y="8" height="24" {
                        title { (it.doing) ", " (span(it.to - it.from)) @if it.is_uncertain { ", uncertain" } }
                    }
                    @for at in restarts.iter().filter(|at| (it.from..it.to).contains(*at)) {
                        rect.restart x=(percent(left + width * share(*at - it.from, it.to - it.from))) width="3" height="40" { title { "restart" } }
                    }
                }
            }
            p.legend {
                @for doing in Doing::ALL { span class=(doing) { (doing) " " strong { (span(total(*doing))) } } }
                @for at in &restarts { span.restart { "restart at " (moment(*at)) " UTC" } }
            }
            @if let Some(cut) = cut { p.dim { "Its session is too busy to follow past " (moment(cut)) " UTC." } }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::ApprovalState;
    use crate::domain::sample::id;

    #[test]
    fn thinking_waiting_and_tools_are_told_apart() {
        let at = |second| Time::from_timestamp(second, 0).unwrap();
        let (call, tool, approval) = (id(1), String::new(), id(2));
        let events = [
            (2, EventKind::RunParked { approvals: vec![approval] }),
            (60, EventKind::ApprovalSettled { approval, state: ApprovalState::Approved, by: None }),
            (60, EventKind::CallStarted { call, tool: tool.clone() }),
            (65, EventKind::CallEnded { call, tool, status: CallStatus::Uncertain }),
        ];
        let events = events.map(|(second, kind)| Event {
            at: at(second),
            run: id(3),
            spawn_call: None,
            kind,
        });
        let found = stretches(at(0), &events, at(70));
        let found: Vec<_> = found
            .iter()
            .map(|it| (it.doing, (it.to - it.from).num_seconds(), it.is_uncertain))
            .collect();
        assert_eq!(
            found,
            [
                (Doing::Model, 2, false),
                (Doing::Waiting, 58, false),
                (Doing::Tool, 5, true),
                (Doing::Model, 5, false)
            ]
        );
    }
}
