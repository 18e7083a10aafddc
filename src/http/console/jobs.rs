//! Reminders, webhook routes and their histories.

use maud::{Markup, html};

use super::frame::{Freshness, Page, Section, page};
use super::parts::{
    EXCERPT, ROWS, badge, code, empty, facts, heading, line, pager, prose, run_link, table, when,
    window,
};
use super::visitor::Visitor;
use crate::domain::{FiringView, JobId, text};
use crate::http::problem::Problem;
use crate::http::view::{HookView, ReminderView};
use crate::http::{firings, hooks, reminders};

const NEXT_TIMES: usize = 5;

fn status(firing: &FiringView) -> Markup {
    html! {
        (firing.run_state.map_or_else(|| badge(firing.status), badge))
        @if firing.tally.uncertain_calls > 0 { " " (badge("uncertain")) }
    }
}

fn last(firing: Option<&FiringView>) -> Markup {
    html! { @if let Some(firing) = firing { (status(firing)) " " (when(firing.at)) } @else { span.dim { "none yet" } } }
}

pub async fn list(visitor: Visitor) -> Page {
    let reminders = reminders::page(&visitor, window(&visitor, ROWS)?).await?;
    let routes = hooks::all(&visitor).await?;
    let reminder = |it: &ReminderView| {
        [
            html! { a href={ "/jobs/reminders/" (it.id) } { (text::excerpt(it.name.as_ref().unwrap_or(&it.prompt), EXCERPT)) } },
            line(&it.schedule),
            it.next_at.map_or_else(|| badge(it.state), when),
            last(it.last.as_ref()),
            line(&it.creator.0),
        ]
    };
    let route = |it: &HookView| {
        [
            html! { a href={ "/jobs/hooks/" (it.name) } { code { (it.path) } } @if it.problem.is_some() { " " (badge("off")) } },
            line(it.verify.as_str()),
            line(it.audience.as_str()),
            last(it.last.as_ref()),
            line(&it.owner.0),
        ]
    };
    let content = html! {
        (heading("Jobs", "Work that starts with nobody there."))
        h2 { "Reminders" }
        @if reminders.items.is_empty() { (empty("No reminders here", html! { "Ask for one in a chat, or run " code { "layby reminders create" } "." })) }
        @else { (table(["Reminder", "Schedule", "Next", "Last", "Owner"], reminders.items.iter().map(reminder))) }
        (pager(&visitor, reminders.next, "Newer reminders"))
        h2 { "Webhooks" }
        @if routes.is_empty() { (empty("No routes", html! { "A " code { "[hooks.NAME]" } " table in layby.toml makes one." })) }
        @else { (table(["Route", "Checked as", "Audience", "Last delivery", "Owner"], routes.iter().map(route))) }
    };
    page(&visitor, Section::Jobs, Freshness::Live, "Jobs", content)
}

async fn history(visitor: &Visitor, job: JobId) -> Result<Markup, Problem> {
    let firings = firings::page(visitor, &job, window(visitor, ROWS)?).await?;
    let row = |it: &FiringView| {
        let words = [it.event.as_ref(), it.note.as_ref(), it.detail.as_ref(), Some(&it.output)];
        let result = html! {
            @for words in words.into_iter().flatten().filter(|it| !it.is_empty()) { p { (text::excerpt(words, 2 * EXCERPT)) } }
            @if it.scripted { (badge("a script, not a model")) }
            @for refused in &it.refused {
                p { (badge("denied")) " " code { (line(&format!("{} {}", refused.tool, refused.arguments))) } }
                @if let Some(command) = &refused.grant { (code(command)) }
            }
        };
        [it.run.map_or_else(|| when(it.at), |run| run_link(run, when(it.at))), status(it), result]
    };
    Ok(html! {
        h2 { "History" }
        @if firings.items.is_empty() { (empty("It has not fired yet", html! { "Each time will be listed here, with what came of it." })) }
        @else { (table(["Fired", "Status", "Result"], firings.items.iter().map(row))) }
        (pager(visitor, firings.next, "Older firings"))
    })
}

pub async fn reminder(visitor: Visitor) -> Page {
    let it = visitor.hub.visible_reminder(visitor.id("reminder")?, &visitor.person).await?;
    let times = std::iter::successors(it.upcoming(), |at| it.schedule.after(*at)).take(NEXT_TIMES);
    let times: Vec<_> = times.map(|at| it.schedule.zone.show(at)).collect();
    let content = html! {
        (heading(line(&it.label()), html! { (badge(it.state())) " A reminder of " (line(&it.creator.0)) }))
        section.card { (facts([
            ("Prompt", Some(prose(&it.prompt))),
            ("Schedule", Some(line(&it.schedule.to_string()))),
            ("Next times", (!times.is_empty()).then(|| prose(&times.join("\n")))),
            ("Paused", it.paused.as_deref().map(prose)),
            ("Check", it.check.as_deref().map(code)),
            ("Audience", Some(line(it.audience.as_str()))),
            ("Output to", Some(line(&it.deliver.to_string()))),
        ])) }
        (history(&visitor, it.job()).await?)
    };
    page(&visitor, Section::Jobs, Freshness::Live, "Reminder", content)
}

pub async fn hook(visitor: Visitor) -> Page {
    let name = visitor.request.match_info().query("route");
    let route =
        hooks::all(&visitor).await?.into_iter().find(|it| it.name.eq_ignore_ascii_case(name));
    let it = route.ok_or_else(|| Problem::not_found("route"))?;
    let content = html! {
        (heading(&it.path, html! { "A webhook route of " (line(&it.owner.0)) }))
        section.card { (facts([
            ("Off", it.problem.as_deref().map(prose)),
            ("Prompt", Some(prose(&it.prompt))),
            ("Events", it.events.as_ref().map(|all| line(&all.join(", ")))),
            ("Output to", Some(line(&it.deliver.to_string()))),
            ("Last refusal", it.last_refusal.as_ref().map(|it| html! { (when(it.at)) ": " (line(&it.why)) })),
        ])) }
        (history(&visitor, JobId::Hook(it.name.clone())).await?)
    };
    page(&visitor, Section::Jobs, Freshness::Live, "Webhook", content)
}
