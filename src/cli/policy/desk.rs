//! A home as the gate would see it, without its service, its store or its secrets.

use std::path::{Path, PathBuf};

use crate::catalog::Library;
use crate::config::{
    ConfigError, Home, Outline, RealFiles, default_policy, parse_policy, read_policy,
};
use crate::domain::{Audience, text};
use crate::policy::review::{Setting, Trial, Version};
use crate::policy::{Layout, Policy, Site};
use crate::runtime::Extensions;

pub struct Desk {
    pub home: Home,
    pub outline: Outline,
    pub layout: Layout,
    extensions: Extensions,
}

pub struct Loaded {
    pub audience: Audience,
    pub path: PathBuf,
    pub policy: Policy,
    /// There is no file, so this is what `serve` would create.
    pub is_default: bool,
}

impl Desk {
    pub fn open(home: &Home, extensions: &Extensions) -> Result<Self, ConfigError> {
        home.check_policy_names()?;
        let outline = Outline::load(home)?;
        let layout = home.layout(&outline.secret_files, outline.agent_sources.folders());
        Ok(Self { home: home.clone(), outline, layout, extensions: extensions.clone() })
    }

    pub fn library(&self) -> Library {
        self.extensions.library(&self.home)
    }

    pub fn setting(&self) -> Setting<'_> {
        let site = Site {
            layout: &self.layout,
            files: &RealFiles(None),
            tools: self.extensions.toolbox.infos(),
        };
        Setting { site, roster: &self.outline.roster, delegation: self.outline.delegation }
    }

    /// The home's own.
    pub fn policy(&self, audience: Audience) -> Result<Loaded, ConfigError> {
        self.file_or_default(&self.home.policy(audience), audience)
    }

    /// Where runs work, as far as the policies load.
    pub fn projects(&self) -> Vec<PathBuf> {
        let policies = Audience::ALL.iter().filter_map(|audience| self.policy(*audience).ok());
        let (roster, layout) = (&self.outline.roster, &self.layout);
        let projects = policies.flat_map(|it| it.policy.projects(it.audience, roster, layout));
        projects.chain([self.layout.sessions.clone()]).collect()
    }

    pub fn file(&self, path: &Path, audience: Option<Audience>) -> Result<Loaded, ConfigError> {
        let audience = audience.or_else(|| audience_in(path)).unwrap_or(Audience::Team);
        let policy = read_policy(path, &self.layout)?;
        Ok(Loaded { audience, path: path.to_owned(), policy, is_default: false })
    }

    pub fn file_or_default(&self, path: &Path, audience: Audience) -> Result<Loaded, ConfigError> {
        if is_there(path) {
            return self.file(path, Some(audience));
        }
        let policy = parse_policy(default_policy(audience).0, &self.layout)
            .map_err(|problem| ConfigError::in_file(path, problem))?;
        Ok(Loaded { audience, path: path.to_owned(), policy, is_default: true })
    }
}

impl Loaded {
    pub fn version(&self) -> Version<'_> {
        Version { audience: self.audience, policy: &self.policy }
    }

    pub fn source(&self) -> String {
        if self.is_default { "the shipped default".to_owned() } else { shown(&self.path) }
    }
}

/// A link that leads nowhere is there, and is an error to read.
pub fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// The audience that a word of the file's name is, as in `team.toml` and `new-public.toml`.
pub fn audience_in(path: &Path) -> Option<Audience> {
    let name = path.file_name()?.to_string_lossy();
    name.split(|sign: char| !sign.is_alphabetic()).find_map(|word| word.parse().ok())
}

/// From the current folder if it is below it, so that editors and CI can link to it.
pub fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let below = path.strip_prefix(&here).ok().filter(|_| here.parent().is_some());
    below.unwrap_or(path).display().to_string()
}

/// On one line, with every space kept.
pub fn call_line(call: &Trial) -> String {
    text::exact(&call.describe()).replace('\n', "\\n")
}
