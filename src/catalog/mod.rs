//! Agent definitions, skills and convention files, from every place that they can lie in.

mod confined;
mod conventions;
mod definition;
pub mod feeds;
mod folder;
mod front_matter;
mod keys;
mod merge;
mod passed;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod skills;
#[cfg(test)]
mod tests;
mod tool_names;
mod values;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use self::conventions::Documents;
pub use self::definition::from_json;
use self::folder::Folder;
use self::merge::Merged;
pub use self::passed::Passed;
use self::skills::SkillFolder;
pub use self::tool_names::is_known as is_known_tool;
use crate::config::{AgentSources, Home, real_path};
use crate::domain::{
    Agent, Catalog, Level, Shelf, Skill, Skipped, limits, project_agent_folders, text,
};

pub const STARTER_AGENTS: &[(&str, &str)] = &[
    ("code-analyst.md", include_str!("starters/code-analyst.md")),
    ("research-assistant.md", include_str!("starters/research-assistant.md")),
    ("summarizer.md", include_str!("starters/summarizer.md")),
];

/// What one place holds.
#[derive(Default, PartialEq)]
struct Findings {
    agents: Vec<Arc<Agent>>,
    skipped: Vec<Skipped>,
    skills: Vec<Arc<Skill>>,
    skipped_skills: Vec<Skipped>,
    /// As in a [`Catalog`].
    reserved: BTreeMap<String, String>,
    conventions: Vec<String>,
    persona: Option<String>,
    /// Where its links lead.
    links: Vec<PathBuf>,
}

impl Findings {
    fn built_in(text: &str) -> Arc<Self> {
        let agent = definition::from_file("", text).into_iter();
        let agents = agent.map(|it| Arc::new(Agent { level: Level::BuiltIn, ..it })).collect();
        Arc::new(Self { agents, ..Self::default() })
    }

    fn built_in_skill(text: &str) -> Arc<Self> {
        let skill = skills::parse("", text)
            .into_iter()
            .map(|it| Arc::new(Skill { level: Level::BuiltIn, ..it }));
        Arc::new(Self { skills: skill.collect(), ..Self::default() })
    }

    fn skip(&mut self, path: &Path, reason: impl ToString) {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let (file, reason) = (path.display().to_string(), reason.to_string());
        self.skipped.push(Skipped { file, name, reason });
    }
}

/// Each question looks at the disk, at a cost that does not grow with the number of files.
pub struct Library {
    home: Home,
    general_purpose: Arc<Findings>,
    reviewer: Arc<Findings>,
    coordination: Arc<Findings>,
    from_code: Arc<Findings>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    folders: BTreeMap<(Level, PathBuf), Folder>,
    skill_folders: BTreeMap<PathBuf, SkillFolder>,
    documents: Documents,
    /// For the projects that have no files of their own.
    shared: Merged,
    projects: BTreeMap<PathBuf, Project>,
    /// Folders that are not read for now, once for each [`Hold`].
    held: Vec<PathBuf>,
}

struct Project {
    folders: [Folder; 2],
    documents: Documents,
    merged: Merged,
}

impl Library {
    /// Nothing is read before the first question.
    pub fn load(home: &Home) -> Self {
        Self {
            home: home.real(),
            general_purpose: Findings::built_in(include_str!("built_in/general-purpose.md")),
            reviewer: Findings::built_in(include_str!("built_in/reviewer.md")),
            coordination: Findings::built_in_skill(include_str!("built_in/agent-coordination.md")),
            from_code: Arc::default(),
            state: Mutex::default(),
        }
    }

    /// Adds definitions for all sessions, at the level of those that are passed in code.
    pub fn with_agents(self, agents: Vec<Agent>) -> Self {
        let added = agents.into_iter().map(|it| Arc::new(Agent { level: Level::Code, ..it }));
        let agents = self.from_code.agents.iter().cloned().chain(added).collect();
        Self { from_code: Arc::new(Findings { agents, ..Findings::default() }), ..self }
    }

    pub fn shelf<'a>(&'a self, sources: &'a AgentSources) -> impl Shelf + 'a {
        (self, sources)
    }

    pub fn catalog(&self, sources: &AgentSources, project: &Path) -> Arc<Catalog> {
        let state = &mut *self.state();
        let shared = self.shared_parts(sources, state);
        state.shared.update(shared.clone(), &BTreeSet::new());
        let own = self.project_parts(project, state);
        match state.projects.get_mut(project) {
            Some(project) if own.iter().any(|part| **part != Findings::default()) => {
                project.merged.update([shared, own].concat(), &state.shared.logged);
                project.merged.catalog.clone()
            }
            project => {
                project.into_iter().for_each(|it| it.merged = Merged::default());
                state.shared.catalog.clone()
            }
        }
    }

    /// The definitions and convention files that lie outside the home. Tools must not write there either.
    pub fn kept_elsewhere(&self, sources: &AgentSources) -> Vec<PathBuf> {
        let parts = self.shared_parts(sources, &mut self.state());
        let links = parts.iter().flat_map(|part| &part.links).cloned();
        let folders = sources.folders().into_iter().chain([self.home.agents(), self.home.skills()]);
        folders.flat_map(|folder| [real_path(&folder), folder]).chain(links).collect()
    }

    /// One line for each `[agents.<name>]` that no definition in any of these projects answers to.
    pub fn stray_tables(&self, sources: &AgentSources, projects: &[PathBuf]) -> Vec<String> {
        let catalogs: Vec<_> = projects.iter().map(|it| self.catalog(sources, it)).collect();
        let is_stray = |name: &&String| {
            catalogs.iter().all(|catalog| !catalog.agents.contains_key(&Agent::key(name)))
        };
        let problem = |name: &String| {
            let known = catalogs.iter().flat_map(|it| it.agents.keys().map(String::as_str));
            let meant = text::closest(name, known).map(|it| format!(". Did you mean `{it}`?"));
            format!(
                "[agents.{name}] in layby.toml names no definition, so its model and its isolation apply to no agent{}",
                meant.unwrap_or_default()
            )
        };
        sources.tables.iter().filter(is_stray).map(problem).collect()
    }

    /// Keeps a project's agent folder as it is now, while a command that could write it runs.
    pub fn hold(&self, project: &Path, folder: PathBuf) -> Hold<'_> {
        let state = &mut *self.state();
        self.project_parts(project, state);
        state.held.push(folder.clone());
        Hold { library: self, folder }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn shared_parts(&self, sources: &AgentSources, state: &mut State) -> Vec<Arc<Findings>> {
        let extra = sources.extra.iter().map(|folder| (Level::Extra, folder.clone()));
        let own = [(Level::Managed, sources.managed.clone()), (Level::Home, self.home.agents())];
        let feeds = sources
            .feeds
            .iter()
            .map(|feed| self.home.feed(feed).map(|it| (Level::Feed, it)).into());
        let (agents_of_feeds, skills_of_feeds): (Vec<_>, Vec<_>) =
            feeds.collect::<Vec<(_, _)>>().into_iter().unzip();
        let places: Vec<_> = own.into_iter().chain(extra).chain(agents_of_feeds).collect();
        state.folders.retain(|place, _| places.contains(place));
        let mut parts = vec![
            state.documents.of_home(&self.home),
            self.from_code.clone(),
            self.reviewer.clone(),
            self.coordination.clone(),
        ];
        parts.extend(sources.general_purpose.then(|| self.general_purpose.clone()));
        for place in places {
            let new = |(level, root): &(Level, PathBuf)| Folder::new(root.clone(), *level);
            parts.push(state.folders.entry(place).or_insert_with_key(new).look());
        }
        let places = [vec![(Level::Home, self.home.skills())], skills_of_feeds].concat();
        state.skill_folders.retain(|root, _| places.iter().any(|(_, it)| it == root));
        for (level, root) in places {
            let new = |root: &PathBuf| SkillFolder::new(root.clone(), level);
            parts.push(state.skill_folders.entry(root).or_insert_with_key(new).look());
        }
        parts
    }

    fn project_parts(&self, path: &Path, state: &mut State) -> Vec<Arc<Findings>> {
        // An audience with no roots works in each session's own folder, which holds only records.
        if path.starts_with(self.home.sessions()) {
            return Vec::new();
        }
        let State { projects, held, .. } = state;
        if projects.len() >= limits::PROJECTS && !projects.contains_key(path) {
            projects.retain(|path, _| held.iter().any(|folder| folder.starts_with(path)));
        }
        let project = projects.entry(path.to_owned()).or_insert_with(|| Project {
            folders: project_agent_folders(path).map(|root| Folder::new(root, Level::Project)),
            documents: Documents::default(),
            merged: Merged::default(),
        });
        let folders = project.folders.iter_mut().map(|folder| {
            let is_held = held.iter().any(|it| it == folder.root());
            if is_held { folder.as_last_read() } else { folder.look() }
        });
        folders.chain([project.documents.of_project(path, &self.home)]).collect()
    }
}

impl Shelf for (&Library, &AgentSources) {
    fn catalog(&self, project: &Path) -> Arc<Catalog> {
        self.0.catalog(self.1, project)
    }
}

pub struct Hold<'a> {
    library: &'a Library,
    folder: PathBuf,
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let held = &mut self.library.state().held;
        if let Some(at) = held.iter().position(|it| *it == self.folder) {
            held.swap_remove(at);
        }
    }
}
