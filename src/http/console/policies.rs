//! The policies in force, their past, and the grants.

use actix_web::{HttpRequest, web};
use maud::{Markup, Render, html};
use serde::Deserialize;

use super::audit::{self, record};
use super::frame::{Freshness, Page, Section, back, page};
use super::parts::{
    ROWS, badge, code, empty, heading, line, link, moment, pager, prose, table, tabs, when, window,
};
use super::visitor::{Form, Visitor};
use crate::config::parse_policy;
use crate::domain::{Audience, AuditFilter, AuditLine, Fact, FactKind, Permission, text, words};
use crate::http::grants;
use crate::http::view::GrantView;
use crate::policy::review::{Difference, Ruling, Setting, Trial, Version, diff};
use crate::store::Window;

const RECENT_USES: usize = 20;
const VERSIONS: usize = 10;

pub fn with_setting<T>(visitor: &Visitor, look: impl FnOnce(&Setting) -> T) -> T {
    let settings = visitor.hub.edges.settings();
    let (roster, delegation) =
        (&settings.config.people.roster(), settings.config.delegation.enabled);
    visitor.hub.edges.with_site(&settings, |site| look(&Setting { site, roster, delegation }))
}

pub fn framed(visitor: &Visitor, tab: &str, about: impl Render, content: Markup) -> Page {
    let all = [
        ("/policies", "Matrix"),
        ("/policies/try", "Try a call"),
        ("/policies/versions", "Versions"),
        ("/policies/draft", "Replay a draft"),
        ("/grants", "Grants"),
    ];
    let title = if visitor.person.sees_all() { "Policies" } else { "Grants" };
    let content = html! {
        (heading(title, about))
        @if visitor.person.sees_all() { (tabs("Policy pages", tab, all.map(|(path, name)| (path.to_owned(), name.to_owned())))) }
        (content)
    };
    page(visitor, Section::Policies, Freshness::Still, title, content)
}

pub async fn matrix(visitor: Visitor) -> Page {
    visitor.require_sight_of_all()?;
    let (edges, window) = (&visitor.hub.edges, window::<usize>(&visitor, 2 * ROWS)?);
    let policies: Vec<_> = Audience::ALL.iter().map(|it| (*it, edges.policy(*it))).collect();
    let problems: Vec<_> =
        Audience::ALL.iter().filter_map(|it| edges.policy_problem(*it)).collect();
    let (standing, now, from) =
        (visitor.hub.standing(), chrono::Utc::now(), window.after.unwrap_or(0));
    let counted = |count: usize, noun: &str| html! { @if count > 0 { span.dim { " +" (count) " " (noun) @if count > 1 { "s" } } } };
    let content = with_setting(&visitor, |setting| {
        html! {
            @for problem in &problems { div.banner.bad { "This edit is not in force:" (prose(&problem.to_string())) } }
            table.matrix {
                thead { tr { th scope="col" { "Tool" } @for audience in Audience::ALL { th scope="col" { (audience) } } } }
                tbody { @for tool in setting.site.tools.iter().skip(from).take(window.limit).map(|it| &it.spec.name) {
                    tr {
                        th scope="row" { code { (line(tool)) } }
                        @for (audience, policy) in &policies {
                            @let effect = setting.usual_effect(Version { audience: *audience, policy }, tool);
                            td { a href=(link("/policies/tool", &[("audience", audience.as_str()), ("tool", tool)])) {
                                (badge(effect.unwrap_or(Permission::Deny)))
                                @if effect.is_some() {
                                    (counted(policy.rules_for(tool, setting).len(), "rule"))
                                    (counted(standing.grants().filter(|it| it.audience == *audience && it.tool == *tool && it.is_live(now)).count(), "grant"))
                                }
                            } }
                        }
                    }
                } }
            }
            (pager(&visitor, Some(from.saturating_add(window.limit)).filter(|it| *it < setting.site.tools.len()), "More tools"))
        }
    });
    framed(
        &visitor,
        "/policies",
        "What a call gets unless a rule says otherwise. A cell opens its rules, grants and recent use.",
        content,
    )
}

#[derive(Deserialize)]
struct Cell {
    audience: Audience,
    tool: String,
}

pub async fn cell(visitor: Visitor) -> Page {
    visitor.require_sight_of_all()?;
    let Cell { audience, tool } = visitor.query()?;
    let policy = &visitor.hub.edges.policy(audience);
    let (effect, ids) = with_setting(&visitor, |it| {
        (it.usual_effect(Version { audience, policy }, &tool), policy.rules_for(&tool, it))
    });
    let rules = policy.rule_summaries().into_iter().filter(|it| ids.contains(&it.id));
    let rules = rules.map(|it| {
        [line(&it.id), badge(it.effect), html! { code { (line(&it.matches)) } }, line(&it.terms)]
    });
    let given =
        grants::page(&visitor, Some(audience), false, Window { after: None, limit: usize::MAX })
            .items;
    let given: Vec<_> = given.into_iter().filter(|it| it.grant.tool == tool).take(ROWS).collect();
    let filter = AuditFilter {
        audience: Some(audience),
        tool: Some(tool.clone()),
        kind: Some(FactKind::Decision),
        ..AuditFilter::default()
    };
    let recent =
        visitor.hub.store.latest_audit(&filter, Window { after: None, limit: RECENT_USES }).await?;
    let query = [("audience", audience.as_str()), ("tool", &tool)];
    let content = html! {
        h2 { "Rules" }
        @if ids.is_empty() { p.dim { "No rule is about this tool." } } @else { (table(["Rule", "Effect", "Matches", "Terms"], rules)) }
        p.dim { "Where a rule does not say who is asked, it is " (line(&policy.default_approvers())) ". " a href=(link("/policies/try", &query)) { "Try a call." } }
        h2 { "Grants" }
        @if given.is_empty() { p.dim { "Nobody has granted any of it." } } @else { (grant_rows(&visitor, &given)) }
        h2 { "Recent use" }
        @if recent.items.is_empty() { p.dim { "No recent call." } } @else { (audit::rows(recent.items)) }
        p { a href=(link("/audit", &query)) { "All of it in the audit" } }
    };
    let about = html! { code { (line(&tool)) } " in " (audience) " sessions: " (badge(effect.unwrap_or(Permission::Deny))) " unless a rule says otherwise." };
    framed(&visitor, "/policies", about, content)
}

fn grant_rows(visitor: &Visitor, grants: &[GrantView]) -> Markup {
    let row = |GrantView { grant, covers }: &GrantView| {
        [
            line(&text::exact(covers)),
            line(grant.audience.as_str()),
            html! { (line(&grant.given_by.0)) ", " (when(grant.given_at)) },
            html! { (grant.uses) @if let Some(at) = grant.last_used_at { ", last " (when(at)) } },
            grant.expires_at.map_or("never".render(), when),
            html! { @if !visitor.person.is_auditor() {
                form id={ "revoke-" (grant.id) } method="post" action={ "/grants/" (grant.id) "/revoke" } { (visitor.proof()) button.danger { "Revoke" } }
            } },
        ]
    };
    table(["Covers", "Audience", "Given by", "Uses", "Expires", "Action"], grants.iter().map(row))
}

pub async fn grants(visitor: Visitor) -> Page {
    let given = grants::page(&visitor, None, false, window(&visitor, ROWS)?);
    let content = html! {
        @if given.items.is_empty() { (empty("No grants", html! { "One is stored when someone approves a call and asks not to be asked again." })) }
        @else { (grant_rows(&visitor, &given.items)) }
        (pager(&visitor, given.next, "Newer grants"))
    };
    framed(
        &visitor,
        "/grants",
        "Stored consent. A call that a grant covers runs without asking.",
        content,
    )
}

pub async fn revoke(request: HttpRequest, payload: web::Payload) -> Page {
    let (visitor, _) = Form::posted(request, payload).await?;
    visitor.require_say()?;
    visitor.hub.clone().revoke_grant(visitor.id("grant")?, visitor.person.clone(), None).await?;
    back(&visitor.request)
}

pub fn ruling(Ruling { effect, rules }: &Ruling) -> Markup {
    html! { (badge(effect)) " " span.dim { (line(&rules.join(", "))) } }
}

fn caller(trial: &Trial) -> Markup {
    html! {
        @if let Some(requester) = &trial.requester { " for " (line(requester)) }
        @if let Some(agent) = &trial.agent { " by " (line(agent)) }
        @if trial.depth() > 0 { " at depth " (trial.depth()) }
        @if let Some(origin) = trial.origin { " from " (origin) }
        @if trial.unattended { ", unattended" }
    }
}

/// What widens comes first.
pub fn differences(mut all: Vec<Difference>) -> Markup {
    all.sort_by_key(|it| it.direction);
    html! {
        @if all.is_empty() { p.dim { "It decides every call as the one before does." } }
        ul.changes { @for it in &all { li {
            (badge(it.direction)) " " strong { (line(&it.subject)) }
            @for shift in it.shifts.iter().filter(|it| it.what != "effect") { p { (line(&format!("{}: {} → {}", shift.what, shift.old, shift.new))) } }
            @if let Some(example) = &it.example { p { span.dim { "For example " } code { (line(&example.call.tool)) " " (text::exact(&words::arguments(&example.call.arguments))) } (caller(&example.call)) ": " (ruling(&example.old)) " → " (ruling(&example.new)) } }
        } } }
    }
}

pub async fn versions(visitor: Visitor) -> Page {
    visitor.require_sight_of_all()?;
    let of = |audience| AuditFilter {
        audience,
        kind: Some(FactKind::PolicyAdopted),
        ..AuditFilter::default()
    };
    let (store, layout) = (&visitor.hub.store, &visitor.hub.edges.settings().layout);
    let found = store.latest_audit(&of(None), window(&visitor, VERSIONS)?).await?;
    let read = |line: Option<AuditLine>| {
        record(line).and_then(|it| match it.fact {
            Fact::PolicyAdopted { policy, text } => Some((it.at, it.audience?, policy, text)),
            _ => None,
        })
    };
    let mut cards = Vec::new();
    for (sequence, (at, audience, digest, text)) in
        found.items.into_iter().filter_map(|(sequence, line)| Some((sequence, read(line)?)))
    {
        let earlier = store
            .latest_audit(&of(Some(audience)), Window { after: Some(sequence), limit: 1 })
            .await?;
        let earlier = earlier.items.into_iter().find_map(|it| read(it.1));
        let changes = match earlier
            .map(|old| (parse_policy(&old.3, layout), parse_policy(&text, layout)))
        {
            None => html! { p.dim { "The first on record." } },
            Some((Ok(old), Ok(new))) => differences(with_setting(&visitor, |it| {
                diff(it, Version { audience, policy: &old }, Version { audience, policy: &new })
            })),
            Some(_) => {
                html! { p.dim { "It cannot be compared: it, or the one before, no longer loads." } }
            }
        };
        cards.push(html! {
            section.card {
                h2 {
                    (audience) " " code { (words::short(digest)) } span.dim { " from " (moment(at)) " UTC " }
                    @if visitor.hub.edges.policy(audience).digest == digest { (badge("in force")) }
                }
                (changes)
                details { summary { "Its text" } (code(&text)) }
            }
        });
    }
    let content =
        html! { @for card in cards { (card) } (pager(&visitor, found.next, "Older versions")) };
    framed(
        &visitor,
        "/policies/versions",
        "Each version that has been in force, and how it differs from the one before.",
        content,
    )
}
