//! Calls that are likely to match given rules, and some that just miss.

use std::path::Path;

use serde_json::{Map, Value};

use super::cover::Lane;
use super::{Setting, Trial};
use crate::domain::{Origin, Subject, ToolKind};
use crate::policy::file::{List, RuleText, items};
use crate::policy::pattern::{Leading, values};
use crate::policy::rule::Rule;

const FILLER: &str = "example";
const PLAIN_FILE: &str = "example.txt";
/// One that writes, one that only reads, one that reads a redirection, and one that is unknown.
const PLAIN_COMMANDS: [&str; 4] = ["touch", "cat", "cat <", "eval \"$line\""];
/// To tell a command from a longer one, to make it read-only, and to give a wrapper a program.
const ENDINGS: [&str; 5] = ["", " example", " status", " ls", " 1 ls"];
const MOST_CALLERS: usize = 16;

/// Calls in the lane that aim to match all of the rules. The plainest come first.
pub fn probes(
    setting: &Setting,
    lane: &Lane,
    command: Option<&Leading>,
    rules: &[&Rule],
) -> impl Iterator<Item = Trial> + use<> {
    let (tool, arguments) = (lane.tool().to_owned(), arguments(setting, lane, command, rules));
    let delegates = setting.site.tool(&tool).is_some_and(|it| it.kind == ToolKind::Delegation);
    callers(rules).into_iter().flat_map(move |caller| {
        // A leaf is refused by every policy, so it would show no difference.
        let orchestrator = delegates && caller.depth() > 0;
        let caller = Trial { tool: tool.clone(), orchestrator, ..caller };
        arguments.clone().into_iter().map(move |arguments| Trial { arguments, ..caller.clone() })
    })
}

/// A call of a file tool, with whatever else its schema requires.
pub fn on_path(setting: &Setting, tool: &str, path: &Path) -> Trial {
    let mut arguments = required(setting, tool);
    arguments.insert("path".into(), path.join(PLAIN_FILE).to_string_lossy().into());
    Trial { tool: tool.to_owned(), arguments: arguments.into(), ..Trial::default() }
}

fn required(setting: &Setting, tool: &str) -> Map<String, Value> {
    let schema = setting.schema(tool).unwrap_or_default();
    let names = schema.get("required").map_or(&[][..], values).iter().filter_map(Value::as_str);
    names.map(|name| (name.to_owned(), FILLER.into())).collect()
}

fn arguments(
    setting: &Setting,
    lane: &Lane,
    command: Option<&Leading>,
    rules: &[&Rule],
) -> Vec<Value> {
    let paths = paths(rules, &setting.site.layout.user_home);
    let hosts = rules.iter().flat_map(|rule| &rule.hosts);
    let urls: Vec<_> =
        hosts.map(|host| format!("https://{}/", host.replace('*', FILLER))).collect();
    let quoted = |word: &String| crate::domain::command_line(&[word]);
    let mut all = vec![required(setting, lane.tool())];
    let mut vary = |name: &str, values: Vec<Value>| {
        let with = |value: &Value, arguments: &Map<_, _>| {
            arguments.clone().into_iter().chain([(name.to_owned(), value.clone())]).collect()
        };
        if !values.is_empty() {
            let each = values.iter().flat_map(|value| all.iter().map(|it| with(value, it)));
            all = each.take(super::diff::MOST_PROBES).collect();
        }
    };
    let texts = |texts: Vec<String>| texts.into_iter().map(Value::from).collect();
    match lane {
        Lane::Redirect => {
            vary(
                "command",
                texts(paths.iter().map(|it| format!("echo > {}", quoted(it))).collect()),
            );
        }
        Lane::Tool(_, Subject::Command) => {
            let names_paths = rules.iter().any(|rule| rule.text.path.is_some());
            let operands: Vec<_> =
                paths.iter().filter(|_| names_paths).chain(&urls).map(quoted).collect();
            vary("command", texts(lines(command, rules, &operands)));
        }
        Lane::Tool(_, Subject::Path(_)) => vary("path", texts(paths)),
        Lane::Tool(_, Subject::Opaque) => vary("url", texts(urls)),
    }
    for (name, written) in rules.iter().rev().flat_map(|rule| &rule.text.arguments) {
        let example =
            |value: &Value| value.as_str().map_or(value.clone(), |it| instance(it).into());
        vary(name, values(written).iter().map(example).collect());
    }
    all.into_iter().map(Value::Object).collect()
}

fn lines(command: Option<&Leading>, rules: &[&Rule], operands: &[String]) -> Vec<String> {
    let is_akin = |other: &&Leading| command.is_none_or(|it| it.program == other.program);
    let others = rules.iter().skip(1).flat_map(|rule| &rule.commands).filter(is_akin);
    let mut starts: Vec<_> = command.into_iter().chain(others).map(Leading::line).collect();
    let mut ends: Vec<_> = operands.iter().map(|operand| format!(" {operand}")).collect();
    ends.extend((operands.len() > 1).then(|| ends.concat()));
    if starts.is_empty() {
        starts = PLAIN_COMMANDS.map(str::to_owned).into();
        ends.push(format!(" {PLAIN_FILE}"));
    } else {
        ends.extend(ENDINGS.map(str::to_owned));
        starts.extend(command.map(|it| format!("/usr/bin/{}", it.line())));
        starts.extend(command.map(|it| format!("eval \"$line\"; {}", it.line())));
    }
    starts.iter().flat_map(|start| ends.iter().map(move |end| format!("{start}{end}"))).collect()
}

fn paths(rules: &[&Rule], user_home: &Path) -> Vec<String> {
    let example = |glob: &String| match instance(glob.trim().trim_end_matches('/')) {
        path if path.starts_with("~/") => path.replacen('~', &user_home.to_string_lossy(), 1),
        path => path,
    };
    let plain: Vec<_> = rules.iter().flat_map(|it| items(&it.text.path)).map(example).collect();
    let inside = plain.iter().map(|path| format!("{path}/{PLAIN_FILE}"));
    let deeper = plain.iter().map(|path| format!("{FILLER}/{path}"));
    let joined = plain.first().zip(plain.last()).filter(|(first, last)| first != last);
    let joined = joined.into_iter().flat_map(|(a, b)| [format!("{a}/{b}"), format!("{b}/{a}")]);
    plain
        .iter()
        .cloned()
        .chain(joined)
        .chain(inside)
        .chain(deeper)
        .chain([PLAIN_FILE.into()])
        .collect()
}

/// A text that the glob matches, unless it is a very odd one.
pub fn instance(glob: &str) -> String {
    let (mut text, mut rest) = (String::new(), glob.chars().peekable());
    while let Some(sign) = rest.next() {
        match sign {
            '*' if rest.peek() == Some(&'*') => {}
            '*' => text.push_str(FILLER),
            '?' => text.push('x'),
            '\\' => text.extend(rest.next()),
            '[' => {
                let class: String = rest.by_ref().take_while(|it| *it != ']').collect();
                text.extend(
                    class.chars().next().map(|it| if "!^".contains(it) { '_' } else { it }),
                );
            }
            '{' => {
                let choices: String = rest.by_ref().take_while(|it| *it != '}').collect();
                text.push_str(&instance(choices.split(',').next().unwrap_or_default()));
            }
            plain => text.push(plain),
        }
    }
    text
}

/// Where the rules do not say, both the usual caller and one who differs from it.
pub fn callers(rules: &[&Rule]) -> Vec<Trial> {
    fn choices<T: Clone>(
        rules: &[&Rule],
        key: impl Fn(&RuleText) -> &Option<List<T>>,
        unusual: Option<T>,
    ) -> Vec<Option<T>> {
        let named: Vec<_> =
            rules.iter().flat_map(|it| items(key(&it.text))).cloned().map(Some).collect();
        if named.is_empty() { [None].into_iter().chain(unusual.map(Some)).collect() } else { named }
    }
    fn vary<T: Clone>(all: &mut Vec<Trial>, choices: Vec<T>, set: impl Fn(&mut Trial, T)) {
        let with = |choice: &T, trial: &Trial| {
            let mut trial = trial.clone();
            set(&mut trial, choice.clone());
            trial
        };
        let each = choices.iter().flat_map(|choice| all.iter().map(|trial| with(choice, trial)));
        *all = each.take(MOST_CALLERS).collect();
    }
    let mut all = vec![Trial::default()];
    vary(&mut all, vec![false, true], |it, unattended| it.unattended = unattended);
    vary(&mut all, choices(rules, |it| &it.agent, None), |it, agent| it.agent = agent);
    let requesters = choices(rules, |it| &it.requester, Some(Trial::STRANGER.to_owned()));
    vary(&mut all, requesters, |it, requester| it.requester = requester);
    vary(&mut all, choices(rules, |it| &it.origin, Some(Origin::Chat)), |it, origin| {
        it.origin = origin
    });
    vary(&mut all, choices(rules, |it| &it.depth, Some(1)), |it, depth| it.depth = depth);
    all
}
