//! Bash's grammar, read in one pass with bounded depth.
//!
//! A command that the parser takes for text would run unseen. So wherever bash reads a form in a
//! surprising way, or its versions differ, the parser refuses the form instead of guessing.

mod commands;
mod redirections;
mod rough;
mod words;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

pub use rough::rough_commands;

use crate::domain::limits::SHELL_NESTING;

pub type List<'a> = Vec<Chain<'a>>;

/// Pipelines joined by `&&` and `||`.
pub struct Chain<'a> {
    pub pipelines: Vec<Pipeline<'a>>,
    pub background: bool,
}

pub struct Pipeline<'a> {
    /// It follows `||`.
    pub on_failure: bool,
    pub negated: bool,
    pub commands: Vec<Command<'a>>,
}

pub struct Command<'a> {
    pub form: Form<'a>,
    pub redirections: Vec<Redirection<'a>>,
}

pub enum Form<'a> {
    Simple {
        assignments: Vec<Text<'a>>,
        words: Vec<Text<'a>>,
    },
    Group(List<'a>),
    Subshell(List<'a>),
    /// An `if` or a `case`: its words, and its conditions and branches in order.
    Choice {
        words: Vec<Text<'a>>,
        lists: Vec<List<'a>>,
    },
    /// A `while`, an `until` or a `for ((…))`, with the condition at the start of the body.
    Loop {
        arithmetic: Vec<Part<'a>>,
        body: List<'a>,
    },
    /// A `for` or a `select`. With no `values` it goes through the positional parameters.
    Each {
        name: &'a str,
        values: Vec<Text<'a>>,
        body: List<'a>,
    },
    /// The words between `[[` and `]]`.
    Test(Vec<Text<'a>>),
    Arithmetic(Vec<Part<'a>>),
    Function {
        name: &'a str,
        body: Box<Command<'a>>,
    },
    Coprocess(Box<Command<'a>>),
}

pub enum Redirection<'a> {
    File {
        reads: bool,
        writes: bool,
        descriptor: &'a str,
        target: Text<'a>,
    },
    /// `>&` or `<&`.
    Duplicate {
        target: Text<'a>,
    },
    Close,
    HereString(Text<'a>),
    /// The body is filled in when the parser reaches the next line.
    HereDocument {
        body: Rc<OnceCell<String>>,
        expands: bool,
    },
}

/// A word before expansion.
pub struct Text<'a> {
    pub source: &'a str,
    pub parts: Vec<Part<'a>>,
}

pub enum Part<'a> {
    /// Unquoted, so open to globs, braces and `~`.
    Plain(&'a str),
    Quoted(Cow<'a, str>),
    /// `$'…'` with an escape whose value depends on the locale.
    Undecoded,
    Variable {
        name: &'a str,
        quoted: bool,
    },
    Parameter(Box<Parameter<'a>>),
    Substitution {
        list: List<'a>,
        quoted: bool,
    },
    Backquoted {
        script: String,
        quoted: bool,
    },
    /// `<(…)` or `>(…)`.
    Process(List<'a>),
    Arithmetic(Vec<Part<'a>>),
    /// The `(…)` of `name=(…)`.
    Array(Vec<Text<'a>>),
}

/// A `${…}` that holds more than a name.
pub struct Parameter<'a> {
    /// `#` or `!`.
    pub prefix: Option<char>,
    pub name: &'a str,
    pub subscript: Vec<Part<'a>>,
    /// The rest, with its operator: `:-default`.
    pub operation: Text<'a>,
    pub quoted: bool,
}

/// Why the parser stopped, as a phrase for a person.
pub type SyntaxError = &'static str;
type Parsed<T> = Result<T, SyntaxError>;

const INVALID: SyntaxError = "its syntax is wrong or unusual";
const UNCLOSED: SyntaxError = "a quote or a bracket is not closed";
pub const TOO_DEEP: SyntaxError = "it is nested too deeply";

pub struct Script<'a> {
    /// What bash reads and runs at a time: the commands up to a line break between them.
    pub lines: Vec<List<'a>>,
    /// What stopped the parser, and the text that `lines` does not cover.
    pub refused: Option<(SyntaxError, &'a str)>,
    /// It uses a form that a plain `sh` would read in another way.
    pub needs_bash: bool,
}

/// `depth` is the nesting already in use, since a script can lie inside another.
pub fn script(source: &str, depth: usize) -> Script<'_> {
    let mut parser = Parser::new(source, depth);
    let mut lines: Vec<List> = Vec::new();
    let refused = loop {
        parser.blanks();
        let rest = parser.rest;
        match parser.next_chain() {
            Ok(Some(chain)) => match lines.last_mut().filter(|_| !rest.starts_with('\n')) {
                Some(line) => line.push(chain),
                None => lines.push(vec![chain]),
            },
            Ok(None) if parser.rest.is_empty() => break None,
            Ok(None) => break Some((INVALID, rest)),
            Err(refusal) => break Some((refusal, rest)),
        }
    };
    Script { lines, refused, needs_bash: parser.needs_bash }
}

/// The parts of a here-document's body, and whether they need bash.
pub fn document(body: &str, depth: usize) -> Parsed<(Vec<Part<'_>>, bool)> {
    let mut parser = Parser::new(body, depth);
    let mut parts = Vec::new();
    parser.quoted(None, &mut parts)?;
    Ok((parts, parser.needs_bash))
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    /// Here-documents whose bodies begin on the next line.
    pending: Vec<redirections::Pending>,
    in_substitution: bool,
    /// Inside the operation of a `${…}`.
    in_operation: bool,
    needs_bash: bool,
}

impl<'a> Parser<'a> {
    fn new(rest: &'a str, depth: usize) -> Self {
        let pending = Vec::new();
        Self {
            rest,
            depth,
            pending,
            in_substitution: false,
            in_operation: false,
            needs_bash: false,
        }
    }

    fn peek(&self) -> Option<u8> {
        self.rest.bytes().next()
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at_checked(bytes).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    fn take_char(&mut self) -> &'a str {
        self.take(self.rest.chars().next().map_or(0, char::len_utf8))
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        self.take(self.rest.bytes().take_while(|byte| wanted(*byte)).count())
    }

    fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, start: &str) -> Parsed<()> {
        if self.eat(start) { Ok(()) } else { Err(self.stuck()) }
    }

    fn stuck(&self) -> SyntaxError {
        if self.rest.is_empty() { UNCLOSED } else { INVALID }
    }

    /// What was read since `rest` was `earlier`.
    fn since(&self, earlier: &'a str) -> &'a str {
        earlier.get(..earlier.len() - self.rest.len()).unwrap_or_default()
    }

    /// Skips blanks and a comment, but stays on the line.
    fn blanks(&mut self) {
        // With no blank beside it, a line continuation would join two tokens into one.
        if matches!(self.rest.as_bytes(), [b' ' | b'\t', ..] | [b'\\', b'\n', b' ' | b'\t', ..]) {
            while !self.take_while(is_blank).is_empty() || self.eat("\\\n") {}
        }
        if self.peek() == Some(b'#') {
            self.take_while(|byte| byte != b'\n');
        }
    }

    fn blank_lines(&mut self) -> Parsed<()> {
        self.blanks();
        while self.eat("\n") {
            self.document_bodies()?;
            self.blanks();
        }
        Ok(())
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth >= SHELL_NESTING {
            return Err(TOO_DEEP);
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn at_process(&self) -> bool {
        self.rest.starts_with("<(") || self.rest.starts_with(">(")
    }

    fn at_word(&self) -> bool {
        self.peek().is_some_and(|byte| !ends_word(byte)) || self.at_process()
    }
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn ends_word(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>')
}

pub fn in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub fn is_name(text: &str) -> bool {
    text.bytes().next().is_some_and(|first| !first.is_ascii_digit()) && text.bytes().all(in_name)
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The name and the value of `name=value` or `name+=value`.
pub fn assignment(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = text.split_at_checked(text.bytes().take_while(|it| in_name(*it)).count())?;
    let value = rest.strip_prefix('=').or_else(|| rest.strip_prefix("+="))?;
    is_name(name).then_some((name, value))
}
