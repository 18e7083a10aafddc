//! The word on one part of a call.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::path::PathBuf;

use super::file::{Asking, List};
use super::matching::Memo;
use super::part::{self, Call, Contents, Part};
use super::pattern::Fit;
use super::rule::{Rule, WRITER};
use super::shell::Word;
use super::site::normal;
use super::standing::Holder;
use super::{Decision, Finding, Policy, Site, Standing, ask};
use crate::domain::{
    Access, Choice, Confinement, ExecuteCode, Extent, Grant, Loan, Offer, Permission, Shape, Time,
    ToolKind, limits, text,
};

const UNKNOWN: &str = "cannot_be_known";
const SHARED_LOAN: &str = "loan_reaches_further";
const RIVAL_LOANS: &str = "loans_conflict";
const UNSEALED: &str = "script_without_sandbox";
const PART_SHOWN: usize = 200;

pub struct Judge<'a> {
    pub policy: &'a Policy,
    pub call: &'a Call<'a>,
    pub contents: &'a Contents,
    pub confinement: &'a Confinement,
    pub site: &'a Site<'a>,
    pub memo: Memo,
}

pub struct Judgment<'a> {
    /// `None` for a word on the line as a whole, which no grant can change.
    pub part: Option<&'a Part<'a>>,
    pub effect: Permission,
    pub rules: Vec<String>,
    pub remarks: Vec<String>,
    pub askings: Vec<Cow<'a, Asking>>,
    /// It is allowed only because it is on the list of read-only commands.
    pub as_read_only: bool,
    /// A rule asks because of its path or its arguments, which a grant for any call would wave through.
    is_singled_out: bool,
    lenders: Vec<&'a Rule>,
}

impl<'a> Judgment<'a> {
    fn new(part: Option<&'a Part<'a>>, effect: Permission, rule: impl Into<String>) -> Self {
        Self {
            part,
            effect,
            rules: vec![rule.into()],
            remarks: Vec::new(),
            askings: Vec::new(),
            as_read_only: false,
            is_singled_out: false,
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
    pub fn verdict(&self, part: &'a Part<'a>) -> Option<Judgment<'a>> {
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
        let unknown = unknown.filter(|line| !line.unknown.is_empty()).map(|line| Judgment {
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
        Some(Judgment { part: Some(part), ..verdict })
    }

    fn barrier(&self, part: &'a Part<'a>) -> Option<Judgment<'a>> {
        let (access, path) = match part {
            Part::File(access, path) => (*access, path.as_path()),
            Part::Redirect(Access::Write, path) => (Access::Write, *path),
            _ => return None,
        };
        let real = self.site.files.real(path);
        let barrier = self.site.layout.root_of(self.confinement, &real, access).err()?;
        let remark =
            format!("{}: {barrier}.", text::head(&normal(path).to_string_lossy(), PART_SHOWN));
        Some(Judgment::new(Some(part), Permission::Deny, barrier.rule()).remarking(remark))
    }

    fn by_baseline(&self, part: &'a Part<'a>) -> Judgment<'a> {
        let writer = self.policy.baseline(WRITER).filter(|_| matches!(part, Part::Redirect(..)));
        let baseline = writer.or_else(|| self.policy.baseline(self.call.tool));
        let (key, effect) = baseline.unwrap_or(("", Permission::Deny));
        let is_unlisted = effect == Permission::Deny && matches!(part, Part::Program(_));
        let remark = || {
            format!(
                "No rule allows `{}`.",
                text::head(&part.describe(self.call, self.contents), PART_SHOWN)
            )
        };
        Judgment {
            remarks: Vec::from_iter(is_unlisted.then(remark)),
            askings: vec![Cow::Borrowed(&self.policy.file.ask)],
            ..Judgment::new(Some(part), effect, format!("tools.{key}"))
        }
    }

    fn by_rule(&self, part: &'a Part<'a>, rule: &'a Rule, fit: Fit) -> Judgment<'a> {
        let mut verdict = Judgment::new(Some(part), rule.effect, &rule.id);
        verdict.remarks.extend(rule.text.reason.clone());
        verdict.askings.push(Cow::Borrowed(&rule.asking));
        verdict.is_singled_out = rule.text.path.is_some() || !rule.arguments.is_empty();
        verdict.as_read_only = rule.text.read_only == Some(true) && rule.loan.is_empty();
        if fit == Fit::Perhaps || rule.withholds_grants() {
            verdict.askings = vec![without_grants(&rule.asking)];
        }
        if fit == Fit::Perhaps {
            // Where only listed calls may run, a rule that denies must not open one to an approval.
            let baseline = self.policy.baseline(self.call.tool).map(|(_, effect)| effect);
            verdict.effect = rule.effect.min(baseline.unwrap_or(rule.effect)).max(Permission::Ask);
            verdict.remarks.push(format!(
                "What it names could turn out to match `{}`, which says {}.",
                rule.id, rule.effect
            ));
        } else if let Part::Program(program) = part
            && let Some(command) = rule.commands.iter().find(|it| it.fit(program, true) == Fit::Yes)
            && let Some(option) = command.option_spelt_otherwise(program)
        {
            verdict
                .remarks
                .push(format!("`{option}` counts also when it is cut short or in a bundle."));
        }
        verdict
    }

    fn once_only(&self, rule: &str) -> Judgment<'a> {
        Judgment {
            askings: vec![without_grants(&self.policy.file.ask)],
            ..Judgment::new(None, Permission::Ask, rule)
        }
    }

    /// The sandbox lends to the whole line, so a line with more in it than the lender's own
    /// commands needs a person's look.
    pub fn loan(&self, verdicts: &mut Vec<Judgment<'a>>) -> Loan {
        let lenders = verdicts.iter().flat_map(|verdict| &verdict.lenders);
        let lenders = ask::distinct(lenders.map(|rule| &rule.id)).len();
        let loans = verdicts.iter().flat_map(|verdict| &verdict.lenders).map(|rule| &rule.loan);
        let loan = match Loan::joined(loans) {
            Ok(loan) => loan,
            Err(name) => {
                let remark = format!("Two rules lend {name}, with different values.");
                verdicts.push(Judgment::new(None, Permission::Deny, RIVAL_LOANS).remarking(remark));
                return Loan::default();
            }
        };
        let is_own = |verdict: &Judgment| {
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

    /// With no sandbox, a script can do anything without a call.
    pub fn unsealed_script(&self) -> Option<Judgment<'a>> {
        let tool = self.site.tool(self.call.tool).filter(|it| it.spec.name == ExecuteCode::NAME)?;
        let remark = "There is no sandbox, so this script can do whatever Layby itself can.";
        (tool.kind != ToolKind::Script)
            .then(|| self.once_only(UNSEALED).remarking(remark.to_owned()))
    }

    pub fn forbidden(&self, loan: &Loan) -> Vec<Judgment<'a>> {
        let is_lent = |path: &PathBuf| {
            let real = self.site.files.real(path);
            loan.paths.iter().chain(&loan.sockets).any(|lent| real.starts_with(lent))
        };
        let found = self.contents.line().into_iter().flat_map(|line| &line.forbidden);
        let rules = found.filter(|it| !it.path.as_ref().is_some_and(is_lent)).map(|it| it.rule);
        let verdict = |rule| {
            Judgment::new(None, Permission::Deny, rule)
                .remarking("No approval can allow this.".into())
        };
        ask::distinct(rules).into_iter().map(verdict).collect()
    }

    /// Turns an ask into an allow, if a grant covers it.
    pub fn cover<'g>(
        &self,
        verdict: &mut Judgment,
        standing: &'g Standing,
        now: Time,
    ) -> Option<&'g Grant>
    where
        'a: 'g,
    {
        let Call { tool, caller, .. } = self.call;
        let part = verdict.part.filter(|_| verdict.effect == Permission::Ask)?;
        let shape = self.shape(verdict)?;
        let directory = LazyCell::new(|| self.directory(part));
        let holds = |grant: &&Grant| match &grant.extent {
            _ if !grant.is_live(now) => false,
            Extent::Session { requester, .. } => caller.requester.is(requester),
            Extent::Directory(top) | Extent::Repository(top) => {
                directory.as_ref().is_some_and(|directory| directory.starts_with(top))
            }
            Extent::Anywhere => true,
        };
        // What a person allowed for a session while they were there does not cover a job in it.
        let own = match &caller.job {
            Some(job) => (Choice::Always, Holder::Job(job.clone())),
            None => (Choice::Session, Holder::Session(caller.session)),
        };
        let grant = [own, (Choice::Always, Holder::Audience)]
            .into_iter()
            .filter(|(choice, _)| verdict.askings.iter().all(|asking| asking.offers(*choice)))
            .flat_map(|(_, holder)| standing.grants_for(caller.audience, holder, tool, &shape))
            .find(holds)?;
        let doubt =
            || part::doubt(tool, &part.shape(self.call, self.contents, self.site).unwrap_or(shape));
        if standing.doubts(caller.session, doubt) {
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

    fn shape(&self, verdict: &Judgment) -> Option<Shape> {
        let part = verdict.part?;
        match (part.shape(self.call, self.contents, self.site)?, part) {
            (shape, _) if !verdict.is_singled_out => Some(shape),
            (Shape::Any, Part::File(_, path)) => Some(Shape::File(self.site.files.real(path))),
            (Shape::Any | Shape::Host(_) | Shape::Pinned(..), _) => None,
            (shape, _) => Some(shape),
        }
    }

    pub fn offer(&self, verdict: &Judgment) -> Option<Offer> {
        let (part, shape) = (verdict.part?, self.shape(verdict)?);
        let directory = self.directory(part);
        let is_placed = directory.is_some() || matches!(part, Part::Whole);
        // Its words must fit in a prompt, since that shows all that would be stored.
        let is_short = shape.describe(self.call.tool).len() <= limits::GRANT_WORDS;
        let repository = directory.as_ref().and_then(|it| self.site.files.repository(it));
        (is_placed && is_short).then_some(Offer { shape, directory, repository })
    }

    /// The folder in which it happens, or below which. A worktree counts as the shared folder.
    fn directory(&self, part: &Part) -> Option<PathBuf> {
        let files = self.site.files;
        let directory = match part {
            Part::Whole => None,
            Part::Program(program) => {
                let shared = |one: PathBuf, other: PathBuf| {
                    one.iter()
                        .zip(&other)
                        .take_while(|(a, b)| a == b)
                        .map(|(name, _)| name)
                        .collect()
                };
                program.directories.iter().map(|it| files.real(it)).reduce(shared)
            }
            Part::File(_, path) => Some(files.folder_of(&files.real(path))),
            Part::Redirect(_, path) => Some(files.folder_of(&files.real(path))),
        }?;
        Some(
            self.call
                .caller
                .worktree
                .as_ref()
                .map(|it| it.original(&directory))
                .unwrap_or(directory),
        )
    }

    pub fn finding(&self, verdict: &Judgment) -> Finding {
        let part = verdict.part.unwrap_or(&Part::Whole).describe(self.call, self.contents);
        Finding { part, effect: verdict.effect, rules: verdict.rules.clone() }
    }
}

fn without_grants<'a>(asking: &Asking) -> Cow<'a, Asking> {
    Cow::Owned(Asking { choices: Some(List(vec![Choice::Once])), ..asking.clone() })
}

fn strictest<'a>(mut one: Judgment<'a>, other: Judgment<'a>) -> Judgment<'a> {
    if one.effect != other.effect {
        return if one.effect > other.effect { one } else { other };
    }
    one.rules.extend(other.rules);
    one.remarks.extend(other.remarks);
    one.askings.extend(other.askings);
    one.as_read_only &= other.as_read_only;
    one.is_singled_out |= other.is_singled_out;
    one
}
