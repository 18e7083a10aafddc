//! Redirections and here-documents.

use std::cell::OnceCell;
use std::rc::Rc;

use super::{INVALID, Parsed, Parser, Part, Redirection, SyntaxError};

const AMBIGUOUS: SyntaxError = "it is unclear where a here-document ends";
/// An operator comes before those that are its start.
const OPERATORS: [&str; 12] =
    ["<<<", "<<-", "<<", "<&", "<>", "<", ">>", ">&", ">|", ">", "&>>", "&>"];

pub struct Pending {
    delimiter: String,
    strips_tabs: bool,
    expands: bool,
    body: Rc<OnceCell<String>>,
}

impl<'a> Parser<'a> {
    pub(super) fn redirection(&mut self) -> Parsed<Option<Redirection<'a>>> {
        self.blanks();
        let start = self.rest;
        let descriptor = self.take_while(|byte| byte.is_ascii_digit());
        let possible = match self.peek() {
            Some(b'<' | b'>') => !self.at_process(),
            Some(b'&') => descriptor.is_empty(),
            _ => false,
        };
        let Some(operator) = OPERATORS.into_iter().find(|it| possible && self.eat(it)) else {
            self.rest = start;
            return Ok(None);
        };
        // To bash a number too large for a descriptor is a word.
        if descriptor.len() > 4 {
            return Err(INVALID);
        }
        self.needs_bash |= descriptor.len() > 1 || matches!(operator, "<<<" | "&>" | "&>>");
        self.blanks();
        Ok(Some(match operator {
            "<<<" => Redirection::HereString(self.next_word()?),
            "<<" | "<<-" => self.here_document(operator == "<<-")?,
            // The `-` is a token of its own: `>&-rm x` runs `rm`.
            "<&" | ">&" if self.eat("-") => match self.at_word() {
                true => return Err(INVALID),
                false => Redirection::Close,
            },
            "<&" | ">&" => Redirection::Duplicate { target: self.next_word()? },
            _ => Redirection::File {
                reads: operator.contains('<'),
                writes: operator.contains('>'),
                descriptor,
                target: self.next_word()?,
            },
        }))
    }

    fn here_document(&mut self, strips_tabs: bool) -> Parsed<Redirection<'a>> {
        let word = self.next_word()?;
        if word.source.contains(['$', '`', '\n']) {
            return Err(AMBIGUOUS);
        }
        let (mut delimiter, mut expands) = (String::new(), true);
        for part in &word.parts {
            match part {
                Part::Plain(text) => delimiter.push_str(text),
                Part::Quoted(text) => {
                    delimiter.push_str(text);
                    expands = false;
                }
                _ => return Err(AMBIGUOUS),
            }
        }
        if delimiter.starts_with('\t') {
            return Err(AMBIGUOUS);
        }
        let body = Rc::new(OnceCell::new());
        self.pending.push(Pending { delimiter, strips_tabs, expands, body: Rc::clone(&body) });
        Ok(Redirection::HereDocument { body, expands })
    }

    pub(super) fn document_bodies(&mut self) -> Parsed<()> {
        for pending in std::mem::take(&mut self.pending) {
            let body = self.document_body(&pending)?;
            pending.body.get_or_init(|| body);
        }
        Ok(())
    }

    fn document_body(&mut self, pending: &Pending) -> Parsed<String> {
        let mut body = String::new();
        while !self.rest.is_empty() {
            let start = body.len();
            let mut continued = false;
            loop {
                if pending.strips_tabs && body.len() == start {
                    self.take_while(|byte| byte == b'\t');
                }
                let line = self.take_while(|byte| byte != b'\n');
                let backslashes = line.bytes().rev().take_while(|byte| *byte == b'\\').count();
                body.push_str(line);
                if !(self.eat("\n") && pending.expands && backslashes % 2 == 1) {
                    break;
                }
                body.pop();
                continued = true;
            }
            // Shells differ on a delimiter made of joined lines, and on `END)` in a substitution.
            match body.get(start..).and_then(|line| line.strip_prefix(&pending.delimiter)) {
                Some("") if continued => return Err(AMBIGUOUS),
                Some("") => {
                    body.truncate(start);
                    break;
                }
                Some(more) if self.in_substitution && more.contains(')') => return Err(AMBIGUOUS),
                _ => body.push('\n'),
            }
        }
        Ok(body)
    }
}
