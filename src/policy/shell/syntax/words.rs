//! Words: quoting, and the expansions inside them.

use std::mem::{replace, take};

use super::{
    INVALID, List, Parameter, Parsed, Parser, Part, SyntaxError, Text, UNCLOSED, assignment,
    ends_word, in_name,
};

const SPLIT: SyntaxError = "a word is split over two lines";
const ODD_QUOTING: SyntaxError = "it has unusual quoting inside `${…}` or arithmetic";

fn begins_part(byte: u8) -> bool {
    matches!(byte, b'\\' | b'\'' | b'"' | b'$' | b'`')
}

impl<'a> Parser<'a> {
    pub(super) fn next_word(&mut self) -> Parsed<Text<'a>> {
        self.blanks();
        if self.at_word() { self.word() } else { Err(self.stuck()) }
    }

    pub(super) fn word(&mut self) -> Parsed<Text<'a>> {
        let start = self.rest;
        let mut parts = Vec::new();
        while self.at_word() {
            // Joined to the next line, the word could become a keyword or an assignment.
            if let Some(next_line) = self.rest.strip_prefix("\\\n") {
                if parts.is_empty() || !next_line.starts_with([' ', '\t']) {
                    return Err(SPLIT);
                }
                break;
            }
            self.unquoted_part(ends_word, &mut parts)?;
        }
        let source = self.since(start);
        match self.peek() {
            Some(b'(') if matches!(assignment(source), Some((_, ""))) => {
                parts.push(Part::Array(self.nested(Self::array)?));
            }
            Some(b'<' | b'>') if source.starts_with('{') && source.ends_with('}') => {
                return Err("a redirection assigns to a variable");
            }
            _ => {}
        }
        Ok(Text { source: self.since(start), parts })
    }

    /// After `=~`, bars and parentheses belong to the word, and so does all inside the latter.
    pub(super) fn regular_expression(&mut self) -> Parsed<Text<'a>> {
        let start = self.rest;
        let (mut parts, mut open) = (Vec::new(), 0_usize);
        loop {
            match self.peek() {
                _ if self.at_word() => {
                    self.unquoted_part(ends_word, &mut parts)?;
                    continue;
                }
                Some(b'(') => open += 1,
                Some(b')') if open > 0 => open -= 1,
                Some(byte) if open > 0 || byte == b'|' => {}
                _ => return Ok(Text { source: self.since(start), parts }),
            }
            self.take(1);
        }
    }

    fn array(&mut self) -> Parsed<Vec<Text<'a>>> {
        self.needs_bash = true;
        self.require("(")?;
        let mut elements = Vec::new();
        self.blank_lines()?;
        while !self.eat(")") {
            if self.peek() == Some(b'[') {
                return Err("it assigns to an element of an array");
            }
            elements.push(self.next_word()?);
            self.blank_lines()?;
        }
        if self.at_word() { Err(INVALID) } else { Ok(elements) }
    }

    fn unquoted_part(&mut self, ends: fn(u8) -> bool, parts: &mut Vec<Part<'a>>) -> Parsed<()> {
        let part = match self.peek().ok_or(UNCLOSED)? {
            b'\\' => {
                self.take(1);
                match self.take_char() {
                    "" => return Err(INVALID),
                    "\n" => return Err(SPLIT),
                    escaped => Part::Quoted(escaped.into()),
                }
            }
            b'\'' => {
                self.take(1);
                let text = self.take_while(|byte| byte != b'\'');
                self.require("'")?;
                Part::Quoted(text.into())
            }
            b'"' => {
                self.take(1);
                return self.quoted(Some(b'"'), parts);
            }
            b'$' if self.eat("$'") => self.escapes()?,
            b'$' if self.rest.starts_with("$\"") => return Err("a string is translated"),
            b'$' => self.dollar(false)?,
            b'`' => self.backquoted(false, false)?,
            _ if self.at_process() => {
                self.needs_bash = true;
                self.take(2);
                Part::Process(self.substitution()?)
            }
            _ => {
                let start = self.rest;
                self.take_char();
                self.take_while(|byte| !ends(byte) && !begins_part(byte));
                Part::Plain(self.since(start))
            }
        };
        parts.push(part);
        Ok(())
    }

    /// The inside of double quotes, or with no `end` the body of a here-document.
    pub(super) fn quoted(&mut self, end: Option<u8>, parts: &mut Vec<Part<'a>>) -> Parsed<()> {
        let earlier = parts.len();
        while self.peek() != end {
            let part = match self.rest.as_bytes() {
                [] => return Err(UNCLOSED),
                [b'\\', b'\n', ..] => {
                    self.take(2);
                    continue;
                }
                [b'\\', next, ..] if b"$`\\".contains(next) || Some(*next) == end => {
                    self.take(1);
                    Part::Quoted(self.take(1).into())
                }
                [b'\\', ..] => Part::Quoted(self.take(1).into()),
                [b'$', ..] => self.dollar(true)?,
                [b'`', ..] => self.backquoted(true, end.is_some())?,
                _ => {
                    let ordinary = |byte| !matches!(byte, b'\\' | b'$' | b'`') && Some(byte) != end;
                    Part::Quoted(self.take_while(ordinary).into())
                }
            };
            parts.push(part);
        }
        self.take(1);
        if parts.len() == earlier {
            parts.push(Part::Quoted("".into()));
        }
        Ok(())
    }

    /// The inside of `$'…'`.
    fn escapes(&mut self) -> Parsed<Part<'a>> {
        self.needs_bash = true;
        let (mut text, mut decoded) = (String::new(), true);
        loop {
            text.push_str(self.take_while(|byte| byte != b'\\' && byte != b'\''));
            if self.eat("'") {
                return Ok(if decoded { Part::Quoted(text.into()) } else { Part::Undecoded });
            }
            self.require("\\")?;
            let escaped = match self.peek() {
                Some(b'0'..=b'7') => self.character_code(8, 3),
                _ => match self.take_char() {
                    "x" => self.character_code(16, 2),
                    "n" => Some('\n'),
                    "r" => Some('\r'),
                    "t" => Some('\t'),
                    "e" => Some('\x1b'),
                    same @ ("\\" | "'" | "\"") => same.chars().next(),
                    _ => None,
                },
            };
            decoded &= escaped.is_some();
            text.extend(escaped);
        }
    }

    fn character_code(&mut self, radix: u32, most: usize) -> Option<char> {
        let digits = self.rest.chars().take(most).take_while(|it| it.is_digit(radix)).count();
        let code = u8::from_str_radix(self.take(digits), radix).ok()?;
        (2..0x7f).contains(&code).then_some(char::from(code))
    }

    fn dollar(&mut self, quoted: bool) -> Parsed<Part<'a>> {
        if self.eat("$((") {
            return Ok(Part::Arithmetic(self.arithmetic("))")?));
        }
        if self.eat("$[") {
            self.needs_bash = true;
            return Ok(Part::Arithmetic(self.arithmetic("]")?));
        }
        if self.eat("$(") {
            return Ok(Part::Substitution { list: self.substitution()?, quoted });
        }
        if self.eat("${") {
            return self.nested(|parser| parser.parameter(quoted));
        }
        self.take(1);
        let name = match self.peek() {
            Some(b'0'..=b'9') => self.take(1),
            _ => self.parameter_name(),
        };
        let continues = |line: &str| !line.starts_with([' ', '\t']);
        match name {
            _ if self.rest.strip_prefix("\\\n").is_some_and(continues) => Err(SPLIT),
            // Bash scans `$$(` and `$${` in one way and expands them in another.
            "$" if self.rest.starts_with(['(', '{', '[', '\'']) => Err(INVALID),
            // Bash strips quotes there before it expands, which can join a `$` to a `(`.
            "" if self.in_operation => Err(ODD_QUOTING),
            "" if quoted => Ok(Part::Quoted("$".into())),
            "" => Ok(Part::Plain("$")),
            _ => Ok(Part::Variable { name, quoted }),
        }
    }

    fn parameter_name(&mut self) -> &'a str {
        match self.peek() {
            Some(b'@' | b'*' | b'#' | b'?' | b'-' | b'$' | b'!') => self.take(1),
            _ => self.take_while(in_name),
        }
    }

    fn parameter(&mut self, quoted: bool) -> Parsed<Part<'a>> {
        let prefix = match self.rest.as_bytes() {
            [b'#' | b'!', next, ..] if *next != b'}' => self.take(1).chars().next(),
            _ => None,
        };
        let name = self.parameter_name();
        let subscript = if self.eat("[") { self.arithmetic("]")? } else { Vec::new() };
        if name.is_empty() || !self.peek().is_some_and(|byte| b"}:-=?+#%/^,@".contains(&byte)) {
            return Err(self.stuck());
        }
        let start = self.rest;
        let outer = replace(&mut self.in_operation, true);
        let mut parts = Vec::new();
        while self.peek() != Some(b'}') {
            // In double quotes, whether these keep their meaning depends on the operator.
            if quoted && (self.at_process() || self.peek() == Some(b'\'')) {
                return Err(ODD_QUOTING);
            }
            if quoted && self.peek() == Some(b'$') {
                parts.push(self.dollar(true)?);
            } else {
                self.unquoted_part(|byte| matches!(byte, b'}' | b'<' | b'>'), &mut parts)?;
            }
        }
        self.in_operation = outer;
        let operation = Text { source: self.since(start), parts };
        self.take(1);
        if prefix.is_none() && subscript.is_empty() && operation.parts.is_empty() {
            return Ok(Part::Variable { name, quoted });
        }
        Ok(Part::Parameter(Box::new(Parameter { prefix, name, subscript, operation, quoted })))
    }

    /// The inside of `$(…)`, `<(…)` or `>(…)`.
    fn substitution(&mut self) -> Parsed<List<'a>> {
        let pending = take(&mut self.pending);
        let outer = (replace(&mut self.in_substitution, true), take(&mut self.in_operation));
        let list = self.list()?;
        self.require(")")?;
        (self.in_substitution, self.in_operation) = outer;
        if replace(&mut self.pending, pending).is_empty() { Ok(list) } else { Err(INVALID) }
    }

    fn backquoted(&mut self, quoted: bool, unescapes_quotes: bool) -> Parsed<Part<'a>> {
        if self.in_operation {
            return Err(ODD_QUOTING);
        }
        self.take(1);
        let mut script = String::new();
        loop {
            script.push_str(self.take_while(|byte| byte != b'\\' && byte != b'`'));
            if self.eat("`") {
                return Ok(Part::Backquoted { script, quoted });
            }
            self.require("\\")?;
            match self.take_char() {
                "\n" => {}
                escaped @ ("$" | "`" | "\\") => script.push_str(escaped),
                "\"" if unescapes_quotes => script.push('"'),
                "\"" if quoted => return Err(INVALID),
                other => script.extend(["\\", other]),
            }
        }
    }

    /// `((a) | b)` is two subshells to bash. Here it is refused, which saves reading it twice.
    pub(super) fn arithmetic(&mut self, end: &str) -> Parsed<Vec<Part<'a>>> {
        self.nested(|parser| {
            let (mut parts, mut open) = (Vec::new(), 0_usize);
            while open > 0 || !parser.eat(end) {
                let part = match parser.peek().ok_or(UNCLOSED)? {
                    b'$' => parser.dollar(true)?,
                    b'(' | b'[' => {
                        open += 1;
                        Part::Plain(parser.take(1))
                    }
                    b')' | b']' => {
                        open = open.checked_sub(1).ok_or(INVALID)?;
                        Part::Plain(parser.take(1))
                    }
                    byte if begins_part(byte) => return Err(ODD_QUOTING),
                    _ => Part::Plain(
                        parser.take_while(|byte| !begins_part(byte) && !b"()[]".contains(&byte)),
                    ),
                };
                parts.push(part);
            }
            Ok(parts)
        })
    }
}
