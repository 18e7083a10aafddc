//! The expression of `find`.

use crate::policy::shell::argument::{Argument, Spread};
use crate::policy::shell::options::listed;

const ACTIONS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];
const PLAIN: &str = "( ) ! , -a -and -o -or -not -true -false -print -print0 -ls -prune -quit \
    -depth -xdev -mount -daystart -readable -writable -executable -nouser -nogroup";
const WITH_VALUE: &str = "-type -xtype -maxdepth -mindepth -printf -regextype";
/// Tests with a value, which pass only some files.
const NARROWING: &str = "-name -iname -path -ipath -wholename -regex -iregex -lname -size -perm \
    -user -group -uid -gid -links -inum -mtime -atime -ctime -mmin -amin -cmin -newermt";
const WITH_PATH: &str = "-newer -anewer -cnewer -samefile";

#[derive(Default)]
pub struct Search<'a> {
    pub starts: &'a [Argument],
    /// Other arguments that may be paths.
    pub paths: Vec<&'a Argument>,
    pub actions: Vec<Action<'a>>,
    /// It has only tests, and actions that print.
    pub read_only: bool,
    /// It deletes every file that it visits.
    pub wipes: bool,
    /// An unknown word that may begin or end an action.
    pub doubtful: Option<&'a Argument>,
}

pub struct Action<'a> {
    pub command: &'a [Argument],
    /// It runs in the directory of each file.
    pub moves: bool,
    /// Its `{}` stands for many files.
    pub batches: bool,
}

impl<'a> Search<'a> {
    pub fn of(arguments: &'a [Argument]) -> Self {
        let links = arguments.iter().take_while(|it| listed("-P -H -L --", it.text())).count();
        let (modes, rest) = arguments.split_at(links);
        let in_expression = |it: &Argument| {
            it.known()
                .is_some_and(|text| text.len() > 1 && text.starts_with('-') || listed("( !", text))
        };
        let (starts, mut rest) =
            rest.split_at(rest.iter().take_while(|it| !in_expression(it)).count());
        let read_only =
            !modes.iter().any(|it| it.is("-L")) && !starts.iter().any(Argument::may_be_option);
        let mut search =
            Self { starts, read_only, doubtful: doubtful(arguments), ..Self::default() };
        let (mut narrowed, mut deletes) = (false, false);
        while let Some(first) = rest.split_off_first() {
            let text = first.known().unwrap_or_default();
            if ACTIONS.contains(&text) {
                let action = action(text, &mut rest);
                deletes |= !narrowed
                    && action
                        .command
                        .first()
                        .is_some_and(|it| listed("rm /bin/rm /usr/bin/rm shred", it.text()));
                search.actions.push(action);
                search.read_only = false;
            } else if [WITH_VALUE, NARROWING, WITH_PATH].iter().any(|list| listed(list, text)) {
                let value = rest.split_off_first();
                narrowed |= !listed(WITH_VALUE, text) && !value.is_some_and(|it| it.is("*"));
                search.read_only &=
                    value.is_some_and(|it| it.spread == Spread::One || !it.may_be_option());
                search.paths.extend(value.filter(|_| listed(WITH_PATH, text)));
            } else if text == "-empty" {
                narrowed = true;
            } else if !listed(PLAIN, text) {
                deletes |= !narrowed && text == "-delete";
                search.read_only = false;
                search.paths.extend(Some(first).filter(|_| !text.starts_with('-')));
                // An option that is not known may take the next word for its value.
                let action = rest.iter().take(2).find(|it| ACTIONS.contains(&it.text()));
                search.doubtful = search.doubtful.or(action.filter(|_| text != "-delete"));
            }
        }
        search.wipes = deletes;
        search
    }
}

fn action<'a>(name: &str, rest: &mut &'a [Argument]) -> Action<'a> {
    let mut after_marker = false;
    let length = rest.iter().position(|word| {
        let ends = word.is(";") || after_marker && word.is("+") && name.starts_with("-exec");
        after_marker = word.text().contains("{}");
        ends
    });
    let (command, after) = rest.split_at(length.unwrap_or(rest.len()));
    *rest = after;
    let batches = rest.split_off_first().is_some_and(|end| end.is("+"));
    Action { command, moves: name.ends_with("dir"), batches }
}

/// A single unknown word does no harm unless a command can follow it.
fn doubtful(arguments: &[Argument]) -> Option<&Argument> {
    let begins = |it: &Argument| ACTIONS.iter().any(|action| it.may_be(action));
    let ends = |it: &Argument| it.may_be(";") || it.may_be("+");
    let last_end = arguments.iter().rposition(ends);
    let last_beginning = arguments.iter().rposition(begins);
    let first_action = arguments.iter().position(|it| ACTIONS.contains(&it.text()));
    let harms = |index: usize, word: &Argument| {
        let next = arguments.get(index + 1);
        let is_value = index
            .checked_sub(1)
            .and_then(|it| arguments.get(it))
            .is_some_and(|it| listed(NARROWING, it.text()) || listed(WITH_VALUE, it.text()));
        let program_follows = next.is_some_and(|it| {
            !it.known().is_some_and(|text| text.starts_with('-') && !text.contains('/'))
        });
        let in_action = first_action.is_some_and(|first| first < index);
        begins(word)
            && (word.spread != Spread::One
                || !is_value && program_follows && last_end > Some(index + 1))
            || in_action && ends(word) && last_beginning > Some(index)
    };
    let mut unknown = arguments.iter().enumerate().filter(|(_, word)| word.known().is_none());
    unknown.find(|(index, word)| harms(*index, word)).map(|(_, word)| word)
}
