//! Finding the rules that match one part of a call.

use std::cell::{LazyCell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::judge::Judge;
use super::part::Part;
use super::pattern::Fit;
use super::rule::{Facts, READER, Rule, WRITER, includes_tool};
use super::shell::{Program, Word};
use super::site::normal;
use crate::domain::Access;

/// What is the same for every part. Worked out for each, it would cost the square of a line.
#[derive(Default)]
pub struct Memo {
    general: OnceCell<Vec<usize>>,
    /// By the rule's position.
    arguments_fit: RefCell<BTreeMap<usize, bool>>,
    may_read_inputs: OnceCell<bool>,
}

impl<'a> Judge<'a> {
    /// In the file's order.
    pub fn matches(&self, part: &Part) -> Vec<(&'a Rule, Fit)> {
        let policy = self.policy;
        let program = if let Part::Program(program) = part { Some(*program) } else { None };
        let hosts = LazyCell::new(|| part.hosts(self.call));
        let only_reads = LazyCell::new(|| program.is_some_and(|it| self.only_reads(it)));
        let facts = Facts {
            call: self.call,
            part,
            line_is_unknown: self.contents.line().is_some_and(|line| !line.unknown.is_empty()),
            hosts: &hosts,
            only_reads: &only_reads,
        };
        let by_path = self.rules_by_path(part);
        let is_open = program.is_some_and(|program| program.has_open_paths);
        let names_folder = LazyCell::new(|| part.paths().into_iter().any(|it| self.is_folder(it)));
        let path_fit = |position: &usize, rule: &Rule| match &rule.text.path {
            None => Fit::Yes,
            Some(_) if by_path.contains(position) => Fit::Yes,
            Some(_) if !rule.is_wary() => Fit::No,
            // `rm -r .` reaches what lies below.
            Some(_) if is_open || (!rule.commands.is_empty() && *names_folder) => Fit::Perhaps,
            Some(_) => Fit::No,
        };
        let by_program = program.and_then(|it| policy.by_program.get(it.name()));
        let perhaps = policy.wary_of_paths.iter().take_while(|_| is_open);
        let general = self.memo.general.get_or_init(|| self.general_rules());
        let candidates =
            by_program.into_iter().flatten().chain(general).chain(&by_path).chain(perhaps);
        let mut found: Vec<_> = candidates
            .filter_map(|position| Some((*position, policy.rules.get(*position)?)))
            .map(|(position, rule)| (position, rule, rule.fit(&facts)))
            .filter(|(position, rule, fit)| *fit != Fit::No && self.arguments_fit(*position, rule))
            .map(|(position, rule, fit)| (position, rule, fit.min(path_fit(&position, rule))))
            .filter(|(.., fit)| *fit != Fit::No)
            .collect();
        found.sort_by_key(|(position, ..)| *position);
        found.dedup_by_key(|(position, ..)| *position);
        found.into_iter().map(|(_, rule, fit)| (rule, fit)).collect()
    }

    /// Those that no index finds and that could match some part, so that each need not try them all.
    fn general_rules(&self) -> Vec<usize> {
        let (policy, line) = (self.policy, self.contents.line());
        let tools = [
            Some(self.call.tool),
            line.is_some_and(|line| !line.writes.is_empty()).then_some(WRITER),
            line.is_some_and(|line| !line.reads.is_empty()).then_some(READER),
        ];
        let concerns = |own: &[String]| tools.iter().flatten().any(|tool| includes_tool(own, tool));
        let positions = policy.general.iter().filter(|(own, _)| concerns(own)).flat_map(|it| it.1);
        let binds = |it: &usize| policy.rules.get(*it).is_some_and(|it| it.binds(self.call.caller));
        positions.copied().filter(binds).collect()
    }

    fn arguments_fit(&self, position: usize, rule: &Rule) -> bool {
        let fit = || rule.arguments.iter().all(|it| it.fits(self.call.arguments, rule.is_wary()));
        match self.contents.line() {
            Some(_) if !rule.arguments.is_empty() => {
                *self.memo.arguments_fit.borrow_mut().entry(position).or_insert_with(fit)
            }
            _ => fit(),
        }
    }

    /// A wary rule needs one path, as written or where it leads. Any other needs all, where they lead.
    fn rules_by_path(&self, part: &Part) -> BTreeSet<usize> {
        let policy = self.policy;
        let is_concerned = |tools: &Vec<String>| {
            matches!(part, Part::Redirect(..)) || includes_tool(tools, self.call.tool)
        };
        if !policy.tools_with_paths.iter().any(is_concerned) {
            return BTreeSet::new();
        }
        let (mut some, mut all) = (BTreeSet::new(), None::<BTreeSet<usize>>);
        for written in part.paths() {
            let (real, written) = (self.site.files.real(written), normal(written));
            let found = self.rules_for(&real);
            if written != real {
                some.extend(self.rules_for(&written));
            }
            some.extend(&found);
            all = Some(all.map_or_else(|| found.clone(), |all| &all & &found));
        }
        some.retain(|position| policy.rules.get(*position).is_some_and(Rule::is_wary));
        some.extend(all.into_iter().flatten());
        some
    }

    /// A file in a worktree is judged as the one for which it stands.
    fn rules_for(&self, path: &Path) -> BTreeSet<usize> {
        let paths = &self.policy.paths;
        match &self.call.caller.worktree {
            Some(worktree) => paths.rules_for(&worktree.original(path), &worktree.origin),
            None => paths.rules_for(path, &self.confinement.directory),
        }
    }

    fn is_folder(&self, path: &Path) -> bool {
        let real = self.site.files.real(path);
        self.confinement.directory.starts_with(&real) || self.site.files.folder_of(&real) == real
    }

    /// It reads nothing that `file_read` could not, as far as its words tell.
    fn only_reads(&self, program: &Program) -> bool {
        let is_plain = |word: &Word| match word {
            Word::Known(_) => true,
            Word::Unknown(source) => {
                let is_glob = source.contains(['*', '?', '[']) && !source.contains(['$', '`', '{']);
                is_glob && !self.policy.guards_reading
            }
        };
        let may_read = |path: &PathBuf| {
            let real = self.site.files.real(path);
            self.site.layout.root_of(self.confinement, &real, Access::Read).is_ok()
                && !self.guards(path)
        };
        let may_read_inputs =
            || self.contents.line().is_none_or(|it| it.reads.iter().all(may_read));
        program.read_only
            && program.words.iter().all(is_plain)
            && !program.directories.is_empty()
            && program.directories.iter().chain(&program.paths).all(may_read)
            && *self.memo.may_read_inputs.get_or_init(may_read_inputs)
    }

    /// A rule would keep `file_read` from this path.
    pub fn guards(&self, path: &Path) -> bool {
        let guards = |(rule, _): &(&Rule, Fit)| rule.text.path.is_some() && rule.governs(READER);
        self.policy.guards_reading
            && self.matches(&Part::Redirect(Access::Read, path)).iter().any(guards)
    }
}
