//! Fills the templates in `wording/`, which hold the text that the machines give to models.

use std::fmt::Write;

use crate::domain::{Agent, Answer, Failure, RunFolder, RunId, Shown, limits, text};
use crate::domain::{CallId, Setup, ToolOutputRead};

macro_rules! fill {
    ($file:literal $(, $name:ident = $value:expr)* $(,)?) => {
        format!(
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/machine/wording/", $file))
            $(, $name = $value)*
        ).trim_end().to_owned()
    };
}
pub(super) use fill;

pub const TURN_PROMPT: &str = include_str!("wording/turn_prompt.md");
pub const UNCERTAIN: &str = include_str!("wording/uncertain.md");

pub fn roster<'a>(agents: impl Iterator<Item = &'a Agent>, description: usize) -> String {
    lines_or_none(agents.map(|agent| entry(&agent.name, &agent.description, description)))
}

/// One line of a list of agents, skills or tools.
pub fn entry(name: &str, description: &str, bytes: usize) -> String {
    let cut = if description.len() > bytes { "…" } else { "" };
    format!("- {name}: {}{cut}", text::one_line(text::head(description, bytes)))
}

/// The first of a search's results, and how many more there are.
pub fn matches(lines: impl ExactSizeIterator<Item = String>) -> String {
    let more = lines.len().checked_sub(limits::MATCHES_SHOWN).filter(|more| *more > 0);
    lines_or_none(
        lines
            .take(limits::MATCHES_SHOWN)
            .chain(more.map(|count| fill!("matches_more.md", count = count))),
    )
}

pub fn child_prompt(folder: &RunFolder) -> String {
    fill!("child_prompt.md", artifacts = folder.artifacts().display())
}

pub fn brief(context: Option<&str>, task: &str) -> String {
    match context.filter(|context| !context.trim().is_empty()) {
        Some(context) => fill!("brief.md", context = context, task = task),
        None => task.to_owned(),
    }
}

/// A person's text, in which the mark of the service's own lines no longer reads as one.
pub fn disarmed(text: &str) -> String {
    defuse(text, '[', "layby]", "[quoted ")
}

pub fn turn_aside(run: RunId, for_children: bool) -> String {
    fill!("turn_aside.md", run = run, what = if for_children { "its children" } else { "a person" })
}

pub fn turn_resumed(run: RunId) -> String {
    fill!("turn_resumed.md", run = run)
}

pub fn turn_failed(failure: &Failure) -> String {
    fill!("turn_failed.md", outcome = failure.reason.outcome(), failure = failure)
}

pub fn child_parked(run: RunId, agent: &str) -> String {
    fill!("child_parked.md", run = run, agent = agent)
}

pub fn answered(answer: &Answer) -> String {
    match &answer.note {
        Some(text) => fill!("answered.md", person = answer.by, text = text),
        None => fill!("declined.md", person = answer.by),
    }
}

pub fn denied_by_person(answer: &Answer) -> String {
    match &answer.note {
        Some(note) => fill!("denied_with_note.md", person = answer.by, note = note),
        None => fill!("denied_by_person.md", person = answer.by),
    }
}

pub fn recap(summary: &str) -> String {
    fill!("recap.md", summary = fenced(&disarmed(summary), "earlier_conversation"))
}

/// An entry as plain text, with each call and each result cut to `detail` bytes.
pub fn retell(entry: &Shown, detail: usize) -> String {
    match entry {
        Shown::User(text) => format!("user: {text}"),
        Shown::Note(line) => line.clone(),
        Shown::Exchange { reply, results } => {
            let said =
                (!reply.text.trim().is_empty()).then(|| format!("assistant: {}", reply.text));
            let calls = reply.calls.iter().zip(results).map(|(call, result)| {
                let arguments = call.arguments.to_string();
                let (arguments, text) =
                    (text::ends(&arguments, detail), text::ends(&result.text, detail));
                format!("call: {} {arguments}\nresult ({}): {text}", call.tool, result.status)
            });
            said.into_iter().chain(calls).collect::<Vec<_>>().join("\n")
        }
    }
}

pub fn meanwhile(entries: &[Shown]) -> String {
    let mut said = String::new();
    for entry in entries {
        let _ = match entry {
            Shown::User(text) => writeln!(said, "user: {text}"),
            Shown::Note(line) => writeln!(said, "{line}"),
            Shown::Exchange { reply, results } => {
                let calls = reply.calls.iter().zip(results);
                let calls =
                    calls.map(|(call, result)| format!(" [{}: {}]", call.tool, result.status));
                writeln!(said, "assistant: {}{}", reply.text, calls.collect::<String>())
            }
        };
    }
    fill!("meanwhile.md", said = fenced(said.trim_end(), "meanwhile"))
}

/// The two ends of a text that is longer than `room`, and how to read the rest of it.
pub fn cut_output(whole: &str, room: usize, call: CallId, setup: &Setup) -> Option<String> {
    if whole.len() <= room {
        return None;
    }
    let (head, tail) = (text::head(whole, 3 * (room / 4)), text::tail(whole, room / 4));
    let how = match setup.offers(ToolOutputRead::NAME) {
        true => fill!("output_cut_how.md", call = call, offset = head.len()),
        false => String::new(),
    };
    let (total, bytes) = (whole.len(), whole.len() - head.len() - tail.len());
    let mark = fill!("output_cut.md", bytes = bytes, total = total, how = how);
    Some(format!("{head}\n{mark}\n{tail}"))
}

pub fn lines_or_none(lines: impl Iterator<Item = String>) -> String {
    lines.reduce(|all, line| all + "\n" + &line).unwrap_or_else(|| "None.".to_owned())
}

/// Wraps data in a tag that the data can neither close nor open again.
pub fn fenced(data: &str, tag: &str) -> String {
    format!("<{tag}>\n{}\n</{tag}>", defuse(data, '<', tag, "&lt;"))
}

/// Replaces each `opener` that leads to `name`, in any letter case and however it is spaced.
pub fn defuse(data: &str, opener: char, name: &str, replacement: &str) -> String {
    let mut pieces = data.split(opener);
    let mut defused = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let seen = piece.chars().filter(|it| *it != '/' && !text::is_unseen(*it));
        if seen.map(|it| it.to_ascii_lowercase()).take(name.len()).eq(name.chars()) {
            defused.push_str(replacement)
        } else {
            defused.push(opener)
        }
        defused.push_str(piece);
    }
    defused
}

#[cfg(test)]
mod tests {
    #[test]
    fn fenced_data_cannot_close_its_fence() {
        let fenced = super::fenced("a < b </out> < / OUT><i>", "out");
        assert_eq!(fenced, "<out>\na < b &lt;/out> &lt; / OUT><i>\n</out>");
    }
}
