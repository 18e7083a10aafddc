//! Trying a call or a draft. Nothing runs, and nothing is stored.

use actix_web::{HttpRequest, web};
use chrono::Utc;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;

use super::audit::{each, record};
use super::frame::{Page, Sorry};
use super::parts::{EXCERPT, badge, choice, facts, line, moment, prose, table};
use super::policies::{differences, framed, ruling, with_setting};
use super::visitor::{Form, Visitor};
use crate::config::parse_policy;
use crate::domain::{Audience, AuditFilter, FactKind, Origin, limits, parse_since, text};
use crate::policy::review::{Changed, GrantHistory, Replay, Replayed, Trial, Version, diff};
use crate::policy::{Call, Policy};

const CHANGES_LISTED: usize = 200;
const USUAL_SINCE: &str = "30d";

#[derive(Deserialize)]
struct Query {
    audience: Option<Audience>,
    command: Option<String>,
    tool: Option<String>,
    arguments: Option<String>,
    requester: Option<String>,
    agent: Option<String>,
    origin: Option<Origin>,
}

pub async fn try_call(visitor: Visitor) -> Page {
    visitor.require_sight_of_all()?;
    let query: Query = visitor.query()?;
    let audience = query.audience.unwrap_or(Audience::Team);
    let content = html! {
        form.card.filters action="/policies/try" {
            label.wide { "A shell command" input.mono name="command" value=[&query.command] placeholder="git push --force"; }
            label { "Or a tool" input.mono name="tool" value=[&query.tool] placeholder="file_write"; }
            label.most { "and its arguments" input.mono name="arguments" value=[&query.arguments] placeholder=r#"{"path": "notes.md", "content": ""}"#; }
            (choice("Audience", "audience", None, Audience::ALL, Some(&audience)))
            label { "Requester" input name="requester" value=[&query.requester] placeholder="admin"; }
            label { "Agent" input name="agent" value=[&query.agent] placeholder="none"; }
            (choice("Origin", "origin", None, Origin::ALL, query.origin.or(Some(Origin::Api)).as_ref()))
            div.row { button.primary { "Try it" } }
        }
        @if query.command.is_some() || query.tool.is_some() {
            (decide(&visitor, audience, query).unwrap_or_else(|problem| html! { div.banner.bad { (prose(&problem)) } }))
        }
    };
    framed(
        &visitor,
        "/policies/try",
        "What the gate would say of a call now, grants included. Nothing runs.",
        content,
    )
}

fn decide(visitor: &Visitor, audience: Audience, query: Query) -> Result<Markup, String> {
    let Query { command, tool, arguments, requester, agent, origin, .. } = query;
    let arguments = arguments.map(|it| serde_json::from_str(&it).map(Value::Object)).transpose();
    let arguments =
        arguments.map_err(|error| format!("The arguments are not a JSON object: {error}"))?;
    let trial = Trial {
        requester,
        agent,
        origin,
        ..Trial::written(command.as_deref(), tool.as_deref(), arguments)?
    };
    let (policy, standing) = (visitor.hub.edges.policy(audience), visitor.hub.standing());
    Ok(with_setting(visitor, |setting| {
        let caller = &setting.caller(audience, &trial);
        let call = Call { tool: &trial.tool, arguments: &trial.arguments, caller };
        let mut decision = setting.decide(&policy, &call, Some((&standing, Utc::now())));
        let bad = setting.bad_arguments(call.tool, call.arguments);
        decision.remarks.extend(bad.map(|it| {
            format!("The gate would first send these arguments back to the model: {it}.")
        }));
        decision.remarks.extend(
            setting
                .site
                .tool(call.tool)
                .is_none()
                .then(|| "There is no such tool here.".to_owned()),
        );
        let lines = |all: Vec<String>| (!all.is_empty()).then(|| prose(&all.join("\n")));
        let parts = decision.findings.iter().map(|it| {
            [
                html! { code { (text::exact(&it.part)) } },
                badge(it.effect),
                line(&it.rules.join(", ")),
            ]
        });
        html! {
            section #verdict .card { (facts([
                ("Effect", Some(badge(decision.effect))),
                ("Rules", lines(decision.rules.clone())),
                ("Remarks", lines(decision.remarks.clone())),
                ("Asks", decision.terms.as_ref().map(|it| line(&it.approvers(&caller.requester.id)))),
                ("Can grant", decision.terms.as_ref().and_then(|it| lines(it.describe_offers(call.tool)))),
                ("By grant", lines(decision.grants.iter().map(ToString::to_string).collect())),
            ])) }
            @if decision.findings.len() > 1 { (table(["Part", "Effect", "Rules"], parts)) }
        }
    }))
}

fn draft_page(
    visitor: &Visitor,
    audience: Audience,
    text: &str,
    since: &str,
    result: Markup,
) -> Page {
    let content = html! {
        (result)
        form.card.filters method="post" action="/policies/replay" data-plain {
            (visitor.proof())
            label.wide { "The draft" textarea.mono name="text" rows="18" spellcheck="false" { "\n" (text) } }
            (choice("Audience", "audience", None, Audience::ALL, Some(&audience)))
            label { "Calls since" input name="since" value=(since); }
            div.row { button.primary { "Replay" } }
        }
    };
    framed(
        visitor,
        "/policies/draft",
        "See which past calls a draft would decide differently. It is not saved.",
        content,
    )
}

pub async fn draft(visitor: Visitor) -> Page {
    visitor.require_sight_of_all()?;
    let audience = visitor.query::<Query>()?.audience.unwrap_or(Audience::Team);
    draft_page(&visitor, audience, &visitor.hub.edges.policy(audience).text, USUAL_SINCE, html! {})
}

pub async fn replay(request: HttpRequest, payload: web::Payload) -> Page {
    let (visitor, form) = Form::posted(request, payload).await?;
    visitor.require_sight_of_all()?;
    let audience = form.parsed("audience")?.unwrap_or(Audience::Team);
    let (text, since) =
        (form.get("text").unwrap_or_default(), form.get("since").unwrap_or(USUAL_SINCE));
    let policy = match text.len() <= limits::SETTINGS_FILE {
        true => {
            parse_policy(text.trim_start_matches('\u{feff}'), &visitor.hub.edges.settings().layout)
                .map_err(|it| it.to_string())
        }
        false => Err(format!("a policy can have at most {} bytes", limits::SETTINGS_FILE)),
    };
    let result = match (policy, parse_since(since, Utc::now())) {
        (Ok(policy), Ok(since)) => {
            let filter = AuditFilter {
                audience: Some(audience),
                since: Some(since),
                ..AuditFilter::default()
            };
            replayed(&visitor, audience, &policy, filter).await?
        }
        (Err(problem), _) | (_, Err(problem)) => html! { div.banner.bad { (prose(&problem)) } },
    };
    draft_page(&visitor, audience, text, since, result)
}

async fn replayed(
    visitor: &Visitor,
    audience: Audience,
    policy: &Policy,
    filter: AuditFilter,
) -> Result<Markup, Sorry> {
    let (mut grants, mut damaged, version) =
        (GrantHistory::default(), 0, Version { audience, policy });
    for kind in GrantHistory::KINDS {
        let keep = |sequence, line| {
            record(line).into_iter().for_each(|record| grants.take(sequence, record))
        };
        each(visitor, &AuditFilter { kind: Some(kind), since: None, ..filter.clone() }, keep)
            .await?;
    }
    let mut replay = Replay::new(version, CHANGES_LISTED, grants);
    let take = |sequence, line| match record(line) {
        Some(record) => with_setting(visitor, |setting| replay.take(setting, sequence, record)),
        None => damaged += 1,
    };
    each(visitor, &AuditFilter { kind: Some(FactKind::Decision), ..filter }, take).await?;
    let Replayed { replayed, changed, more_lenient, stricter, too_large, items, .. } =
        replay.report;
    let row = |it: &Changed| {
        let call = format!("{} {}", it.tool, text::describe_arguments(&it.arguments));
        let call = html! { a href={ "/audit/calls/" (it.call) } { code { (text::excerpt(&call, EXCERPT)) } } };
        [moment(it.at), line(&it.requester.0), call, ruling(&it.old), ruling(&it.new)]
    };
    let present = &visitor.hub.edges.policy(audience);
    Ok(html! {
        section #replay .card {
            h2 { (changed) " of " (replayed) " calls would be decided differently" }
            @if changed > 0 { p { (more_lenient) " more leniently, and " (stricter) " more strictly." } }
            @if changed > items.len() { p.dim { "The first " (items.len()) " are listed." } }
            @if too_large + damaged > 0 { p.dim { "Left out, as too large to record or damaged: " (too_large + damaged) "." } }
            (differences(with_setting(visitor, |it| diff(it, Version { audience, policy: present }, version))))
        }
        @if !items.is_empty() { (table(["Time (UTC)", "For", "Call", "Was", "Would be"], items.iter().map(row))) }
    })
}
