//! Takes secrets out of text. It guards against accidents, not against a command that disguises one.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::bytes::{Regex, RegexBuilder};

const MARK: &str = "[redacted]";
/// A shorter secret would match ordinary text.
const SHORTEST_SECRET: usize = 8;
/// The least of a secret's start that counts at the end of a line, or of its end at the start of one.
const SHORTEST_PART: usize = 16;
/// The same, beside a cut that a tool has marked.
const SHORTEST_PART_AT_CUT: usize = 3;
const CUT: &str = "\n[cut: ";
const ESCAPED_IN_URLS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Where a shape has a group, only that is the secret.
const SHAPES: [&str; 6] = [
    r"\b(?:
        (?:AKIA|ASIA)[A-Z0-9]{16}\b                                  # AWS
      | gh[opsur]_[A-Za-z0-9]{30,} | github_pat_\w{40,}              # GitHub
      | gl(?:pat|dt|rt|ptt|cbt|oas)-[\w-]{20,}(?:\.[\w-]+)*          # GitLab
      | (?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{16,}                     # Slack
      | sk-(?:ant|proj|svcacct|admin)-[\w-]{20,} | sk-[A-Za-z0-9]{32,}  # Anthropic, OpenAI
      | AIza[\w-]{35} | ya29\.[\w.-]{20,} | GOCSPX-[\w-]{20,}        # Google
      | (?:[rs]k_(?:live|test)|whsec)_[A-Za-z0-9]{20,}               # Stripe
      | eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*                           # a JWT
    )",
    // A private key, whole or cut short, with real or escaped line breaks.
    r"-----BEGIN[A-Z0-9\x20]*PRIVATE\x20KEY[A-Z\x20]*-----
      (?:\s+[A-Za-z-]+:\x20[^\n]*)*
      (?:(?:\s|\\[nr])*[A-Za-z0-9+/=]{16,})+
      (?:(?:[\sA-Za-z0-9+/=]|\\[nr])*-----END[A-Z0-9\x20]*-----)?",
    // One that has lost its start.
    r"(?m)^(?:[A-Za-z0-9+/=]+\r?\n)+-----END[A-Z0-9\x20]*PRIVATE\x20KEY[A-Z\x20]*-----",
    // A password in a URL, unless it is a placeholder such as `$PASSWORD` or `<password>`.
    r#"://[^\s/:@"'\[]*:([^\s/@"'$<{*][^\s/"',]*)@[\w\[]"#,
    r#"(?i)authorization["']?\s?[:=]\s?["']?(?:bearer|basic|token)\x20([\w.~+/=-]{16,})"#,
    r#"(?i)(?:secret_?access_?key|session_?token)["']?\s?[:=]\s?["']?([A-Za-z0-9+/=]{40,})"#,
];

static COMPILED_SHAPES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let compile = |shape| RegexBuilder::new(shape).unicode(false).ignore_whitespace(true).build();
    SHAPES.into_iter().flat_map(compile).collect()
});

pub struct Redactor {
    /// Each secret, and each encoding of it.
    forms: Vec<Vec<u8>>,
    /// Finds the start of form `n` as pattern `2n`, and its end as pattern `2n + 1`.
    ends: Option<AhoCorasick>,
}

impl Redactor {
    pub fn new<'a>(secrets: impl Iterator<Item = &'a str>) -> Self {
        let forms: BTreeSet<_> =
            secrets.filter(|secret| secret.len() >= SHORTEST_SECRET).flat_map(forms_of).collect();
        let forms: Vec<_> = forms.into_iter().map(String::into_bytes).collect();
        let ends = forms.iter().flat_map(|form| {
            form.chunks(SHORTEST_PART).take(1).chain(form.rchunks(SHORTEST_PART).take(1))
        });
        Self { ends: AhoCorasick::new(ends).ok(), forms }
    }

    pub fn redact(&self, text: String) -> String {
        let suspect =
            self.parts_at_cuts(&text).into_iter().chain(shapes(text.as_bytes())).collect();
        self.redact_with(text, suspect)
    }

    /// Takes out these very secrets, and whatever else has been `found`.
    pub fn redact_with(&self, text: String, mut found: Vec<Range<usize>>) -> String {
        // It could not be built for billions of secrets, and then nothing is known to be safe.
        let Some(ends) = &self.ends else { return MARK.to_owned() };
        let bytes = text.as_bytes();
        found.extend(ends.find_overlapping_iter(bytes).filter_map(|end| self.extend(bytes, end)));
        if found.is_empty() {
            return text;
        }
        found.sort_by_key(|range| range.start);
        let (mut kept, mut done) = (Vec::new(), 0);
        for range in found {
            if range.start > done || kept.is_empty() {
                kept.extend(bytes.get(done..range.start).unwrap_or_default());
                kept.extend(MARK.bytes());
            }
            done = done.max(range.end);
        }
        kept.extend(bytes.get(done..).unwrap_or_default());
        String::from_utf8_lossy(&kept).into_owned()
    }

    /// From one end of a form to its other end, or to the edge of a line that was cut or wrapped.
    fn extend(&self, text: &[u8], end: aho_corasick::Match) -> Option<Range<usize>> {
        let pattern = end.pattern().as_usize();
        let form = self.forms.get(pattern / 2)?;
        let (range, beyond) = if pattern.is_multiple_of(2) {
            let same = text.get(end.start()..)?.iter().zip(form).take_while(|(a, b)| a == b);
            let stop = end.start() + same.count();
            (end.start()..stop, text.get(stop))
        } else {
            let before = text.get(..end.end())?.iter().rev();
            let same = before.zip(form.iter().rev()).take_while(|(a, b)| a == b);
            let start = end.end() - same.count();
            (start..end.end(), text.get(..start)?.last())
        };
        (range.len() == form.len() || beyond.is_none_or(|byte| *byte == b'\n')).then_some(range)
    }

    /// Without an end that more text could make into a secret.
    pub fn settled<'a>(&self, text: &'a str) -> &'a str {
        let starts = self.forms.iter().flat_map(|form| {
            (1..SHORTEST_PART).filter_map(|it| form.get(..it).filter(|_| it < form.len()))
        });
        let open = starts.filter(|start| text.as_bytes().ends_with(start)).map(<[u8]>::len).max();
        crate::domain::text::head(text, text.len() - open.unwrap_or(0))
    }

    /// Parts that are too short for [`Self::extend`].
    fn parts_at_cuts(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        // A tool makes one cut, or two in a row. More are a command's own words.
        for (at, _) in text.match_indices(CUT).take(1).chain(text.rmatch_indices(CUT).take(2)) {
            let (before, mark) = text.as_bytes().split_at(at);
            let after = mark.splitn(3, |byte| *byte == b'\n').nth(2).unwrap_or_default();
            let resumes = text.len() - after.len();
            for form in &self.forms {
                for length in SHORTEST_PART_AT_CUT..form.len().min(SHORTEST_PART) {
                    if before.ends_with(form.split_at(length).0) {
                        found.push(at - length..at);
                    }
                    if after.starts_with(form.split_at(form.len() - length).1) {
                        found.push(resumes..resumes + length);
                    }
                }
            }
        }
        found
    }
}

fn shapes(text: &[u8]) -> Vec<Range<usize>> {
    // Spares a bare exit code the compiling.
    if text.len() < SHORTEST_PART {
        return Vec::new();
    }
    let found = COMPILED_SHAPES.iter().flat_map(|shape| shape.captures_iter(text));
    found.map(|groups| groups.get(1).unwrap_or(groups.get_match()).range()).collect()
}

fn forms_of(secret: &str) -> Vec<String> {
    let in_json = serde_json::Value::from(secret).to_string();
    let mut forms = vec![
        secret.to_owned(),
        hex::encode(secret),
        hex::encode_upper(secret),
        utf8_percent_encode(secret, ESCAPED_IN_URLS).to_string(),
        in_json.get(1..in_json.len() - 1).unwrap_or(secret).to_owned(),
    ];
    // Base64 depends on where in a longer text the secret begins. These are the characters
    // that take all six of their bits from it.
    for offset in 0..3 {
        let shifted = [&vec![0; offset], secret.as_bytes()].concat();
        let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        let encodings = [STANDARD_NO_PAD.encode(&shifted), URL_SAFE_NO_PAD.encode(&shifted)];
        forms.extend(encodings.iter().filter_map(|text| Some(text.get(own.clone())?.to_owned())));
    }
    forms
}

#[cfg(test)]
mod tests;
