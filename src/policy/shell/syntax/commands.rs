//! Lists, pipelines and commands.

use super::{
    Chain, Command, Form, INVALID, List, Parsed, Parser, Pipeline, Text, assignment, ends_word,
    in_name, is_name,
};

const CLOSING: [&str; 8] = ["}", "then", "elif", "else", "fi", "do", "done", "esac"];
const LONGEST_KEYWORD: usize = "function".len();

impl<'a> Parser<'a> {
    /// The next word, if it is short enough to be a keyword.
    fn keyword(&self) -> &'a str {
        let bytes = self.rest.bytes().take(LONGEST_KEYWORD + 1);
        let length = bytes.take_while(|byte| !ends_word(*byte)).count();
        match self.rest.split_at_checked(length) {
            Some((word, rest)) if !rest.starts_with("<(") && !rest.starts_with(">(") => word,
            _ => "",
        }
    }

    fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.blanks();
        self.keyword() == keyword && self.eat(keyword)
    }

    fn require_keyword(&mut self, keyword: &str) -> Parsed<()> {
        if self.eat_keyword(keyword) { Ok(()) } else { Err(self.stuck()) }
    }

    pub(super) fn list(&mut self) -> Parsed<List<'a>> {
        self.nested(|parser| std::iter::from_fn(|| parser.next_chain().transpose()).collect())
    }

    fn list_until(&mut self, keyword: &str) -> Parsed<List<'a>> {
        let list = self.list()?;
        self.require_keyword(keyword)?;
        Ok(list)
    }

    fn at_list_end(&self) -> bool {
        matches!(self.rest.as_bytes(), [] | [b')', ..] | [b';', b';' | b'&', ..])
            || CLOSING.contains(&self.keyword())
    }

    pub(super) fn next_chain(&mut self) -> Parsed<Option<Chain<'a>>> {
        self.blank_lines()?;
        if self.at_list_end() {
            return Ok(None);
        }
        let mut pipelines = vec![self.pipeline(false)?];
        loop {
            let on_failure = self.eat("||");
            if !on_failure && !self.eat("&&") {
                break;
            }
            self.eat("\\\n");
            self.blank_lines()?;
            pipelines.push(self.pipeline(on_failure)?);
        }
        let background = self.eat("&");
        if background || self.at_list_end() || self.eat(";") || self.peek() == Some(b'\n') {
            Ok(Some(Chain { pipelines, background }))
        } else {
            Err(INVALID)
        }
    }

    fn pipeline(&mut self, on_failure: bool) -> Parsed<Pipeline<'a>> {
        let mut negated = false;
        loop {
            if self.eat_keyword("!") {
                negated = !negated;
            } else if !self.eat_time() {
                break;
            }
        }
        let mut commands = vec![self.command()?];
        while !self.rest.starts_with("||") && self.eat("|") {
            self.needs_bash |= self.eat("&");
            self.eat("\\\n");
            self.blank_lines()?;
            commands.push(self.command()?);
        }
        Ok(Pipeline { on_failure, negated, commands })
    }

    /// With other options than the keyword's, `time` is left to be read as the program.
    fn eat_time(&mut self) -> bool {
        let start = self.rest;
        if !self.eat_keyword("time") {
            return false;
        }
        self.needs_bash = true;
        self.eat_keyword("-p");
        if !self.eat_keyword("--") && self.peek() == Some(b'-') {
            self.rest = start;
            return false;
        }
        true
    }

    fn command(&mut self) -> Parsed<Command<'a>> {
        self.blanks();
        let Some(form) = self.compound()? else {
            return self.simple();
        };
        let mut redirections = Vec::new();
        while let Some(redirection) = self.redirection()? {
            redirections.push(redirection);
        }
        Ok(Command { form, redirections })
    }

    fn compound(&mut self) -> Parsed<Option<Form<'a>>> {
        if self.eat("((") {
            self.needs_bash = true;
            return Ok(Some(Form::Arithmetic(self.arithmetic("))")?)));
        }
        if self.eat("(") {
            let list = self.list()?;
            self.require(")")?;
            return Ok(Some(Form::Subshell(list)));
        }
        let keyword = self.keyword();
        let parse: fn(&mut Self) -> Parsed<Form<'a>> = match keyword {
            "{" => |parser| parser.list_until("}").map(Form::Group),
            "if" => Self::if_clause,
            "case" => Self::case_clause,
            "while" | "until" => Self::while_clause,
            "for" | "select" => Self::for_clause,
            "[[" => Self::test,
            "function" => Self::named_function,
            "coproc" => Self::coprocess,
            "!" | "in" | "]]" => return Err(INVALID),
            _ if CLOSING.contains(&keyword) => return Err(INVALID),
            _ => return Ok(None),
        };
        self.needs_bash |= matches!(keyword, "select" | "[[" | "function" | "coproc");
        self.eat(keyword);
        parse(self).map(Some)
    }

    fn simple(&mut self) -> Parsed<Command<'a>> {
        let (mut assignments, mut words, mut redirections) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            if let Some(redirection) = self.redirection()? {
                redirections.push(redirection);
            } else if self.at_word() {
                let word = self.word()?;
                if words.is_empty() && is_element(word.source) {
                    return Err("it assigns to an element of an array");
                }
                match assignment(word.source).filter(|_| words.is_empty()) {
                    Some((name, value)) => {
                        self.needs_bash |= name.len() + 1 + value.len() < word.source.len();
                        assignments.push(word);
                    }
                    None => words.push(word),
                }
            } else {
                break;
            }
        }
        let form = match (words.as_slice(), assignments.is_empty() && redirections.is_empty()) {
            ([], true) => return Err(INVALID),
            ([name], true) if self.peek() == Some(b'(') => self.function(name.source)?,
            _ => Form::Simple { assignments, words },
        };
        Ok(Command { form, redirections })
    }

    fn named_function(&mut self) -> Parsed<Form<'a>> {
        let name = self.next_word()?.source;
        self.blanks();
        self.function(name)
    }

    fn function(&mut self, name: &'a str) -> Parsed<Form<'a>> {
        if !name.bytes().all(|byte| in_name(byte) || b"-:.".contains(&byte)) {
            return Err(INVALID);
        }
        if self.eat("(") {
            self.blanks();
            self.require(")")?;
        }
        self.blank_lines()?;
        Ok(Form::Function { name, body: Box::new(self.nested(Self::command)?) })
    }

    fn coprocess(&mut self) -> Parsed<Form<'a>> {
        self.blanks();
        let start = self.rest;
        self.take_while(in_name);
        self.blanks();
        let opening = ["{", "if", "case", "while", "until", "for", "select", "[["];
        let named = self.rest.len() < start.len();
        if named && (opening.contains(&self.keyword()) || self.peek() == Some(b'(')) {
            return Err("it names a coprocess");
        }
        self.rest = start;
        Ok(Form::Coprocess(Box::new(self.nested(Self::command)?)))
    }

    fn if_clause(&mut self) -> Parsed<Form<'a>> {
        let mut lists = vec![self.list_until("then")?, self.list()?];
        while self.eat_keyword("elif") {
            lists.extend([self.list_until("then")?, self.list()?]);
        }
        if self.eat_keyword("else") {
            lists.push(self.list()?);
        }
        self.require_keyword("fi")?;
        Ok(Form::Choice { words: Vec::new(), lists })
    }

    fn case_clause(&mut self) -> Parsed<Form<'a>> {
        let (mut words, mut lists) = (vec![self.next_word()?], Vec::new());
        self.blank_lines()?;
        self.require_keyword("in")?;
        self.blank_lines()?;
        while !self.eat_keyword("esac") {
            self.eat("(");
            loop {
                words.push(self.next_word()?);
                self.blanks();
                if !self.eat("|") {
                    break;
                }
            }
            self.require(")")?;
            lists.push(self.list()?);
            if !(self.eat(";;&") || self.eat(";;") || self.eat(";&") || self.keyword() == "esac") {
                return Err(self.stuck());
            }
            self.blank_lines()?;
        }
        Ok(Form::Choice { words, lists })
    }

    fn while_clause(&mut self) -> Parsed<Form<'a>> {
        let mut body = self.list_until("do")?;
        body.extend(self.list_until("done")?);
        Ok(Form::Loop { arithmetic: Vec::new(), body })
    }

    fn for_clause(&mut self) -> Parsed<Form<'a>> {
        self.blanks();
        if self.eat("((") {
            self.needs_bash = true;
            return Ok(Form::Loop { arithmetic: self.arithmetic("))")?, body: self.do_group()? });
        }
        let name = Some(self.next_word()?.source).filter(|name| is_name(name)).ok_or(INVALID)?;
        self.blank_lines()?;
        let mut values = Vec::new();
        if self.eat_keyword("in") {
            self.blanks();
            while self.at_word() {
                values.push(self.word()?);
                self.blanks();
            }
        }
        Ok(Form::Each { name, values, body: self.do_group()? })
    }

    fn do_group(&mut self) -> Parsed<List<'a>> {
        self.blanks();
        self.eat(";");
        self.blank_lines()?;
        self.require_keyword("do")?;
        self.list_until("done")
    }

    fn test(&mut self) -> Parsed<Form<'a>> {
        let mut words: Vec<Text> = Vec::new();
        loop {
            self.blank_lines()?;
            if self.eat_keyword("]]") {
                return Ok(Form::Test(words));
            }
            if words.last().is_some_and(|word| word.source == "=~") {
                words.push(self.regular_expression()?);
            } else if self.at_word() {
                let word = self.word()?;
                // An extended glob such as `@(a|b)` hides `#` and `]]` from bash's own parser.
                if self.peek() == Some(b'(') {
                    return Err(INVALID);
                }
                words.push(word);
            } else if !["&&", "||", "(", ")", "<", ">"].iter().any(|sign| self.eat(sign)) {
                return Err(self.stuck());
            }
        }
    }
}

/// Where a command begins, bash reads `name[` up to the `]`, across blanks and operators.
fn is_element(source: &str) -> bool {
    source.split_once('[').is_some_and(|(name, _)| is_name(name))
}
