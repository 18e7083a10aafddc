//! The commands that people type into a conversation, which no model reads.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Choice, limits, text};

const USUAL_LOG: u32 = 20;

/// A child is named by its id, its number or its label.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Slash {
    Help,
    List,
    Info(String),
    Log {
        child: String,
        limit: u32,
        tools: bool,
    },
    Send {
        child: String,
        text: String,
    },
    Kill(String),
    KillAll,
    /// `/<name>` of a skill that runs in an agent. Only the catalog can tell it from a message.
    Skill {
        name: String,
        agent: String,
        task: String,
    },
    Stop,
    Approvals,
    /// `/approve` or `/deny`.
    Decide {
        request: String,
        choice: Choice,
        note: Option<String>,
    },
    Answer {
        question: Option<String>,
        text: String,
    },
    New {
        confirmed: bool,
    },
    Compact,
    Review {
        focus: String,
    },
    /// It was meant as a command, and this says what is wrong with it.
    Mistyped(String),
}

impl Slash {
    /// Each form, and what it does.
    pub const USAGE: &[(&str, &str)] = &[
        ("/subagents list", "the children of this conversation"),
        ("/subagents info <id|#>", "one child's state, usage and transcript file"),
        ("/subagents log <id|#> [limit] [tools]", "its latest messages"),
        ("/subagents send <id|#> <text>", "steer it, or resume it if it has ended"),
        ("/subagents kill <id|#|all>", "stop it and all below it"),
        ("/stop", "stop your turns and their children"),
        ("/approvals", "the open requests and questions"),
        ("/approve <id|#> [session|always]", "let a call run"),
        ("/deny <id|#> [note]", "refuse it; the agent reads the note"),
        ("/answer [id|#] <text>", "answer a question; a number alone picks an option"),
        ("/review [focus]", "have an independent reviewer check the latest work"),
        ("/compact", "replace the conversation so far with a summary"),
        ("/new [confirm]", "close this conversation and begin another"),
        ("/help", "this list"),
    ];

    /// `None` for an ordinary message, such as one that begins with a path.
    pub fn parse(message: &str) -> Option<Self> {
        let (word, rest) = first_word(message.trim_start_matches('\u{feff}'));
        let word = word.starts_with('/').then(|| word.to_lowercase())?;
        let bare = |command| rest.is_empty().then_some(command);
        let is = |expected: &str| rest.eq_ignore_ascii_case(expected);
        let command = match word.as_str() {
            "/help" => Some(Self::Help),
            "/subagents" => Self::on_children(rest),
            "/stop" => bare(Self::Stop),
            "/approvals" => bare(Self::Approvals),
            "/approve" | "/deny" => Self::decide(word == "/approve", rest),
            "/answer" => Self::answer(rest),
            "/compact" => bare(Self::Compact),
            "/review" => Some(Self::Review { focus: rest.to_owned() }),
            "/new" if is("confirm") || is("yes") => Some(Self::New { confirmed: true }),
            "/new" => bare(Self::New { confirmed: false }),
            _ => return Self::slip(&word).filter(|_| rest.is_empty()),
        };
        let most =
            if word == "/answer" || word == "/deny" { limits::NOTE } else { limits::STEERING };
        let size = match &command {
            Some(Self::Answer { text, question }) => {
                text.len().max(question.as_ref().map_or(0, String::len))
            }
            Some(Self::Decide { note, .. }) => note.as_ref().map_or(0, String::len),
            _ => rest.len(),
        };
        if size > most {
            return Some(Self::Mistyped(format!(
                "The text after {word} can have at most {most} bytes."
            )));
        }
        Some(command.unwrap_or_else(|| Self::Mistyped(format!("Usage:\n{}", Self::usage(&word)))))
    }

    /// The name and the rest of a message that begins with a slash and is no command of ours.
    pub fn unknown(message: &str) -> Option<(&str, &str)> {
        let (word, rest) = first_word(message.trim_start_matches('\u{feff}'));
        let is_ours =
            Self::USAGE.iter().any(|(form, _)| first_word(form).0.eq_ignore_ascii_case(word));
        Some((word.strip_prefix('/').filter(|_| !is_ours)?, rest))
    }

    /// The command that words with no slash stand for. Without a mention only an answer to a request
    /// is one, and even with it none that could be the start of an ordinary wish.
    pub fn spoken(words: &str, after_mention: bool) -> Option<String> {
        let words = words.trim();
        // As a prompt shows it.
        let words = words.strip_prefix('`').and_then(|it| it.strip_suffix('`')).unwrap_or(words);
        let written = format!("/{words}");
        let is_meant = match Self::parse(&written)? {
            Self::Decide { request, .. } | Self::Answer { question: Some(request), .. } => {
                request.parse::<Uuid>().is_ok() || after_mention && request.starts_with('#')
            }
            Self::Help => after_mention && first_word(words).1.is_empty(),
            Self::Review { focus } => after_mention && focus.is_empty(),
            // A model must not be the one to answer these, since it could say that it has approved.
            Self::Mistyped(_) => {
                let (verb, rest) = first_word(words);
                ["approve", "deny"].contains(&&*verb.to_lowercase())
                    && (first_word(rest).0.parse::<Uuid>().is_ok()
                        || after_mention && rest.is_empty())
            }
            Self::Answer { .. } => false,
            _ => after_mention,
        };
        is_meant.then_some(written)
    }

    /// Of the commands that begin with `start`.
    pub fn usage(start: &str) -> String {
        let forms = Self::USAGE.iter().filter(|(form, _)| form.starts_with(start));
        forms.map(|(form, does)| format!("{form}: {does}")).collect::<Vec<_>>().join("\n")
    }

    /// The child that it is about.
    pub fn child(&self) -> Option<&str> {
        match self {
            Self::Info(child)
            | Self::Log { child, .. }
            | Self::Send { child, .. }
            | Self::Kill(child) => Some(child),
            _ => None,
        }
    }

    fn slip(word: &str) -> Option<Self> {
        let name = word.strip_prefix('/').filter(|it| it.chars().all(char::is_alphabetic))?;
        let known = Self::USAGE.iter().map(|(form, _)| first_word(form).0.trim_start_matches('/'));
        let meant = text::closest(name, known)?;
        let word = text::head(word, limits::LABEL);
        Some(Self::Mistyped(format!(
            "There is no command {word}. Did you mean /{meant}? /help lists them."
        )))
    }

    fn on_children(words: &str) -> Option<Self> {
        let (verb, rest) = first_word(words);
        let (child, more) = first_word(rest);
        let child = child.to_owned();
        Some(match verb.to_lowercase().as_str() {
            "" | "list" if rest.is_empty() => Self::List,
            _ if rest.is_empty() => return None,
            "info" => Self::Info(rest.to_owned()),
            "kill" if rest.eq_ignore_ascii_case("all") => Self::KillAll,
            "kill" => Self::Kill(rest.to_owned()),
            "send" if !more.is_empty() => Self::Send { child, text: more.to_owned() },
            "log" => {
                let (mut limit, mut tools) = (USUAL_LOG, false);
                for word in more.split_whitespace() {
                    match word.eq_ignore_ascii_case("tools") {
                        true => tools = true,
                        false => limit = word.parse().ok().filter(|limit| *limit > 0)?,
                    }
                }
                Self::Log { child, limit, tools }
            }
            _ => return None,
        })
    }

    fn decide(approves: bool, words: &str) -> Option<Self> {
        let (request, rest) = first_word(words);
        // A copy from a prompt can bring its marks along.
        let request = request.trim_matches(['`', '<', '>', '.', ',', ':', '!']);
        let is_number = request.trim_start_matches('#').parse::<u32>().is_ok();
        let request = (is_number || request.parse::<Uuid>().is_ok()).then(|| request.to_owned())?;
        let (choice, note) = match (approves, rest) {
            (true, "") => (Choice::Once, None),
            (true, choice) => (choice.parse().ok().filter(|it| *it != Choice::Deny)?, None),
            (false, note) => (Choice::Deny, (!note.is_empty()).then(|| note.to_owned())),
        };
        Some(Self::Decide { request, choice, note })
    }

    /// A number names a question only with its `#`, since an answer may begin with one.
    fn answer(words: &str) -> Option<Self> {
        let (first, rest) = first_word(words);
        let is_number = first.strip_prefix('#').is_some_and(|it| it.parse::<u32>().is_ok());
        let question = (is_number || first.parse::<Uuid>().is_ok()).then(|| first.to_owned());
        let text = if question.is_some() { rest } else { words }.to_owned();
        (!text.is_empty()).then_some(Self::Answer { question, text })
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

/// Short names for ids. None is given twice, so an old list never leads to the wrong thing.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Numbering {
    last: u32,
    given: Vec<(u32, Uuid)>,
}

impl Numbering {
    /// Numbers the new ones among these, and forgets all others.
    pub fn cover(&mut self, ids: &[Uuid]) {
        self.given.retain(|(_, id)| ids.contains(id));
        for id in ids {
            if self.of(*id).is_none() {
                self.last += 1;
                self.given.push((self.last, *id));
            }
        }
    }

    pub fn of(&self, id: Uuid) -> Option<u32> {
        self.given.iter().find(|(_, it)| *it == id).map(|(number, _)| *number)
    }

    /// Whether `name` is the id or its number.
    pub fn names(&self, name: &str, id: Uuid) -> bool {
        let number = name.trim_start_matches('#').parse().ok();
        name.parse() == Ok(id) || (number.is_some() && number == self.of(id))
    }
}
