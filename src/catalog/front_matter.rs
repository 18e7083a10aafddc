//! Cuts an agent file into fields and a body.
//!
//! Each field is read apart from the others, because many real files are not valid YAML as a
//! whole: a description holds an unquoted `: `, or runs on over unindented lines.

use serde_json::Value;

use super::keys::{self, Key};

/// They begin lines of the example dialogues that descriptions often hold.
const PROSE_LABELS: [&str; 12] = [
    "user",
    "assistant",
    "human",
    "context",
    "commentary",
    "example",
    "examples",
    "note",
    "trigger",
    "triggers",
    "important",
    "keywords",
];

/// Keys as they are written, in order.
pub type Fields = Vec<(String, Value)>;

struct Entry<'a> {
    written: &'a str,
    key: Option<Key>,
    /// What follows the colon.
    first: &'a str,
    rest: Vec<&'a str>,
}

pub fn split(text: &str) -> Result<(Fields, String), String> {
    if text.trim().is_empty() {
        return Err("it is empty".into());
    }
    let blank_lines = text.lines().take_while(|line| line.trim().is_empty()).count();
    let lines: Vec<_> = text.lines().skip(blank_lines).collect();
    let Some((_, lines)) = lines.split_first().filter(|(first, _)| is_fence(first.trim())) else {
        return Err("it does not begin with a `---` line and front matter".into());
    };
    let is_content = |line: &&&str| !line.trim().is_empty() && !line.trim().starts_with('#');
    let margin = lines.iter().find(is_content).map_or(0, |line| indent(line));
    let closing = lines.iter().position(|line| indent(line) <= margin && is_fence(line.trim()));
    let (head, body) = lines.split_at(closing.ok_or("its front matter has no closing `---` line")?);
    let head: Vec<_> = head.iter().map(|line| outdented(line, margin)).collect();
    let fields = entries(&head, blank_lines + 2)?;
    let fields = fields.iter().map(|entry| (entry.written.to_owned(), entry.value())).collect();
    Ok((fields, body.get(1..).unwrap_or_default().join("\n")))
}

fn is_fence(line: &str) -> bool {
    line.len() >= 3 && line.bytes().all(|byte| byte == b'-')
}

fn indent(line: &str) -> usize {
    line.bytes().take_while(|byte| b" \t".contains(byte)).count()
}

fn outdented(line: &str, margin: usize) -> &str {
    line.get(indent(line).min(margin)..).unwrap_or_default()
}

fn entries<'a>(lines: &[&'a str], first_line: usize) -> Result<Vec<Entry<'a>>, String> {
    let mut entries = Vec::<Entry>::new();
    for (at, line) in lines.iter().enumerate() {
        let (open, is_indented) = (entries.last_mut(), indent(line) > 0);
        let begins = Entry::begun_by(line).filter(|new| match (&open, new.key) {
            (None, _) => true,
            // Taken for text, a slip of indentation would leave the agent with every tool.
            (Some(open), key) if is_indented => {
                let narrows =
                    key.map_or_else(|| Key::meant_by(new.written).is_some(), Key::narrows);
                narrows && open.is_left_by(line)
            }
            (Some(open), _) if open.has_as_sentence(new) => false,
            (Some(open), None) => !open.runs_on_into(new, lines.get(at + 1).copied()),
            (Some(_), Some(_)) => true,
        });
        match (begins, open) {
            (Some(new), _) => entries.push(new),
            (None, Some(open)) if open.takes(line) => open.rest.push(line),
            (None, _) if line.trim().is_empty() || line.trim_start().starts_with('#') => {}
            (None, _) => {
                let number = first_line + at;
                return Err(format!(
                    "line {number} is neither `key: value` nor part of a value; is the closing `---` missing?"
                ));
            }
        }
    }
    Ok(entries)
}

impl<'a> Entry<'a> {
    fn begun_by(line: &'a str) -> Option<Self> {
        let line = line.trim();
        let (written, after) = line.split_once([':', '='])?;
        let is_usual = line.get(written.len()..)?.starts_with(':')
            && (after.is_empty() || after.starts_with(char::is_whitespace));
        let written = written.trim().trim_matches(['"', '\'']);
        let is_word = |signs: &str| {
            written.starts_with(char::is_alphabetic)
                && written.chars().all(|it| it.is_alphanumeric() || signs.contains(it))
        };
        let key = Key::of(written).filter(|_| is_word("_- "));
        (key.is_some() || is_usual && is_word("_-.")).then(|| Self {
            written,
            key,
            first: after.trim(),
            rest: Vec::new(),
        })
    }

    fn is_prose(&self) -> bool {
        matches!(self.key, Some(Key::Description | Key::InitialPrompt | Key::Prompt))
    }

    /// Whether an indented line lies outside of this value all the same.
    fn is_left_by(&self, line: &str) -> bool {
        let is_plain = !self.first.is_empty() && !self.first.starts_with(['|', '>', '{', '[']);
        let block = self.rest.iter().find(|it| !it.trim().is_empty());
        let is_closed =
            self.first.starts_with(['{', '[']) && self.last_line().ends_with(['}', ']']);
        is_plain || is_closed || block.is_some_and(|it| indent(line) < indent(it))
    }

    /// As `Background: it knows the code.` is, though its first word is a key.
    fn has_as_sentence(&self, new: &Self) -> bool {
        let narrows = new.key.is_some_and(Key::narrows) || Key::meant_by(new.written).is_some();
        self.is_prose()
            && !(narrows || new.is_prose() || new.key == Some(Key::Name))
            && new.first.contains(' ')
            && (is_sentence(new.first)
                || self.has_run_on() && is_capital(new.written) && !is_capital(self.written))
    }

    fn has_run_on(&self) -> bool {
        self.rest.iter().rev().find(|it| !it.trim().is_empty()).is_some_and(|it| indent(it) == 0)
    }

    fn last_line(&self) -> &str {
        self.rest.iter().rev().map(|it| it.trim()).find(|it| !it.is_empty()).unwrap_or(self.first)
    }

    /// Whether a line that could begin a field of another system's is rather more of this text.
    fn runs_on_into(&self, new: &Self, next_line: Option<&str>) -> bool {
        if !self.is_prose() || keys::is_foreign(new.written) || Key::meant_by(new.written).is_some()
        {
            return false;
        }
        if let Some(quote) = self.first.chars().next().filter(|it| matches!(it, '"' | '\'')) {
            return !self.last_line().ends_with(quote);
        }
        let is_more_text = |line: &str| {
            line.starts_with(|it: char| !it.is_whitespace() && !"#-".contains(it))
                && Entry::begun_by(line).is_none()
        };
        PROSE_LABELS.iter().any(|label| label.eq_ignore_ascii_case(new.written))
            || is_capital(new.written) && !is_capital(self.written)
            || new.first.contains(' ') && (self.has_run_on() || is_sentence(new.first))
            || next_line.is_some_and(is_more_text)
    }

    fn takes(&self, line: &str) -> bool {
        if line.trim().is_empty() {
            return self.is_prose() && self.rest.last().is_none_or(|last| !last.trim().is_empty());
        }
        if let Some(after) = line.strip_prefix('#') {
            let is_no_comment = after.starts_with(|it: char| it.is_numeric() || it == '#');
            return self.is_prose() && (self.has_run_on() || is_no_comment);
        }
        self.is_prose()
            || indent(line) > 0
            || line.starts_with(['-', ']', '}'])
            || self.last_line().ends_with([',', '[', '{'])
    }

    fn value(&self) -> Value {
        match self.is_prose() {
            true => self.prose().trim().into(),
            false
                if self.first.is_empty()
                    || self.first.starts_with(['#', '"', '\'', '[', '{', '|', '>']) =>
            {
                self.as_yaml().unwrap_or_else(|| self.without_comments().into())
            }
            false => self.without_comments().into(),
        }
    }

    /// Text with no quotes is taken as it stands, `#` and all.
    fn prose(&self) -> String {
        let lines = [self.first].into_iter().chain(self.rest.iter().map(|line| line.trim()));
        let lines: Vec<_> = lines.collect();
        let paragraphs = lines.split(|line| line.is_empty()).map(|lines| lines.join(" "));
        let folded = paragraphs.collect::<Vec<_>>().join("\n");
        let folded = folded.trim();
        if folded.starts_with(['"', '\'', '|', '>'])
            && let Some(Value::String(text)) = self.as_yaml()
        {
            return text;
        }
        let within = |quote| folded.strip_prefix(quote)?.strip_suffix(quote);
        within('"').or_else(|| within('\'')).unwrap_or(folded).to_owned()
    }

    /// With the indentation mended.
    fn as_yaml(&self) -> Option<Value> {
        let indents = self.rest.iter().filter(|it| !it.trim().is_empty()).map(|it| indent(it));
        let margin = indents.filter(|it| *it > 0 || !self.is_prose()).min().unwrap_or(0);
        let mut document = format!("key: {}\n", self.first);
        for line in self.rest.iter().map(|line| outdented(line, margin)) {
            let text = line.trim_matches([' ', '\t']);
            document += &format!("  {}{text}\n", " ".repeat(indent(line)));
        }
        serde_saphyr::from_str::<Value>(&document).ok()?.get_mut("key").map(Value::take)
    }

    fn without_comments(&self) -> String {
        let uncommented = |line: &&str| {
            let is_comment = |at: &usize| {
                line.get(..*at).is_some_and(|it| it.is_empty() || it.ends_with([' ', '\t']))
            };
            let comment = line.match_indices('#').map(|(at, _)| at).find(is_comment);
            comment.and_then(|at| line.get(..at)).unwrap_or(line).trim().to_owned()
        };
        let lines = [&self.first].into_iter().chain(&self.rest).map(uncommented);
        lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

fn is_sentence(text: &str) -> bool {
    text.ends_with(['.', '!', '?'])
}

fn is_capital(word: &str) -> bool {
    word.starts_with(char::is_uppercase)
}
