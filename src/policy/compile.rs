//! Checks what a policy file says, and makes it quick to match.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::file::{Asking, RuleText, items};
use super::pattern::{ArgumentPattern, Leading, PathPatternsBuilder, host_of};
use super::rule::{Rule, includes_tool};
use super::shell::{self, Surroundings, Word};
use super::site::PERSON;
use super::{Policy, PolicyFile, Site, ask};
use crate::domain::{Access, Choice, Digest, Loan, Permission, check_lent_variable};

const DEFAULT_ROOT: &str = "workspace";

/// Something wrong with a policy, and where.
#[derive(Debug, Clone, PartialEq)]
pub struct Flaw {
    /// The keys and list positions that lead to it.
    pub at: Vec<String>,
    pub problem: String,
}

impl Flaw {
    pub fn new(key: &str, problem: impl Into<String>) -> Self {
        Self { at: vec![key.to_owned()], problem: problem.into() }
    }

    pub fn under(mut self, key: impl ToString) -> Self {
        self.at.insert(0, key.to_string());
        self
    }
}

fn ensure(holds: bool, key: &str, problem: &str) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err(Flaw::new(key, problem)) }
}

impl Policy {
    pub fn new(file: PolicyFile, text: String, site: &Site) -> Result<Self, Flaw> {
        for key in file.tools.keys() {
            check_tool(key).map_err(|problem| Flaw::new(key, problem).under("tools"))?;
        }
        check_asking(&file.ask, &file.ask).map_err(|flaw| flaw.under("ask"))?;
        let default_roots = [PathBuf::from(DEFAULT_ROOT)];
        let roots = file.roots.as_ref().map_or(&default_roots[..], |roots| &roots.0);
        let roots = opened("roots", roots, Access::Write, site)?;
        let read_roots = opened("read_roots", items(&file.read_roots), Access::Read, site)?;

        let (mut rules, mut ids, mut paths) =
            (Vec::new(), BTreeSet::new(), PathPatternsBuilder::new());
        let mut by_program = BTreeMap::<_, Vec<_>>::new();
        let (mut general, mut tools_with_paths) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for (position, written) in file.rule.iter().enumerate() {
            let placed = |flaw: Flaw| flaw.under(position).under("rule");
            let rule = compile(position, written, &file.ask, site).map_err(placed)?;
            if !ids.insert(rule.id.to_lowercase()) {
                let problem =
                    format!("an earlier rule has the id `{}`; give each its own", rule.id);
                return Err(placed(Flaw::new("id", problem)));
            }
            for glob in items(&written.path) {
                let added = paths.add(position, glob.trim(), &site.layout.user_home);
                added
                    .map_err(|problem| placed(Flaw::new("path", format!("`{glob}`: {problem}"))))?;
            }
            for command in &rule.commands {
                by_program.entry(command.program.clone()).or_default().push(position);
            }
            let tools = items(&written.tool).to_vec();
            if written.path.is_some() {
                tools_with_paths.insert(tools);
            } else if rule.commands.is_empty() {
                general.entry(tools).or_default().push(position);
            }
            rules.push(rule);
        }
        by_program.values_mut().for_each(Vec::dedup);
        let wary_of_paths =
            (0..).zip(&rules).filter(|it| it.1.is_wary_of_paths()).map(|it| it.0).collect();
        Ok(Self {
            wary_of_paths,
            digest: Digest::of(&file),
            text,
            file,
            roots,
            read_roots,
            guards_reading: rules.iter().any(Rule::guards_reading),
            rules,
            by_program,
            paths: paths.build().map_err(|problem| Flaw::new("rule", problem))?,
            general,
            tools_with_paths,
        })
    }
}

/// The real paths of folders that are to be opened to tools.
fn opened<'a>(
    key: &str,
    written: impl IntoIterator<Item = &'a PathBuf>,
    access: Access,
    site: &Site,
) -> Result<Vec<PathBuf>, Flaw> {
    let open = |written: &PathBuf| {
        let real = site.files.real(&site.layout.absolute(written));
        // Anyone's name could stand there, so all that lies at the same place counts.
        let is_fixed = |name: &&std::ffi::OsStr| !name.to_string_lossy().contains(PERSON);
        let fixed: PathBuf = real.iter().take_while(is_fixed).collect();
        match site.layout.objection(&fixed, access) {
            Some(objection) => Err(Flaw::new(key, format!("`{}` {objection}", written.display()))),
            None => Ok(real),
        }
    };
    written.into_iter().map(open).collect()
}

fn check_tool(pattern: &str) -> Result<(), String> {
    match pattern.strip_suffix('*').unwrap_or(pattern).contains('*') {
        true => Err(format!("`{pattern}`: `*` can stand only at the end of a tool's name")),
        false => Ok(()),
    }
}

fn compile(position: usize, text: &RuleText, defaults: &Asking, site: &Site) -> Result<Rule, Flaw> {
    let missing =
        || Flaw::new("effect", "the rule has no `effect`; add \"allow\", \"ask\" or \"deny\"");
    let effect = text.effect.ok_or_else(missing)?;
    let id = text.id.clone().unwrap_or_else(|| format!("rule.{}", position + 1));
    let is_plain = |c: char| !c.is_control();
    ensure(!id.trim().is_empty() && id.chars().all(is_plain), "id", "an id must be a short name")?;
    check_lists(text)?;
    if let Some(key) = text.first_asking_key().filter(|_| effect != Permission::Ask) {
        return Err(Flaw::new(key, format!("`{key}` means something only with effect = \"ask\"")));
    }
    let asking = text.asking(defaults);
    check_asking(&text.asking(&Asking::default()), &asking)?;
    ensure(
        effect != Permission::Allow || text.host.is_none() || text.command.is_none(),
        "host",
        "a command can reach hosts that its words do not name, so `host` cannot allow one; use it to ask or deny",
    )?;
    ensure(
        effect != Permission::Allow || text.unknown != Some(true),
        "unknown",
        "what cannot be known is never allowed; use \"ask\" or \"deny\"",
    )?;
    ensure(
        text.lend.is_empty() || (effect != Permission::Deny && text.command.is_some()),
        "lend",
        "only a rule that allows or asks about a `command` can lend",
    )?;
    ensure(
        effect != Permission::Allow
            || !text.arguments.contains_key("command")
            || !includes_tool(items(&text.tool), "shell"),
        "arguments",
        "a glob for the whole line would allow whatever follows `;` or `&&`; write `command = [...]`",
    )?;
    each("tool", items(&text.tool), |tool| check_tool(tool))?;
    let argument = |(name, value)| {
        let name: &String = name;
        ArgumentPattern::new(name, value).map_err(|it| Flaw::new(name, it).under("arguments"))
    };
    let variable = |(name, value): (&String, &String)| {
        let flaw = |problem| Flaw::new("lend", format!("`{name}`: {problem}"));
        check_lent_variable(name).map_err(flaw)?;
        if value.contains(char::is_control) {
            return Err(flaw("its value holds a control character"));
        }
        if text.lend.secrets.contains(name) {
            return Err(flaw("it is lent as a secret too; keep one of the two"));
        }
        if value.starts_with("env:") || value.starts_with("file:") && !value.starts_with("file://")
        {
            return Err(flaw("a value is lent as it is written; for a secret use `lend.secrets`"));
        }
        let below_home = value.strip_prefix("~/").map(|rest| site.layout.user_home.join(rest));
        Ok((name.clone(), below_home.map_or(value.clone(), |path| path.display().to_string())))
    };
    Ok(Rule {
        id,
        effect,
        commands: each("command", items(&text.command), |it| leading(it, effect))?,
        hosts: each("host", items(&text.host), |it| host(it))?,
        arguments: text.arguments.iter().map(argument).collect::<Result<_, _>>()?,
        asking,
        loan: Loan {
            secrets: text.lend.secrets.clone(),
            env: text.lend.env.iter().map(variable).collect::<Result<_, _>>()?,
            paths: opened("lend", &text.lend.paths, Access::Read, site)?.into_iter().collect(),
            sockets: opened("lend", &text.lend.sockets, Access::Read, site)?.into_iter().collect(),
        },
        text: text.clone(),
    })
}

fn each<T>(
    key: &str,
    written: &[String],
    read: impl Fn(&String) -> Result<T, String>,
) -> Result<Vec<T>, Flaw> {
    written.iter().map(|it| read(it).map_err(|problem| Flaw::new(key, problem))).collect()
}

/// An empty list could be read as "any" or as "none".
fn check_lists(text: &RuleText) -> Result<(), Flaw> {
    let RuleText { tool, command, path, host, agent, requester, depth, origin, .. } = text;
    let names = [
        ("tool", tool),
        ("command", command),
        ("path", path),
        ("host", host),
        ("agent", agent),
        ("requester", requester),
    ];
    let lengths = names.map(|(key, list)| (key, list.as_ref().map(|list| list.0.len())));
    let others = [
        ("depth", depth.as_ref().map(|list| list.0.len())),
        ("origin", origin.as_ref().map(|list| list.0.len())),
    ];
    match lengths.into_iter().chain(others).find(|(_, length)| *length == Some(0)) {
        Some((key, _)) => {
            Err(Flaw::new(key, format!("`{key}` is empty; leave it out to match any")))
        }
        None => Ok(()),
    }
}

/// `own` has the keys that the table itself sets, and `whole` those that it inherits too.
fn check_asking(own: &Asking, whole: &Asking) -> Result<(), Flaw> {
    for (key, list) in [("approvers", &own.approvers), ("always_by", &own.always_by)] {
        let names_someone = list.as_ref().is_none_or(|list| !list.0.is_empty());
        ensure(
            names_someone,
            key,
            "the list is empty; name people, \"role:<role>\" or \"requester\"",
        )?;
    }
    ensure(own.quorum != Some(0), "quorum", "a quorum is at least 1")?;
    for (key, span) in
        [("expires", own.expires), ("remind", own.remind), ("grant_expires", own.grant_expires)]
    {
        ensure(
            span.is_none_or(|span| span.0.as_secs() > 0),
            key,
            "it must be at least \"1s\"; leave it out for never",
        )?;
    }
    ensure(
        own.post_to.as_ref().is_none_or(|place| ask::address(place).is_some()),
        "post_to",
        "write <platform>:<channel>, such as \"slack:C01\"",
    )?;
    let stores = |choice: &Choice| choice.stores_grants();
    ensure(
        !whole.names_approvers() || !items(&own.choices).iter().any(stores),
        "choices",
        "no grant stands in for named approvers; offer only \"once\" and \"deny\"",
    )?;
    ensure(
        own.choices.as_ref().is_none_or(|choices| choices.0.contains(&Choice::Once)),
        "choices",
        "every prompt offers \"once\"; add it, or use effect = \"deny\"",
    )
}

fn leading(written: &str, effect: Permission) -> Result<Leading, String> {
    // A rule for leading words covers the rest anyway.
    let line = written.trim().trim_end_matches(" *");
    let root = Path::new("/");
    let nowhere = Surroundings { directory: root, user_home: root, layby_home: root, closed: &[] };
    let is_simple = !line.contains(['*', '?', '$', '`', '~', ';', '|', '&', '<', '>', '(', '\n']);
    let known = |word: &Word| word.known().map(str::to_owned);
    // Behind a plain program, so that a wrapper or a keyword is read as mere words.
    let analysis = shell::analyse(&format!("echo {line}"), &nowhere);
    let words = analysis.programs.first().filter(|_| is_simple);
    let words: Option<Vec<_>> = words.and_then(|it| it.words.iter().skip(1).map(known).collect());
    let Some((program, arguments)) = words.as_deref().and_then(<[_]>::split_first) else {
        return Err(format!(
            "`{written}` must be the plain leading words of one command, such as \"git push\""
        ));
    };
    let name = program.rsplit('/').next().unwrap_or(program);
    if program.contains('=') || (name != program && effect == Permission::Allow) {
        return Err(format!("`{written}` must start with a program's bare name"));
    }
    Ok(Leading { program: name.to_owned(), arguments: arguments.to_vec() })
}

fn host(written: &str) -> Result<String, String> {
    let written = written.trim();
    let (below, name) = written.strip_prefix("*.").map_or(("", written), |name| ("*.", name));
    let is_bare = !name.contains(['/', '*', '@']) && (name.ends_with(']') || !name.contains(':'));
    let host = host_of(&format!("http://{name}")).filter(|_| is_bare);
    host.map(|host| format!("{below}{host}")).ok_or_else(|| {
        format!("`{written}` must be a host such as \"example.com\" or \"*.example.com\", with no scheme, port or path")
    })
}
