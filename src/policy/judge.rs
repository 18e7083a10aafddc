//! The word on one part of a call.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::file::{Asking, List};
use super::part::{self, Call, Contents, Part};
use super::pattern::Fit;
use super::rule::{Facts, READER, Rule, WRITER, includes_tool};
use super::shell::{Program, Word};
use super::site::normal;
use super::{Decision, Finding, Policy, Site, Standing, ask};
use crate::domain::{
    Access, Choice, Confinement, Extent, Grant, Loan, Offer, Permission, Time, limits, text,
};

const UNKNOWN: &str = "cannot_be_known";
const SHARED_LOAN: &str = "loan_reaches_further";
const PART_SHOWN: usize = 200;

pub struct Judge<'a> {
    pub policy: &'a Policy,
    pub call: &'a Call<'a>,
    pub contents: &'a Contents,
    /// The positions of the rules that may match and that no index finds.
    pub general: &'a [usize],
    pub confinement: &'a Confinement,
    pub site: &'a Site<'a>,
}

pub struct Verdict<'a> {
    /// `None` for a word on the line as a whole, which no grant can change.
    pub part: Option<&'a Part<'a>>,
    pub effect: Permission,
    pub rules: Vec<String>,
    pub remarks: Vec<String>,
    pub askings: Vec<Cow<'a, Asking>>,
    /// It is allowed only because it is on the list of read-only commands.
    pub as_read_only: bool,
    lenders: Vec<&'a Rule>,
}

impl<'a> Verdict<'a> {
    fn new(part: Option<&'a Part<'a>>, effect: Permission, rule: impl Into<String>) -> Self {
        Self {
            part,
            effect,
            rules: vec![rule.into()],
            remarks: Vec::new(),
            askings: Vec::new(),
            as_read_only: false,
            lenders: Vec::new(),
        }
    }

    fn remarking(mut self, remark: String) -> Self {
        self.remarks.push(remark);
        self
    }
}

impl<'a> Judge<'a> {
    /// `None` for a part that needs no cover and that no rule objects to.
    pub fn verdict(&self, part: &'a Part<'a>) -> Option<Verdict<'a>> {
        if let Some(barred) = self.barrier(part) {
            return Some(barred);
        }
        let passes_on = match part {
            Part::Program(program) => program.wrapper,
            part => matches!(part, Part::Redirect(Access::Read, _)),
        };
        let matches = self.matches(part);
        // A rule for commands can make a write stricter, but does not speak for `file_write`.
        let speaks_for = |rule: &Rule| !matches!(part, Part::Redirect(..)) || rule.governs(WRITER);
        let is_sure = matches.iter().any(|(rule, fit)| *fit == Fit::Yes && speaks_for(rule));
        let by_baseline = (!is_sure && !passes_on).then(|| self.by_baseline(part));
        let by_rules = matches.iter().map(|(rule, fit)| self.by_rule(part, rule, *fit));
        let unknown = self.contents.line().filter(|_| matches!(part, Part::Whole));
        let unknown = unknown.filter(|line| !line.unknown.is_empty()).map(|line| Verdict {
            remarks: line
                .unknown
                .iter()
                .map(|it| format!("It cannot be known what will run: {it}."))
                .collect(),
            ..self.once_only(UNKNOWN)
        });
        let mut verdict = by_rules.chain(by_baseline).chain(unknown).reduce(strictest)?;
        let lends = |(rule, fit): &&(&Rule, Fit)| *fit == Fit::Yes && !rule.loan.is_empty();
        verdict.lenders = matches.iter().filter(lends).map(|(rule, _)| *rule).collect();
        Some(Verdict { part: Some(part), ..verdict })
    }

    fn barrier(&self, part: &'a Part<'a>) -> Option<Verdict<'a>> {
        let (access, path) = match part {
            Part::File(access, path) => (*access, path.as_path()),
            Part::Redirect(Access::Write, path) => (Access::Write, *path),
            _ => return None,
        };
        let real = self.site.files.real(path);
        let barrier = self.site.layout.root_of(self.confinement, &real, access).err()?;
        let remark =
            format!("{}: {barrier}.", text::head(&normal(path).to_string_lossy(), PART_SHOWN));
        Some(Verdict::new(Some(part), Permission::Deny, barrier.rule()).remarking(remark))
    }

    /// In the file's order.
    fn matches(&self, part: &Part) -> Vec<(&'a Rule, Fit)> {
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
        let by_program = program.and_then(|it| policy.by_program.get(it.name()));
        let candidates = by_program.into_iter().flatten().chain(self.general).chain(&by_path);
        let mut found: Vec<_> = candidates
            .filter_map(|position| Some((*position, policy.rules.get(*position)?)))
            .filter(|(position, rule)| rule.text.path.is_none() || by_path.contains(position))
            .map(|(position, rule)| (position, rule, rule.fit(&facts)))
            .filter(|(.., fit)| *fit != Fit::No)
            .collect();
        found.sort_by_key(|(position, ..)| *position);
        found.dedup_by_key(|(position, ..)| *position);
        found.into_iter().map(|(_, rule, fit)| (rule, fit)).collect()
    }

    /// A wary rule needs one path, as written or where it leads. Any other needs all, where they lead.
    fn rules_by_path(&self, part: &Part) -> BTreeSet<usize> {
        let Policy { paths: patterns, rules, tools_with_paths, .. } = self.policy;
        let is_concerned = |tools: &Vec<String>| {
            matches!(part, Part::Redirect(..)) || includes_tool(tools, self.call.tool)
        };
        if !tools_with_paths.iter().any(is_concerned) {
            return BTreeSet::new();
        }
        let (mut some, mut all) = (BTreeSet::new(), None::<BTreeSet<usize>>);
        for written in part.paths() {
            let (real, written) = (self.site.files.real(written), normal(written));
            let found = patterns.rules_for(&real, &self.confinement.directory);
            if written != real {
                some.extend(patterns.rules_for(&written, &self.confinement.directory));
            }
            some.extend(&found);
            all = Some(all.map_or_else(|| found.clone(), |all| &all & &found));
        }
        some.retain(|position| rules.get(*position).is_some_and(Rule::is_wary));
        some.extend(all.into_iter().flatten());
        some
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
        let inputs = self.contents.line().into_iter().flat_map(|line| &line.reads);
        let may_read = |path: &PathBuf| {
            let real = self.site.files.real(path);
            self.site.layout.root_of(self.confinement, &real, Access::Read).is_ok()
                && !self.guards(path)
        };
        program.read_only
            && program.words.iter().all(is_plain)
            && program.directory.is_some()
            && program.directory.iter().chain(&program.paths).chain(inputs).all(may_read)
    }

    /// A rule would keep `file_read` from this path.
    pub fn guards(&self, path: &Path) -> bool {
        let guards = |(rule, _): &(&Rule, Fit)| rule.text.path.is_some() && rule.governs(READER);
        self.policy.guards_reading
            && self.matches(&Part::Redirect(Access::Read, path)).iter().any(guards)
    }

    fn by_baseline(&self, part: &'a Part<'a>) -> Verdict<'a> {
        let writer = self.policy.baseline(WRITER).filter(|_| matches!(part, Part::Redirect(..)));
        let baseline = writer.or_else(|| self.policy.baseline(self.call.tool));
        let (key, effect) = baseline.unwrap_or(("", Permission::Deny));
        Verdict {
            askings: vec![Cow::Borrowed(&self.policy.file.ask)],
            ..Verdict::new(Some(part), effect, format!("tools.{key}"))
        }
    }

    fn by_rule(&self, part: &'a Part<'a>, rule: &'a Rule, fit: Fit) -> Verdict<'a> {
        let mut verdict = Verdict::new(Some(part), rule.effect, &rule.id);
        verdict.remarks.extend(rule.text.reason.clone());
        verdict.askings.push(Cow::Borrowed(&rule.asking));
        verdict.as_read_only = rule.text.read_only == Some(true) && rule.loan.is_empty();
        if fit == Fit::Perhaps || rule.withholds_grants() {
            verdict.askings = vec![without_grants(&rule.asking)];
        }
        if fit == Fit::Perhaps {
            verdict.effect = Permission::Ask;
            verdict.remarks.push(format!(
                "A word that is known only when it runs could make it match `{}`, which says {}.",
                rule.id, rule.effect
            ));
        }
        verdict
    }

    fn once_only(&self, rule: &str) -> Verdict<'a> {
        Verdict {
            askings: vec![without_grants(&self.policy.file.ask)],
            ..Verdict::new(None, Permission::Ask, rule)
        }
    }

    /// The sandbox lends to the whole line, so a line with more in it than the lender's own
    /// commands needs a person's look.
    pub fn loan(&self, verdicts: &mut Vec<Verdict<'a>>) -> Loan {
        let lenders = verdicts.iter().flat_map(|verdict| &verdict.lenders);
        let lenders = ask::distinct(lenders.map(|rule| &rule.id)).len();
        let mut loan = Loan::default();
        for rule in verdicts.iter().flat_map(|verdict| &verdict.lenders) {
            loan.secrets.extend(rule.loan.secrets.iter().cloned());
            loan.paths.extend(rule.loan.paths.iter().cloned());
            loan.sockets.extend(rule.loan.sockets.iter().cloned());
        }
        let is_own = |verdict: &Verdict| {
            let is_known = |word: &Word| matches!(word, Word::Known(_));
            verdict.lenders.len() == lenders
                && matches!(verdict.part, Some(Part::Program(it)) if it.bare && it.words.iter().all(is_known))
        };
        if lenders > 0 && !verdicts.iter().all(is_own) {
            let remark =
                "All of this line can use what is lent, not only the command that it is meant for.";
            verdicts.push(self.once_only(SHARED_LOAN).remarking(remark.to_owned()));
        }
        loan
    }

    pub fn forbidden(&self, loan: &Loan) -> Vec<Verdict<'a>> {
        let is_lent = |path: &PathBuf| {
            let real = self.site.files.real(path);
            loan.paths.iter().chain(&loan.sockets).any(|lent| real.starts_with(lent))
        };
        let found = self.contents.line().into_iter().flat_map(|line| &line.forbidden);
        let rules = found.filter(|it| !it.path.as_ref().is_some_and(is_lent)).map(|it| it.rule);
        let verdict = |rule| {
            Verdict::new(None, Permission::Deny, rule)
                .remarking("No approval can allow this.".into())
        };
        ask::distinct(rules).into_iter().map(verdict).collect()
    }

    /// Turns an ask into an allow, if a grant covers it.
    pub fn cover<'g>(
        &self,
        verdict: &mut Verdict,
        standing: &'g Standing,
        now: Time,
    ) -> Option<&'g Grant>
    where
        'a: 'g,
    {
        let Call { tool, caller, .. } = self.call;
        let part = verdict.part.filter(|_| verdict.effect == Permission::Ask)?;
        let shape = part.shape(self.call, self.contents, self.site)?;
        let directory = LazyCell::new(|| self.directory(part));
        let holds = |grant: &&Grant| match &grant.extent {
            _ if !grant.is_live(now) => false,
            Extent::Session { requester, .. } => caller.requester.is(requester),
            Extent::Directory(top) | Extent::Repository(top) => {
                directory.as_ref().is_some_and(|directory| directory.starts_with(top))
            }
            Extent::Anywhere => true,
        };
        let kinds = [(Choice::Session, Some(caller.session)), (Choice::Always, None)].into_iter();
        let grant = kinds
            .filter(|(choice, _)| verdict.askings.iter().all(|asking| asking.offers(*choice)))
            .flat_map(|(_, session)| standing.grants_for(caller.audience, session, tool, &shape))
            .find(holds)?;
        if standing.doubts(caller.session, || part::doubt(tool, &shape)) {
            verdict.rules.push(Decision::DOUBTED.to_owned());
            verdict
                .remarks
                .push("A call like this one was interrupted, and may have taken effect.".into());
            return None;
        }
        verdict.effect = Permission::Allow;
        verdict.as_read_only = false;
        Some(grant)
    }

    pub fn offer(&self, part: &Part) -> Option<Offer> {
        let shape = part.shape(self.call, self.contents, self.site)?;
        let directory = self.directory(part);
        let is_placed = directory.is_some() || matches!(part, Part::Whole);
        // Its words must fit in a prompt, since that shows all that would be stored.
        let is_short = shape.describe(self.call.tool).len() <= limits::GRANT_WORDS;
        let repository = directory.as_ref().and_then(|it| self.site.files.repository(it));
        (is_placed && is_short).then_some(Offer { shape, directory, repository })
    }

    /// Where it happens.
    fn directory(&self, part: &Part) -> Option<PathBuf> {
        let files = self.site.files;
        match part {
            Part::Whole => None,
            Part::Program(program) => program.directory.as_ref().map(|it| files.real(it)),
            Part::File(_, path) => Some(files.folder_of(&files.real(path))),
            Part::Redirect(_, path) => Some(files.folder_of(&files.real(path))),
        }
    }

    pub fn finding(&self, verdict: &Verdict) -> Finding {
        let part = verdict.part.unwrap_or(&Part::Whole).describe(self.call, self.contents);
        Finding { part, effect: verdict.effect, rules: verdict.rules.clone() }
    }
}

fn without_grants<'a>(asking: &Asking) -> Cow<'a, Asking> {
    Cow::Owned(Asking { choices: Some(List(vec![Choice::Once])), ..asking.clone() })
}

fn strictest<'a>(mut one: Verdict<'a>, other: Verdict<'a>) -> Verdict<'a> {
    if one.effect != other.effect {
        return if one.effect > other.effect { one } else { other };
    }
    one.rules.extend(other.rules);
    one.remarks.extend(other.remarks);
    one.askings.extend(other.askings);
    one.as_read_only &= other.as_read_only;
    one
}
