//! The audit, for admins and auditors.

use actix_web::http::{StatusCode, header};
use actix_web::web::Bytes;
use futures_util::{TryStreamExt, stream};
use maud::{Markup, Render, html};

use super::frame::{Freshness, Page, Section, guarded, page};
use super::parts::{
    EXCERPT, ROWS, badge, choice, empty, facts, heading, line, moment, pager, prose, run_link,
    table, window,
};
use super::visitor::Visitor;
use crate::domain::story::Evidence;
use crate::domain::verify::{Flaw, Verifier};
use crate::domain::{
    Audience, AuditFilter, AuditLine, AuditRecord, CallStatus, Fact, FactKind, Permission, limits,
    text, words,
};
use crate::http::audit::read_query;
use crate::http::problem::{Code, Problem};
use crate::http::view::audit_json;
use crate::store::{Result, StoreError, Window};

fn whole_page(after: u64) -> Window<u64> {
    Window { after: Some(after), limit: limits::PAGE_ITEMS }
}

/// Hands over each record that the filter admits, oldest first. A damaged one is `None`.
pub async fn each(
    visitor: &Visitor,
    filter: &AuditFilter,
    mut take: impl FnMut(u64, Option<AuditLine>),
) -> Result<()> {
    let mut after = Some(0);
    while let Some(cursor) = after {
        let page = visitor.hub.store.audit(filter, whole_page(cursor)).await?;
        page.items.into_iter().for_each(|(sequence, line)| take(sequence, line));
        after = page.next;
        // This thread serves others too.
        tokio::task::yield_now().await;
    }
    Ok(())
}

pub fn record(line: Option<AuditLine>) -> Option<AuditRecord> {
    Some(line?.entry()?.record)
}

pub fn rows(records: Vec<(u64, Option<AuditLine>)>) -> Markup {
    let row = |(sequence, stored): (u64, Option<AuditLine>)| {
        let Some(AuditRecord { at, requester, fact, .. }) = record(stored) else {
            return [sequence.render(), html! {}, html! {}, html! {}, badge("damaged")];
        };
        let sentence = html! {
            @if let Some(effect) = fact.effect() { (badge(effect)) " " }
            @if let Fact::CallEnded { status: status @ CallStatus::Uncertain, .. } = &fact { (badge(status)) " " }
            (text::excerpt(&words::sentence(&fact), 3 * EXCERPT))
            @if let Fact::Decision { arguments: Some(arguments), .. } = &fact { br; code { (text::excerpt(&words::arguments(arguments), EXCERPT)) } }
        };
        let tool = html! {
            @if let Some(call) = fact.call() { a href={ "/audit/calls/" (call) } { (line(fact.tool().unwrap_or("call"))) } }
        };
        [
            sequence.render(),
            moment(at),
            line(&requester.map(|it| it.0).unwrap_or_default()),
            tool,
            sentence,
        ]
    };
    table(["#", "Time (UTC)", "For", "Call", "What"], records.into_iter().map(row))
}

fn filter(visitor: &Visitor) -> std::result::Result<AuditFilter, Problem> {
    visitor.require_sight_of_all()?;
    Ok(read_query(visitor.query()?).map_err(Problem::bad_request)?.0)
}

pub async fn list(visitor: Visitor) -> Page {
    let (filter, store) = (filter(&visitor)?, &visitor.hub.store);
    let found = store.latest_audit(&filter, window(&visitor, ROWS)?).await?;
    let (heads, key) = (store.audit_heads().await?, visitor.hub.edges.audit_key());
    let is_sealed = !heads.is_empty() && heads.iter().all(|head| key.sealed_head(head));
    let given: Vec<(String, String)> = visitor.query()?;
    let written = |name: &str| given.iter().find(|it| it.0 == name).map(|it| &it.1);
    let field = |label: &str, name: &str, hint: &str| html! { label { (label) input name=(name) value=[written(name)] placeholder=(hint); } };
    let content = html! {
        (heading("Audit", "Every decision, answer and call, newest first. A call's name opens its story."))
        p class={ "banner " (if is_sealed { "good" } else { "bad" }) } {
            @if !is_sealed { "This home's key does not vouch for the end of the chain. " }
            @else if let [head] = heads.as_slice() { "The chain ends at record " (head.end.sequence) ", and this home's key seals that end. " }
            @else { "The nodes have written " (heads.len()) " chains, and this home's key seals the end of each. " }
            a href="/audit/verify" { "Verify every record" }
        }
        form.card.filters action="/audit" {
            (field("Person", "person", "anyone")) (field("Tool", "tool", "any"))
            (choice("Kind", "kind", Some("any"), FactKind::ALL, filter.kind.as_ref()))
            (choice("Effect", "effect", Some("any"), Permission::ALL, filter.effect.as_ref()))
            (choice("Audience", "audience", Some("any"), Audience::ALL, filter.audience.as_ref()))
            (field("Since", "since", "7d, or a date")) (field("Until", "until", "now"))
            @for (label, name) in [("Session", "session"), ("Run", "run"), ("Call", "call"), ("Request", "approval"), ("Grant", "grant")] {
                @if written(name).is_some() { (field(label, name, "")) }
            }
            div.row { button.primary { "Filter" } button formaction="/audit/export" { "Export" } }
        }
        @if found.items.is_empty() {
            (empty("No record here fits", html! { @if found.next.is_some() { "Older ones may." } @else { a href="/audit" { "Clear the filters." } } }))
        } @else { (rows(found.items)) }
        (pager(&visitor, found.next, "Older records"))
    };
    page(&visitor, Section::Audit, Freshness::Still, "Audit", content)
}

pub async fn story(visitor: Visitor) -> Page {
    visitor.require_sight_of_all()?;
    let mut evidence = Evidence::on(visitor.id("call")?);
    while let Some(filter) = evidence.wanted() {
        let keep = |sequence, line| match record(line) {
            Some(record) => drop(evidence.records.insert(sequence, record)),
            None => drop(evidence.damaged.insert(sequence)),
        };
        each(&visitor, &filter, keep).await?;
    }
    let story = evidence.story().map_err(|why| Problem::new(Code::NotFound, why))?;
    let summary =
        story.summary().into_iter().map(|(label, value)| (label, value.map(|it| prose(&it))));
    let steps = story
        .records
        .iter()
        .map(|it| [it.sequence.render(), moment(it.record.at), line(&it.summary)]);
    let content = html! {
        (heading("One call's story", html! {
            @if let Some(status) = story.status { (badge(status)) " " }
            "From the audit alone. " @if let Some(run) = story.run { (run_link(run, "Open its run.")) }
        }))
        section.card { (facts(summary)) }
        (table(["#", "Time (UTC)", "What"], steps))
    };
    page(&visitor, Section::Audit, Freshness::Still, "One call's story", content)
}

pub async fn verify(visitor: Visitor) -> Page {
    visitor.require_sight_of_all()?;
    let (store, key) = (&visitor.hub.store, visitor.hub.edges.audit_key());
    let mut verifier = Verifier::new(Some(key), &store.audit_heads().await?, &[]);
    each(&visitor, &AuditFilter::default(), |sequence, line| {
        verifier.take(sequence, line.as_ref())
    })
    .await?;
    let (mut report, mut after) = (verifier.finish(&store.audit_heads().await?), Some(0));
    while let Some(cursor) = after {
        let missed = store.audit_unindexed(whole_page(cursor)).await?;
        missed.items.into_iter().for_each(|it| report.add(it, it, Flaw::Unindexed));
        after = missed.next;
        tokio::task::yield_now().await;
    }
    let content = html! {
        (heading("The audit's chain", html! { "The service has checked itself. " code { "layby audit verify" } " checks it from outside, and against checkpoints." }))
        div class={ "banner " (if report.ok { "good" } else { "bad" }) } { (prose(&report.to_string())) }
    };
    page(&visitor, Section::Audit, Freshness::Still, "The audit's chain", content)
}

/// As JSON Lines, in the bytes that were hashed.
pub async fn export(visitor: Visitor) -> Page {
    let start = (filter(&visitor)?, visitor.hub.clone(), Some(0));
    let pages = stream::try_unfold(start, async |(filter, hub, after)| {
        let Some(after) = after else { return Ok::<_, StoreError>(None) };
        let page = hub.store.audit(&filter, whole_page(after)).await?;
        let lines: String = page
            .items
            .iter()
            .flat_map(|(sequence, line)| [audit_json(*sequence, line.as_ref()), "\n".into()])
            .collect();
        Ok(Some((Bytes::from(lines), (filter, hub, page.next))))
    });
    Ok(guarded(StatusCode::OK)
        .content_type("application/x-ndjson")
        .insert_header((header::CONTENT_DISPOSITION, "attachment; filename=\"audit.jsonl\""))
        // An empty chunk would read as the end of the body.
        .streaming(pages.try_filter(|chunk| std::future::ready(!chunk.is_empty()))))
}
