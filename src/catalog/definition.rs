//! One agent file: front matter between `---` lines, then the prompt.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::Value;

use crate::domain::{Agent, Plan, Span};

/// Also returns the keys that it does not know.
pub fn parse(text: &str) -> Result<(Agent, Vec<String>), String> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let mut lines = text.trim_start().lines();
    if !lines.next().is_some_and(is_fence) {
        return Err("it does not begin with a `---` line and front matter".into());
    }
    if !lines.clone().any(is_fence) {
        return Err("its front matter has no closing `---` line".into());
    }
    let mut fields = fields(lines.by_ref().take_while(|line| !is_fence(line)))?;
    let mut number = |keys: [&str; 2], range: RangeInclusive<u32>| {
        let written = keys.iter().find_map(|key| fields.remove(&key.to_ascii_lowercase()));
        let read = |it: String| it.parse().ok().filter(|number| range.contains(number));
        let wrong = || {
            format!(
                "its `{}` must be from {} to {}",
                keys.join("` or `"),
                range.start(),
                range.end()
            )
        };
        written.map(|it| read(it).ok_or_else(wrong)).transpose()
    };
    let prefill = number(["prefillTimeoutSeconds", "prefill_timeout_seconds"], 5..=3600)?;
    let plan = Plan {
        first_token: prefill.map(|seconds| Span(Duration::from_secs(seconds.into()))),
        max_turns: number(["maxTurns", "max_turns"], 1..=1_000_000)?,
        ..Plan::default()
    };
    let mut field = |key: &str| {
        fields.remove(key).filter(|value| !value.is_empty()).ok_or(format!("it has no `{key}`"))
    };
    let agent = Agent {
        plan,
        name: field("name")?,
        description: field("description")?,
        prompt: lines.collect::<Vec<_>>().join("\n").trim().to_owned(),
        level: crate::domain::Level::Home,
        ..Agent::default()
    };
    if agent.name.contains(char::is_control) {
        return Err("its `name` runs over more than one line".into());
    }
    if agent.prompt.is_empty() {
        return Err("it has no prompt below the front matter".into());
    }
    Ok((agent, fields.into_keys().collect()))
}

/// Reads each key apart from the others, because many real files are not valid YAML as a
/// whole: most often a description holds an unquoted `: `.
fn fields<'a>(lines: impl Iterator<Item = &'a str>) -> Result<BTreeMap<String, String>, String> {
    let is_key = |key: &str| {
        !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    let mut written: Vec<(String, String)> = Vec::new();
    for line in lines {
        let entry = line.split_once(':').filter(|(key, _)| is_key(key.trim_end()));
        match (entry, written.last_mut()) {
            (Some((key, value)), _) => {
                written.push((key.trim_end().to_ascii_lowercase(), value.trim().to_owned()))
            }
            (None, Some((_, value))) if !line.starts_with('#') => {
                *value += &format!("\n {}", line.replace('\t', "  "))
            }
            (None, _) => {}
        }
    }
    let mut fields = BTreeMap::new();
    for (key, value) in written {
        if fields.insert(key.clone(), scalar(&value)).is_some()
            && matches!(key.as_str(), "name" | "description")
        {
            return Err(format!("it has two `{key}` lines"));
        }
    }
    Ok(fields)
}

/// A quoted or block value is read as YAML. Anything else is taken as it stands, `#` and all.
fn scalar(written: &str) -> String {
    let yaml = written
        .trim_start()
        .starts_with(['"', '\'', '>', '|'])
        .then(|| serde_saphyr::from_str::<Value>(&format!("key: {written}\n")));
    match yaml.and_then(Result::ok).as_ref().and_then(|document| document.get("key")?.as_str()) {
        Some(text) => text.trim().to_owned(),
        None => written.split_whitespace().collect::<Vec<_>>().join(" "),
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn descriptions_are_read_whole_however_they_are_written() {
        for (written, read) in [
            (
                "description: Use when: tests fail. user: \"help\"",
                "Use when: tests fail. user: \"help\"",
            ),
            ("description: >\n  two\n  lines\nmodel: small", "two lines"),
            ("description: |-\n\ttwo\n\tlines", "two\nlines"),
            ("Description: \"say \\\"hi\\\"\"", "say \"hi\""),
            ("description: fixes bug #1\nand runs on", "fixes bug #1 and runs on"),
        ] {
            let (agent, _) =
                parse(&format!("\n---\nname: a\n{written}\n---\nOne\n---\nTwo")).unwrap();
            assert_eq!(
                (agent.description.as_str(), agent.prompt.as_str()),
                (read, "One\n---\nTwo")
            );
        }
    }

    #[test]
    fn a_file_that_cannot_be_used_says_why() {
        for (text, why) in [
            ("Just words", "does not begin"),
            ("---\nname: a\ndescription: b\nPrompt", "no closing"),
            ("---\nname: a\n---\nPrompt", "no `description`"),
            ("---\nname: a\nNAME: b\ndescription: b\n---\nPrompt", "two `name`"),
            ("---\nname: a\ndescription: b\n---\n \n", "no prompt"),
        ] {
            assert!(parse(text).unwrap_err().contains(why), "{text}");
        }
    }
}
