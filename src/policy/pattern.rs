//! The patterns that rules are written in.
//!
//! A rule that allows must be sure that it matches. One that asks or denies is *wary*: it also
//! matches what may turn out to be the same thing.

use std::collections::BTreeSet;
use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde_json::Value;

use super::shell::{Program, Word};
use crate::domain::command_line;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    No,
    /// It depends on a word that is known only when the command runs.
    Perhaps,
    Yes,
}

impl From<bool> for Fit {
    fn from(fits: bool) -> Self {
        if fits { Self::Yes } else { Self::No }
    }
}

/// For a wary rule one of the items is enough. Any other needs there to be some, and all to fit.
pub fn among<T>(wary: bool, items: impl IntoIterator<Item = T>, fits: impl Fn(T) -> bool) -> bool {
    let mut items = items.into_iter().peekable();
    if wary { items.any(fits) } else { items.peek().is_some() && items.all(fits) }
}

/// A name, or the start of names followed by `*`.
pub fn names_tool(pattern: &str, tool: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => tool.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start)),
        None => pattern.eq_ignore_ascii_case(tool),
    }
}

/// A host, or `*.` and a domain for all hosts below it.
pub fn names_host(pattern: &str, host: &str) -> bool {
    match pattern.strip_prefix('*') {
        Some(domain) => host.ends_with(domain),
        None => pattern == host,
    }
}

/// In lower case and without a final dot, as an HTTP client reads it.
pub fn host_of(url: &str) -> Option<String> {
    Some(url::Url::parse(url).ok()?.host_str()?.trim_end_matches('.').to_ascii_lowercase())
}

/// The leading words of a command.
#[derive(Debug)]
pub struct Leading {
    pub program: String,
    pub arguments: Vec<String>,
}

impl Leading {
    pub fn line(&self) -> String {
        command_line(&[&self.program].into_iter().chain(&self.arguments).collect::<Vec<_>>())
    }

    pub fn fit(&self, program: &Program, wary: bool) -> Fit {
        let words = program.words.get(1..).unwrap_or_default();
        if program.name() != self.program {
            Fit::No
        } else if wary {
            self.fit_past_options(words)
        } else {
            let same = |(own, word): (&String, &Word)| matches!(word, Word::Known(it) if it == own);
            let leads = self.arguments.len() <= words.len();
            (program.bare && leads && self.arguments.iter().zip(words).all(same)).into()
        }
    }

    /// One of its options that the program, which it fits, does not have as a word of its own.
    pub fn option_spelt_otherwise(&self, program: &Program) -> Option<&String> {
        let is_written = |own: &String| {
            let is_it = |word: &String| word.split('=').next() == Some(own);
            program
                .words
                .iter()
                .any(|word| matches!(word, Word::Known(it) if it == own || is_it(it)))
        };
        self.arguments.iter().find(|own| own.starts_with('-') && !is_written(own))
    }

    /// `git -C repo push` is a `git push`, and `git push origin --force` a `git push --force`.
    fn fit_past_options(&self, words: &[Word]) -> Fit {
        let is_option = |word: &str| word.starts_with('-');
        let mut wanted = self.arguments.iter().filter(|own| !is_option(own)).peekable();
        let mut may_be_a_value = false;
        for word in words {
            match (wanted.peek(), word) {
                (None, _) => break,
                (Some(_), Word::Unknown(_)) => return Fit::Perhaps,
                (Some(own), Word::Known(word)) if *own == word => drop(wanted.next()),
                (Some(_), Word::Known(word))
                    if is_option(word) || word.starts_with('+') || may_be_a_value => {}
                (Some(_), Word::Known(_)) => return Fit::No,
            }
            may_be_a_value = matches!(word, Word::Known(it) if is_option(it) && !it.contains('='));
        }
        let given = |own: &String| {
            let fit = |word: &Word| match word {
                Word::Known(word) => gives_option(word, own).into(),
                Word::Unknown(_) => Fit::Perhaps,
            };
            own.chars()
                .skip(1)
                .filter(|_| !own.starts_with("--"))
                .map(|letter| {
                    let in_bundle =
                        |word: &Word| matches!(word, Word::Known(it) if bundles(it, letter));
                    Fit::from(words.iter().any(in_bundle))
                })
                .min()
                .max(words.iter().map(fit).max())
                .unwrap_or(Fit::No)
        };
        let options = self.arguments.iter().filter(|own| is_option(own)).map(given);
        options.fold(wanted.peek().is_none().into(), Fit::min)
    }
}

/// Also with a value attached, or cut short as most programs allow.
fn gives_option(word: &str, option: &str) -> bool {
    let name = word.split('=').next().unwrap_or(word);
    word == option || (name.len() > 2 && name.starts_with("--") && option.starts_with(name))
}

fn bundles(word: &str, letter: char) -> bool {
    word.strip_prefix('-').is_some_and(|rest| !rest.starts_with('-') && rest.contains(letter))
}

/// The path globs of all rules, matched in one pass.
#[derive(Debug, Default)]
pub struct PathPatterns {
    absolute: Owned<GlobSet>,
    relative: Owned<GlobSet>,
}

pub struct PathPatternsBuilder {
    absolute: Owned<GlobSetBuilder>,
    relative: Owned<GlobSetBuilder>,
}

/// Globs, and for each the position of its rule.
type Owned<Globs> = (Globs, Vec<usize>);

impl PathPatternsBuilder {
    pub fn new() -> Self {
        let empty = || (GlobSetBuilder::new(), Vec::new());
        Self { absolute: empty(), relative: empty() }
    }

    /// As in `.gitignore`: a name with no slash is found at any depth, and a folder covers all below it.
    pub fn add(&mut self, rule: usize, written: &str, user_home: &Path) -> Result<(), String> {
        if written.is_empty() || written.split('/').any(|name| name == "..") {
            return Err("a path can be neither empty nor contain `..`".into());
        }
        if written.starts_with('!') {
            return Err(
                "`!` negates nothing here; make the baseline strict and allow the path".into()
            );
        }
        let trimmed = written.trim_end_matches('/');
        let glob = match (written.strip_prefix("~/"), trimmed.strip_prefix("./")) {
            (Some(rest), _) => format!("{}/{rest}", globset::escape(&user_home.to_string_lossy())),
            (_, Some(rest)) => rest.to_owned(),
            _ if trimmed == "." => "**".to_owned(),
            _ if written.starts_with('/') || trimmed.contains('/') => trimmed.to_owned(),
            _ => format!("**/{trimmed}"),
        };
        let itself = glob.trim_end_matches('/').trim_end_matches("/**");
        for glob in [itself.to_owned(), format!("{itself}/**")] {
            let built = GlobBuilder::new(&glob).literal_separator(true).build();
            let (globs, owners) =
                if glob.starts_with('/') { &mut self.absolute } else { &mut self.relative };
            globs.add(built.map_err(|error| error.kind().to_string())?);
            owners.push(rule);
        }
        Ok(())
    }

    pub fn build(self) -> Result<PathPatterns, String> {
        let build = |(globs, owners): Owned<GlobSetBuilder>| {
            globs.build().map(|globs| (globs, owners)).map_err(|error| error.kind().to_string())
        };
        Ok(PathPatterns { absolute: build(self.absolute)?, relative: build(self.relative)? })
    }
}

impl PathPatterns {
    /// The rules with a glob for this absolute path. A relative glob never sees the folders
    /// above the working directory.
    pub fn rules_for(&self, path: &Path, directory: &Path) -> BTreeSet<usize> {
        let relative = path.strip_prefix(directory).unwrap_or(path);
        let mut found = BTreeSet::new();
        for ((globs, owners), path) in [(&self.absolute, path), (&self.relative, relative)] {
            found.extend(globs.matches(path).into_iter().filter_map(|it| owners.get(it)));
        }
        found
    }
}

/// Globs for the value of one argument.
#[derive(Debug)]
pub struct ArgumentPattern {
    pub name: String,
    globs: GlobSet,
}

impl ArgumentPattern {
    pub fn new(name: &str, written: &Value) -> Result<Self, String> {
        let mut globs = GlobSetBuilder::new();
        for value in values(written) {
            if value.is_object() {
                return Err(format!("put a nested name in quotes, as in \"{name}.inner\" = ..."));
            }
            let glob = GlobBuilder::new(&as_text(value)).build();
            globs.add(glob.map_err(|error| error.kind().to_string())?);
        }
        let globs = globs.build().map_err(|error| error.kind().to_string())?;
        Ok(Self { name: name.to_owned(), globs })
    }

    pub fn fits(&self, arguments: &Value, wary: bool) -> bool {
        let nested = || self.name.split('.').try_fold(arguments, |value, name| value.get(name));
        let given = arguments.get(&self.name).or_else(nested).map_or(&[][..], values);
        among(wary, given, |value| self.globs.is_match(as_text(value)))
    }
}

pub fn values(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
