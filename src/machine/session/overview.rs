//! What commands show of children and requests. A model's words stay on one line or are indented,
//! so that they cannot pose as a line of ours.

use std::time::Duration;

use crate::domain::{
    Approval, AskUser, Message, Numbering, Reply, Run, RunFolder, RunStatus, Span, Time, limits,
    text,
};
use crate::machine::{Env, report, terms_in_force};

pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

pub fn excerpt(untrusted: &str) -> String {
    const BYTES: usize = 200;
    let cut = if untrusted.len() > BYTES { " [cut]" } else { "" };
    text::one_line(text::head(untrusted, BYTES)) + cut
}

/// What stopping these runs would end.
pub fn census(runs: &[&RunStatus]) -> String {
    let children = runs.iter().filter(|it| it.run.child().is_some()).count();
    let kinds = [
        (runs.len() - children, "turn", "turns"),
        (children, "child", "children"),
        (runs.iter().map(|it| it.open.len()).sum(), "open request", "open requests"),
    ];
    let present = kinds.into_iter().filter(|(count, ..)| *count > 0);
    present.map(|(count, one, many)| counted(count, one, many)).collect::<Vec<_>>().join(", ")
}

pub fn name(run: &Run, numbers: &Numbering) -> String {
    let number = numbers.of(run.id.0).map(|number| format!("#{number} ")).unwrap_or_default();
    number + &run.child().map(report::title).unwrap_or_default()
}

fn state(status: &RunStatus) -> String {
    match status.run.ending().map(|ending| (ending.outcome(), ending.reason())) {
        None => status.state().to_string(),
        Some((outcome, None)) => outcome.to_string(),
        Some((outcome, Some(reason))) => format!("{outcome} ({reason})"),
    }
}

fn time(run: &Run, now: Time) -> Span {
    let end = run.ending().map_or(now, |ending| ending.at);
    Span(Duration::from_secs((end - run.created_at).num_seconds().max(0).cast_unsigned()))
}

pub fn children(all: &[RunStatus], numbers: &Numbering, now: Time) -> String {
    let mut shown: Vec<_> = all.iter().collect();
    shown.sort_by_key(|it| (it.run.ending().is_some(), std::cmp::Reverse(it.run.id)));
    shown.truncate(limits::LISTED);
    shown.sort_by_key(|it| numbers.of(it.run.id.0));
    let line = |status: &&RunStatus| {
        let run = &status.run;
        let owner = run.parent().filter(|_| run.depth() > 1).and_then(|it| numbers.of(it.0));
        let under = owner.map(|number| format!(" under #{number}")).unwrap_or_default();
        let (name, state, time) = (name(run, numbers), state(status), time(run, now));
        format!("{name}{under} · {state} · {time} · for {} · {}", run.authority.requester, run.id)
    };
    listed(shown.iter().map(line), all.len(), "This conversation has no children.")
}

fn listed(lines: impl Iterator<Item = String>, total: usize, none: &str) -> String {
    let more = (total > limits::LISTED).then(|| format!("and {} more", total - limits::LISTED));
    let lines = lines.take(limits::LISTED).chain(more);
    lines.reduce(|all, line| all + "\n" + &line).unwrap_or_else(|| none.to_owned())
}

pub fn info(name: &str, status: &RunStatus, transcript: &[Option<Message>], env: &Env) -> String {
    let run = &status.run;
    let folder = RunFolder::new(&env.site.layout.sessions, run.session(), run.id);
    let (child, ending) = (run.child(), run.ending());
    let footer =
        child.zip(ending).map(|(child, ending)| report::report(run, child, ending, &folder).footer);
    let so_far = || {
        let mut usage = run.usage;
        usage.add(run.usage_below);
        format!("So far: {}, {usage} · run: {}", time(run, env.now), run.id)
    };
    let task = match transcript.first() {
        Some(Some(Message::Opening { text, .. })) => Some(excerpt(report::unmarked(text))),
        _ => None,
    };
    let open = status.open.iter().map(ToString::to_string).reduce(|all, id| all + ", " + &id);
    let when = if ending.is_some() { "" } else { " (complete once it ends)" };
    let fields = [
        ("Task", task),
        ("For", Some(run.authority.requester.to_string())),
        ("Under", run.parent().filter(|_| run.depth() > 1).map(|it| it.to_string())),
        ("Resumes", child.and_then(|it| it.resumes).map(|it| it.to_string())),
        ("Model", run.model.as_ref().map(|model| text::one_line(&model.name))),
        ("Open requests", open),
        ("Output", ending.filter(|it| !it.output.is_empty()).map(|it| excerpt(&it.output))),
        ("Transcript", Some(format!("{}{when}", folder.log().display()))),
    ];
    let fields =
        fields.into_iter().filter_map(|(label, value)| Some(format!("{label}: {}\n", value?)));
    let archived = if child.is_some_and(|it| it.is_archived) { ", archived" } else { "" };
    format!(
        "{name} · {}{archived}\n{}{}",
        state(status),
        fields.collect::<String>(),
        footer.unwrap_or_else(so_far)
    )
}

pub fn log(name: &str, transcript: &[Option<Message>], limit: u32, tools: bool) -> String {
    let shown = |message: &Option<Message>| match message {
        Some(Message::Result { .. }) if !tools => None,
        Some(Message::Reply(reply)) if !tools => (!reply.text.trim().is_empty())
            .then(|| Some(Message::Reply(Reply { calls: Vec::new(), ..reply.clone() }))),
        other => Some(other.clone()),
    };
    let mut latest: Vec<_> =
        transcript.iter().rev().filter_map(shown).take(limit as usize).collect();
    latest.reverse();
    let whole = report::log(&latest);
    let end = text::tail(&whole, limits::NOTICE_OUTPUT);
    let cut = if end.len() < whole.len() { "[cut]\n    " } else { "" };
    let count = counted(latest.len(), "message", "messages");
    format!("{name}, the last {count}:\n{cut}{}", end.trim_end())
}

pub fn requests(open: &[&Approval], numbers: &Numbering, env: &Env) -> String {
    let entry = |request: &&Approval| {
        let Approval { id, kind, call, authority, .. } = request;
        let what = match request.question() {
            Some(AskUser { question, options }) => {
                let options: Vec<_> = options.iter().map(|option| excerpt(option)).collect();
                AskUser::posed(&excerpt(&question), &options).replace('\n', "\n    ")
            }
            None => excerpt(&text::describe_arguments(&call.arguments)),
        };
        format!(
            "#{} {} {} · waits for {} · {id}\n    {what}",
            numbers.of(id.0).unwrap_or_default(),
            excerpt(request.agent.as_deref().unwrap_or("Layby")),
            kind.wish(&excerpt(&call.tool)),
            terms_in_force(request, env).approvers(&authority.requester),
        )
    };
    listed(
        open.iter().map(entry),
        open.len(),
        "This conversation has no open request for you to see.",
    )
}
