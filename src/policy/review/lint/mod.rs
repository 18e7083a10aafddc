//! Slips in a policy that loads, but does not do what it seems to say.

mod dead;
mod names;

use std::path::Path;

use super::diff::widenings;
use super::leniency::Shift;
use super::probe::{callers, instance};
use super::{Setting, Trial, Version};
use crate::domain::{Permission, command_line, keywords};
use crate::policy::file::items;
use crate::policy::rule::Rule;
use crate::policy::{Decision, Flaw};

keywords! {
    SlipKind {
        DeadRule = "dead_rule",
        UnknownTool = "unknown_tool",
        UnknownPerson = "unknown_person",
        UnknownRole = "unknown_role",
        UnknownAgent = "unknown_agent",
        UnknownSecret = "unknown_secret",
        UnknownPlatform = "unknown_platform",
        UnreachableQuorum = "unreachable_quorum",
        AudienceOrder = "audience_order",
        PathFromHome = "path_from_home",
        ReadableByCommand = "readable_by_command",
    }
}

pub struct Slip {
    pub kind: SlipKind,
    pub flaw: Flaw,
    /// A call that shows it.
    pub example: Option<Trial>,
}

/// What the rest of the home defines.
pub struct Known<'a> {
    pub agents: &'a [String],
    pub secrets: &'a [String],
    pub platforms: &'a [String],
}

impl Slip {
    fn new(kind: SlipKind, key: &str, problem: String) -> Self {
        Self { kind, flaw: Flaw::new(key, problem), example: None }
    }

    fn under(self, key: impl ToString) -> Self {
        Self { flaw: self.flaw.under(key), ..self }
    }
}

pub fn lint(setting: &Setting, version: Version, known: &Known) -> Vec<Slip> {
    let mut slips = names::in_file(setting, version.policy, known);
    let autopsy = dead::Autopsy::new(setting, version);
    for (position, rule) in version.policy.rules.iter().enumerate() {
        let mut own = names::in_rule(setting, rule, known);
        // A misspelt tool is unlisted too, which need not be said as well.
        if !own.iter().any(|slip| slip.kind == SlipKind::UnknownTool) {
            own.extend(autopsy.of(position, rule));
        }
        own.extend(paths_from_home(setting, version, rule));
        own.extend(readable_by_command(setting, version, rule));
        for mut slip in own {
            slip.flaw.problem = format!("rule `{}`: {}", rule.id, slip.flaw.problem);
            slips.push(slip.under(position).under("rule"));
        }
    }
    slips
}

/// Where an audience that is trusted less may do more. The places are in `narrower`.
pub fn outgrows(setting: &Setting, narrower: Version, wider: Version) -> Vec<Slip> {
    let by_effect = |old: &Decision, new: &Decision| {
        Vec::from_iter(
            (new.effect < old.effect).then(|| Shift::new("effect", old.effect, new.effect)),
        )
    };
    let slip = |difference: super::Difference| {
        let (example, shift) = (difference.example?, difference.shifts.first()?);
        let (less, more) = (narrower.audience, wider.audience);
        let (new, old) = (example.new.effect, example.old.effect);
        let gap = match new < old {
            true => {
                format!("gets {new} where {more} gets {old} ({})", example.old.rules.join(", "))
            }
            false if old == Permission::Deny => return None,
            false => format!("has {} = {} where {more} has {}", shift.what, shift.new, shift.old),
        };
        let flaw = Flaw {
            at: difference.at,
            problem: format!("{less} is trusted less than {more}, but {gap}"),
        };
        Some(Slip { kind: SlipKind::AudienceOrder, flaw, example: Some(example.call) })
    };
    widenings(setting, wider, narrower, by_effect).into_iter().filter_map(slip).collect()
}

fn paths_from_home(setting: &Setting, version: Version, rule: &Rule) -> Vec<Slip> {
    let directory = version.policy.roots.first();
    let from_home = directory.and_then(|it| it.strip_prefix(&setting.site.layout.home).ok());
    let slip = |glob: &String| {
        let path = Path::new(glob.trim().trim_start_matches("./"));
        let rest = path.strip_prefix(from_home.unwrap_or(Path::new("workspace"))).ok()?;
        let problem = format!(
            "`{glob}` starts at the working directory, not at the home. Did you mean `./{}`?",
            rest.display()
        );
        Some(Slip::new(SlipKind::PathFromHome, "path", problem))
    };
    items(&rule.text.path).iter().filter_map(slip).collect()
}

/// A command that searches a folder names only the folder, so the rule never sees the file.
fn readable_by_command(setting: &Setting, version: Version, rule: &Rule) -> Option<Slip> {
    let caller = callers(&[rule]).into_iter().next().filter(|_| rule.guards_reading())?;
    items(&rule.text.path).iter().find_map(|glob| {
        let path = instance(glob.trim());
        let Trial { tool, arguments, .. } = match Path::new(&path).parent() {
            Some(folder) if path.starts_with('/') => {
                Trial::shell(&command_line(&["grep", "-r", "x", &folder.to_string_lossy()]))
            }
            _ if path.starts_with('~') => return None,
            _ => Trial::shell("grep -r x ."),
        };
        let example = Trial { tool, arguments, ..caller.clone() };
        let problem = format!(
            "a command that searches a whole folder still reads `{glob}` unasked. Add a rule that \
             asks about `grep`, `rg` and their kind, or keep the file outside the roots"
        );
        (setting.try_out(version, &example).effect == Permission::Allow).then(|| Slip {
            example: Some(example),
            ..Slip::new(SlipKind::ReadableByCommand, "path", problem)
        })
    })
}
