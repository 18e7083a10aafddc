//! Reading markup as the platforms' clients do.

use regex::Regex;

use super::require;

pub fn utf16(text: &str) -> usize {
    text.encode_utf16().count()
}

pub fn unescaped(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// The first group of each match.
pub fn captures(pattern: &Regex, text: &str) -> Vec<String> {
    pattern.captures_iter(text).map(|it| it[1].to_owned()).collect()
}

/// What a reader sees of Markdown, and the part of that outside code.
pub fn of_markdown(source: &str) -> (String, String) {
    use pulldown_cmark::{Event, Parser, Tag, TagEnd};
    let (mut all, mut prose, mut in_code) = (String::new(), String::new(), false);
    for event in Parser::new(source) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Code(code) => all += &code,
            Event::Text(code) if in_code => all += &code,
            Event::Text(text) | Event::InlineHtml(text) | Event::Html(text) => {
                all += &text;
                prose += &text;
            }
            Event::SoftBreak | Event::End(TagEnd::Paragraph) => {
                all.push('\n');
                prose.push('\n');
            }
            _ => {}
        }
    }
    (all.trim_end().to_owned(), prose)
}

/// Likewise of HTML, which may have only these tags, each of them closed.
pub fn of_html(source: &str, allowed: &[&str]) -> Result<(String, String), &'static str> {
    let (mut all, mut prose, mut open) = (String::new(), String::new(), Vec::new());
    for (index, piece) in source.split('<').enumerate() {
        let mut text = piece;
        if index > 0 {
            let tag;
            (tag, text) = piece.split_once('>').ok_or("a tag is not closed")?;
            let name = tag.split(' ').next().unwrap();
            match name.strip_prefix('/') {
                Some(name) => require(open.pop() == Some(name), "an end tag has no start")?,
                None if !allowed.contains(&name) => return Err("unsupported tag"),
                None if name == "br" => all.push('\n'),
                None => open.push(name),
            }
        }
        let is_entity = |rest: &str| ["lt;", "gt;", "amp;"].iter().any(|it| rest.starts_with(it));
        require(text.split('&').skip(1).all(is_entity), "a bare ampersand")?;
        all += &unescaped(text);
        if !open.iter().any(|tag| matches!(*tag, "pre" | "code" | "a")) {
            prose += &unescaped(text);
        }
    }
    require(open.is_empty(), "a start tag has no end").map(|()| (all, prose))
}

/// Each `@name` that stands as a word of its own.
pub fn bare_mentions(prose: &str) -> Vec<String> {
    let words = prose.split(|it: char| !it.is_ascii_alphanumeric() && !"@_".contains(it));
    words
        .filter_map(|it| it.strip_prefix('@'))
        .filter(|it| !it.is_empty())
        .map(str::to_owned)
        .collect()
}
