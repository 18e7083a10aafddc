use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::toml_file::line_of_key;
use super::{ConfigError, Home, RealFiles, Stamp, parse_toml, read_text};
use crate::domain::{Audience, limits};
use crate::policy::{Flaw, Layout, Policy, Site};

/// The policy files. Each is looked at whenever it is asked for, so an edit governs the very next call.
pub struct Policies {
    personal: Watched,
    team: Watched,
    public: Watched,
}

struct Watched {
    path: PathBuf,
    last: Mutex<Reading>,
}

struct Reading {
    stamp: Stamp,
    /// Which files are closed follows the config, and bears on what a policy may open.
    layout: Layout,
    good: Arc<Policy>,
    /// What is wrong with the file as it is now.
    problem: Option<ConfigError>,
}

impl Policies {
    pub fn load(home: &Home, layout: &Layout) -> Result<Self, ConfigError> {
        let watch = |audience| {
            let path = home.policy(audience);
            let (stamp, good) = (Stamp::of(&path), Arc::new(read_policy(&path, layout)?));
            let last = Reading { stamp, layout: layout.clone(), good, problem: None };
            Ok(Watched { last: Mutex::new(last), path })
        };
        Ok(Self {
            personal: watch(Audience::Personal)?,
            team: watch(Audience::Team)?,
            public: watch(Audience::Public)?,
        })
    }

    pub fn in_force(&self, audience: Audience, layout: &Layout) -> Arc<Policy> {
        self.refreshed(audience, layout).good.clone()
    }

    /// Why the file is not the policy in force, if it is not.
    pub fn problem(&self, audience: Audience, layout: &Layout) -> Option<ConfigError> {
        self.refreshed(audience, layout).problem.clone()
    }

    fn refreshed(&self, audience: Audience, layout: &Layout) -> MutexGuard<'_, Reading> {
        let Watched { path, last } = match audience {
            Audience::Personal => &self.personal,
            Audience::Team => &self.team,
            Audience::Public => &self.public,
        };
        let stamp = Stamp::of(path);
        let mut last = last.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::replace(&mut last.stamp, stamp) == stamp && last.layout == *layout {
            return last;
        }
        last.layout = layout.clone();
        match read_policy(path, layout) {
            // An editor that saves in place has emptied it, and is about to fill it.
            Ok(policy) if policy.text.is_empty() && matches!(Stamp::of(path), Stamp::Fresh(_)) => {}
            Ok(policy) => (last.good, last.problem) = (Arc::new(policy), None),
            Err(error) if last.problem.as_ref() == Some(&error) => {}
            Err(error) => {
                tracing::error!("{error}; the last good policy stays in force");
                last.problem = Some(error);
            }
        }
        last
    }
}

pub fn read_policy(path: &Path, layout: &Layout) -> Result<Policy, ConfigError> {
    parse_policy(&read_text(path, limits::SETTINGS_FILE)?, layout)
        .map_err(|problem| ConfigError::in_file(path, problem))
}

/// An error starts with its line.
pub fn parse_policy(text: &str, layout: &Layout) -> Result<Policy, String> {
    let site = Site { layout, files: &RealFiles(None), tools: &[] };
    Policy::new(
        parse_toml(text).map_err(|problem| with_remedy(problem, text))?,
        text.to_owned(),
        &site,
    )
    .map_err(|Flaw { at, problem }| format!("line {}: {problem}", line_of_key(text, &at)))
}

/// For slips that TOML's own message does not explain.
fn with_remedy(problem: String, text: &str) -> String {
    let line = || {
        let number: usize = problem.strip_prefix("line ")?.split_once(':')?.0.parse().ok()?;
        Some(text.lines().nth(number.checked_sub(1)?)?.trim().to_ascii_lowercase())
    };
    let line = line().unwrap_or_default();
    let is_below_a_table = ["unknown key", "allow, ask, deny", "expected a string"]
        .iter()
        .any(|it| problem.contains(it));
    match line.split(['=', ' ']).next().unwrap_or_default() {
        "[rule]" => format!("{problem}. Begin each rule with `[[rule]]`"),
        key @ ("roots" | "read_roots" | "network" | "sandbox") if is_below_a_table => {
            format!("{problem}. `{key}` belongs at the top of the file, above every table")
        }
        _ => problem,
    }
}
