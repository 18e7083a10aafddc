//! A run's messages, with each call folded over its result.

use std::ops::Range;

use maud::{Markup, html};

use super::parts::{EXCERPT, badge, code, line, prose};
use super::visitor::Visitor;
use crate::domain::{CallStatus, Message, Reply, Run, Stage, ToolCall, ToolResult, text};
use crate::store::{Result, StoreError};

/// Of one message. The run's log file has the rest.
const MESSAGE_BYTES: usize = 32 * 1024;

fn bounded(words: &str) -> std::borrow::Cow<'_, str> {
    text::ends(words, MESSAGE_BYTES)
}

async fn messages(visitor: &Visitor, run: &Run, positions: Range<u32>) -> Result<Vec<Message>> {
    match visitor.hub.store.messages(run.id, positions).await {
        Err(damage @ StoreError::Damaged(_)) => Ok(vec![Message::Note(damage.to_string())]),
        read => read,
    }
}

/// The start of what it was asked.
pub async fn topic(visitor: &Visitor, run: &Run) -> Result<String> {
    if let Some(label) = run.child().and_then(|it| it.label.as_ref()).or(run
        .authority
        .cause
        .as_ref()
        .filter(|_| run.lineage.is_empty())
        .map(|it| &it.title))
    {
        return Ok(text::excerpt(label, EXCERPT));
    }
    if is_notice(run) {
        return Ok("A child's report".to_owned());
    }
    let first = messages(visitor, run, 0..run.message_count.min(2)).await?;
    let opening = first
        .iter()
        .find_map(|it| if let Message::Opening { text, .. } = it { Some(text) } else { None });
    Ok(opening.map_or("No message".to_owned(), |it| text::excerpt(it, EXCERPT)))
}

/// The tools that it runs or waits on.
pub async fn current_tools(visitor: &Visitor, run: &Run) -> Result<Vec<String>> {
    let Some(batch) = run.batch().filter(|it| !it.stages.is_empty()) else { return Ok(Vec::new()) };
    let Some(Message::Reply(reply)) =
        messages(visitor, run, batch.reply..batch.reply + 1).await?.pop()
    else {
        return Ok(Vec::new());
    };
    let stages = reply.calls.into_iter().zip(&batch.stages);
    Ok(stages
        .filter(|(_, stage)| !matches!(stage, Stage::Done | Stage::Ready(_)))
        .map(|it| it.0.tool)
        .collect())
}

fn is_notice(run: &Run) -> bool {
    run.turn().is_some_and(|turn| turn.notice.is_some())
}

pub async fn render(visitor: &Visitor, run: &Run, positions: Range<u32>) -> Result<Markup> {
    let (is_last, all) =
        (positions.end >= run.message_count, messages(visitor, run, positions).await?);
    let result_of = |wanted: &ToolCall| {
        all.iter().find_map(|it| match it {
            Message::Result { call, result } if *call == wanted.id => Some(result),
            _ => None,
        })
    };
    let replies = || {
        all.iter().filter_map(|it| if let Message::Reply(reply) = it { Some(reply) } else { None })
    };
    let has_call = |id| replies().flat_map(|it| &it.calls).any(|it| it.id == id);
    let folded = |title: &str, words: &str| html! { details.call { summary { span.dim { (title) } } (code(&bounded(words))) } };
    let ending = run.ending().filter(|_| is_last);
    Ok(html! {
        @for message in &all {
            @match message {
                Message::Opening { text, .. } if is_notice(run) => (folded("A child has reported", text)),
                Message::Opening { text, .. } => div.said.person {
                    span.by { @if run.child().is_some() { "Task" } @else { (line(&run.authority.requester.0)) } }
                    (prose(&bounded(text)))
                },
                Message::Reply(reply) => {
                    @if !reply.text.trim().is_empty() { (said(run, Some(reply), &reply.text)) }
                    @for it in &reply.calls { (call(it, result_of(it))) }
                }
                Message::Result { call, result } if !has_call(*call) => (folded(&format!("An earlier call's result: {}", result.status), &result.text)),
                Message::Heard(text) => (folded("It was told", text)),
                Message::Note(text) => (folded("A note from the service", text)),
                Message::Summary(text) => (folded("What came before was summarised", text)),
                Message::Inherited(_) => p.dim { "It goes on from an earlier conversation." },
                Message::Result { .. } | Message::Meanwhile { .. } => {}
            }
        }
        @if let Some(ending) = ending {
            @if !ending.output.trim().is_empty() && !replies().any(|it| it.text.trim() == ending.output.trim()) { (said(run, None, &ending.output)) }
            @if let Some(failure) = &ending.failure { div.banner.bad { (badge(ending.outcome())) (prose(&failure.to_string())) } }
            @if let Some(footer) = &ending.footer { div.footer { (prose(footer)) } }
        }
    })
}

fn said(run: &Run, reply: Option<&Reply>, words: &str) -> Markup {
    let model = reply.map(|it| &it.model).or(run.model.as_ref());
    html! {
        div.said.agent {
            span.by {
                (line(run.agent().unwrap_or("Layby")))
                @if model.is_some_and(|it| it.scripted) { " " (badge("a script, not a model")) }
            }
            (prose(&bounded(words)))
        }
    }
}

fn call(call: &ToolCall, result: Option<&ToolResult>) -> Markup {
    let arguments = crate::domain::words::arguments(&call.arguments);
    let is_uncertain = result.is_some_and(|it| it.status == CallStatus::Uncertain);
    html! {
        details.call.uncertain[is_uncertain] id={ "call-" (call.id) } open[is_uncertain] {
            summary {
                code { (line(&call.tool)) }
                span.gist { (text::excerpt(&arguments, EXCERPT)) }
                @if let Some(result) = result { (badge(result.status)) }
            }
            (code(&bounded(&arguments)))
            @if let Some(result) = result { (code(&bounded(&result.text))) }
        }
    }
}
