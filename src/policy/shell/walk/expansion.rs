//! From a word to what is known of its value, walking the commands inside it on the way.

use super::Walk;
use super::variables::Value;
use crate::domain::limits::SHELL_ALTERNATIVES;
use crate::policy::shell::argument::{Argument, HOLE, Spread, WILDCARDS};
use crate::policy::shell::syntax::{
    Parameter, Part, Text, assignment, in_name, is_name, is_number,
};

/// A word's value so far.
#[derive(Default)]
struct Draft {
    shape: String,
    /// The shape has a hole, or is only a guess.
    unknown: bool,
    /// An expansion may become several words.
    splits: bool,
    /// An unquoted number may become no word, or several numbers.
    varies: bool,
    wildcard: bool,
    bracket: bool,
    brace: bool,
    /// Quoted text holds a brace or a comma, which the shape cannot tell from the unquoted.
    quoted_brace: bool,
}

impl Draft {
    fn hole(&mut self, splits: bool) {
        self.shape.push(HOLE);
        self.unknown = true;
        self.splits |= splits;
    }

    /// The digit says that a number on its own is no option, or none that could do harm.
    fn number(&mut self, last: bool) {
        if last && self.shape.is_empty() {
            self.shape.push('0');
        }
        self.hole(false);
    }

    fn quoted(&mut self, text: &str) {
        self.quoted_brace |= text.contains(['{', ',', '}']);
        self.shape.push_str(text);
    }

    fn plain(&mut self, text: &str) {
        self.wildcard |= text.contains(['*', '?']);
        self.bracket |= text.contains('[');
        self.brace |= text.contains('{');
        self.shape.push_str(text);
    }
}

impl Walk {
    /// A word where bash splits, and expands globs and braces.
    pub(super) fn expand(&mut self, text: &Text) -> Argument {
        self.argument(text, true)
    }

    /// A word where it does not, as in an assignment.
    pub(super) fn unsplit(&mut self, text: &Text) -> Argument {
        self.argument(text, false)
    }

    fn argument(&mut self, text: &Text, spreads: bool) -> Argument {
        self.spend(text.source.len());
        let special = |byte| matches!(byte, b'*' | b'?' | b'[' | b'{' | b'~');
        match text.parts.as_slice() {
            [Part::Plain(plain)] if !plain.bytes().any(special) => {
                return Argument::literal(*plain);
            }
            [part @ Part::Process(_)] => {
                self.effects(part);
                return Argument::shaped(text.source, Vec::new(), Spread::One);
            }
            [Part::Variable { name, quoted }] => {
                if let Some(argument) = self.recall(name, text.source, *quoted || !spreads) {
                    return argument;
                }
            }
            _ => {}
        }
        let mut draft = self.draft(text);
        self.spend(draft.shape.len());
        let globs = spreads && (draft.wildcard || draft.bracket && draft.shape.contains(']'));
        let braces = spreads && draft.brace && has_braces(&draft.shape);
        // A guessed value must not pass for a bounded one.
        if draft.splits && !spreads && !draft.shape.contains(HOLE) {
            draft.hole(false);
        }
        let spread = match spreads && draft.splits {
            true => Spread::Anything,
            false if globs || braces || spreads && draft.varies => Spread::Matches,
            false => Spread::One,
        };
        if braces {
            return self.braces(text, &draft, spread);
        }
        if draft.unknown || globs {
            return Argument::shaped(text.source, vec![draft.shape], spread);
        }
        Argument::literal(draft.shape)
    }

    fn draft(&mut self, text: &Text) -> Draft {
        let mut draft = Draft::default();
        for (index, part) in text.parts.iter().enumerate() {
            self.effects(part);
            let next = text.parts.get(index + 1);
            match part {
                Part::Plain(plain) if index == 0 => self.tilde(plain, next.is_none(), &mut draft),
                Part::Plain(plain) => draft.plain(plain),
                Part::Quoted(quoted) => draft.quoted(quoted),
                // Braces go first, so `$HOME{a,b}` names other variables.
                Part::Variable { quoted: false, .. } if matches!(next, Some(Part::Plain(plain)) if plain.starts_with('{')) =>
                {
                    draft.hole(true);
                }
                _ if self.counts(part) => {
                    let may_vanish = matches!(part, Part::Variable { quoted: false, .. });
                    draft.varies |= may_vanish || self.variables.contains_key("IFS");
                    draft.number(next.is_none());
                }
                Part::Variable { name, quoted } => self.variable(name, *quoted, &mut draft),
                Part::Parameter(parameter) => {
                    let Parameter { prefix, name, subscript, operation, quoted } = &**parameter;
                    if prefix.is_none() && subscript.is_empty() && operation.source == ":?" {
                        self.variable(name, *quoted, &mut draft);
                    } else {
                        draft.hole(!quoted || text.source.contains('@'));
                    }
                }
                Part::Substitution { quoted, .. } | Part::Backquoted { quoted, .. } => {
                    draft.hole(!quoted);
                }
                Part::Undecoded | Part::Process(_) | Part::Arithmetic(_) | Part::Array(_) => {
                    draft.hole(false);
                }
            }
        }
        // In what looks like an assignment, bash also expands `~` after each colon.
        let after_colon = |part: &Part| matches!(part, Part::Plain(plain) if plain.contains(":~"));
        if assignment(text.source).is_some() && text.parts.iter().any(after_colon) {
            draft.hole(false);
        }
        draft
    }

    fn variable(&mut self, name: &str, quoted: bool, draft: &mut Draft) {
        let value = match name {
            "HOME" => Some(self.protected.user_home.as_str()),
            "PWD" => self.scope.place.certain(),
            _ => None,
        };
        let Some(value) = value else {
            return draft.hole(!quoted || name == "@");
        };
        draft.quoted(value);
        let splits = !quoted
            && (self.variables.contains_key("IFS")
                || value.contains([' ', '\t', '\n'])
                || value.contains(WILDCARDS));
        // The old value stays in the shape, so that `HOME=x true; rm -r ~` is still denied.
        if splits || self.variables.contains_key(name) {
            draft.unknown = true;
            draft.splits = true;
        }
    }

    /// Adds the unquoted start of a word. `whole` says that nothing follows it.
    fn tilde(&mut self, plain: &str, whole: bool, draft: &mut Draft) {
        let value = assignment(plain).map_or(plain, |(_, value)| value);
        let Some(rest) = value.strip_prefix('~').filter(|rest| whole || rest.contains('/')) else {
            return draft.plain(plain);
        };
        let name = plain.strip_suffix(value).unwrap_or_default();
        let (user, path) = rest.split_at(rest.find(['/', ':']).unwrap_or(rest.len()));
        draft.plain(name);
        // Only bash expands these two.
        if self.scope.plain_sh && (!name.is_empty() || user == "+") {
            (draft.unknown, draft.splits) = (true, true);
        }
        match user {
            "" => self.variable("HOME", true, draft),
            "+" => self.variable("PWD", true, draft),
            // Where another user's home is likely to be is good enough to deny by.
            _ if user.bytes().all(in_name) && !is_number(user) => {
                draft.shape.extend([if user == "root" { "/" } else { "/home/" }, user]);
                (draft.unknown, draft.splits) = (true, true);
            }
            _ => draft.hole(true),
        }
        draft.plain(path);
    }

    fn braces(&mut self, text: &Text, draft: &Draft, spread: Spread) -> Argument {
        // Braces go before all else, so `{$,}{x@P}` and `{Z..a}` can spell an expansion or a quote.
        let dollar =
            |part: &Part| matches!(part, Part::Plain("$") | Part::Variable { name: "$", .. });
        let mixed = |range: &[u8]| {
            matches!(range, [b'{', from, b'.', b'.', to]
                if from.is_ascii_alphabetic() && from.is_ascii_lowercase() != to.is_ascii_lowercase())
        };
        if text.parts.iter().any(dollar) || draft.shape.as_bytes().windows(5).any(mixed) {
            self.doubt_about("the braces of {} can spell an expansion", text.source);
        }
        let Some(mut shapes) = alternatives(&draft.shape).filter(|_| !draft.quoted_brace) else {
            self.spend(draft.shape.len() * SHELL_ALTERNATIVES);
            return Argument::opaque(text.source, Spread::Anything);
        };
        let mut spread = spread;
        for shape in shapes.iter_mut().filter(|shape| shape.starts_with('~')) {
            *shape = shape.replacen('~', &self.protected.user_home, 1);
            spread = Spread::Anything;
        }
        self.spend(shapes.iter().map(|shape| shape.len() + 1).sum());
        Argument::shaped(text.source, shapes, spread)
    }

    /// Walks what expanding the part runs or assigns.
    pub(super) fn effects(&mut self, part: &Part) {
        match part {
            Part::Plain(_) | Part::Quoted(_) | Part::Undecoded => {}
            Part::Variable { name, .. } if is_name(name) => {}
            // A name such as `${1a}` is an error.
            Part::Variable { .. } => self.may_abandon_line(),
            Part::Parameter(parameter) => self.nested(|walk| walk.parameter(parameter)),
            Part::Substitution { list, .. } => self.subshell(|walk| walk.list(list)),
            Part::Process(list) => self.subshell(|walk| {
                walk.scope.fed = true;
                walk.list(list);
            }),
            Part::Backquoted { script, .. } => self.subshell(|walk| walk.script(script)),
            Part::Arithmetic(parts) => self.nested(|walk| walk.arithmetic(parts)),
            Part::Array(elements) => {
                self.may_abandon_line();
                self.nested(|walk| elements.iter().for_each(|it| drop(walk.expand(it))));
            }
        }
    }

    fn parameter(&mut self, parameter: &Parameter) {
        let Parameter { prefix, name, subscript, operation, .. } = parameter;
        let keys =
            matches!(subscript.as_slice(), [Part::Plain("@" | "*")]) && operation.source.is_empty();
        if *prefix == Some('!') && !keys {
            self.doubt_about("the value of {} is taken for a name, which can run code", name);
        }
        self.arithmetic(subscript);
        match operation.source.as_bytes() {
            [b'@', b'Q' | b'U' | b'u' | b'L' | b'E'] => {}
            [b'@', ..] => self.doubt_about("the value of {} may be expanded as a prompt", name),
            [b'=', ..] | [b':', b'=', ..] => self.assign(name, Value::Anything),
            [b':', next, ..] if !b"-?+".contains(next) => return self.arithmetic(&operation.parts),
            _ => {}
        }
        operation.parts.iter().for_each(|part| self.effects(part));
    }

    /// For a word of text that could not be parsed.
    pub(super) fn guess_argument(&self, word: String) -> Argument {
        let home = ["~", "$HOME"].iter().find_map(|home| word.strip_prefix(home));
        match home.filter(|path| path.is_empty() || path.starts_with('/')) {
            Some(path) => {
                let shape = format!("{}{path}", self.protected.user_home);
                Argument::shaped(&word, vec![shape], Spread::Matches)
            }
            None if word.contains('$') => Argument::opaque(&word, Spread::Anything),
            None if word.contains('*') => {
                Argument::shaped(&word, vec![word.clone()], Spread::Matches)
            }
            None => Argument::literal(word),
        }
    }
}

/// `{}` and `@{1}` are plain text.
fn has_braces(shape: &str) -> bool {
    let inside = shape.split_once('{').and_then(|(_, rest)| rest.rsplit_once('}'));
    inside.is_some_and(|(inside, _)| inside.contains(',') || inside.contains(".."))
}

/// Expands braces that are not nested. A range of numbers becomes a glob.
fn alternatives(shape: &str) -> Option<Vec<String>> {
    let mut pieces = shape.split('{');
    let mut shapes = vec![pieces.next()?.to_owned()];
    for piece in pieces {
        let (inside, after) = piece.split_once('}').filter(|(_, after)| !after.contains('}'))?;
        let counts = inside.contains("..") && inside.split("..").all(is_number);
        let choices: Vec<&str> = if counts { vec!["[0-9]*"] } else { inside.split(',').collect() };
        if !counts && choices.len() < 2 || shapes.len() * choices.len() > SHELL_ALTERNATIVES {
            return None;
        }
        let extended = |start: &String| -> Vec<String> {
            choices.iter().map(|choice| format!("{start}{choice}{after}")).collect()
        };
        if let [choice] = choices.as_slice() {
            shapes.iter_mut().for_each(|shape| shape.extend([choice, after]));
        } else {
            shapes = shapes.iter().flat_map(extended).collect();
        }
    }
    Some(shapes)
}
