//! Bringing the home's copy of each feed up to date.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::client::Reader;
use super::install::{self, Entry};
use super::{AGENT_INDEX, SKILL_INDEX, check_agent, digest_of, utf8};
use crate::catalog::skills;
use crate::config::{Feed, Home};
use crate::domain::{Skill, check_plain_name, limits, text, to_json};

/// In a skill's folder: the digest of the feed's entry for it.
const MARK: &str = ".layby-digest";

#[derive(Default, Serialize)]
pub struct Synced {
    pub feed: String,
    pub installed: Vec<String>,
    pub unchanged: usize,
    pub removed: Vec<String>,
    /// With any of these, nothing was removed.
    pub problems: Vec<String>,
}

#[derive(Deserialize)]
struct SkillIndex {
    skills: Vec<serde_json::Value>,
}

#[derive(Serialize, Deserialize)]
struct Artifact {
    name: String,
    #[serde(rename = "type")]
    kind: String,
    url: String,
    digest: String,
    resources: Option<Vec<Resource>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resource {
    path: String,
    url: String,
    digest: String,
    unix_mode: Option<u32>,
}

#[derive(Deserialize)]
struct AgentIndex {
    pages: Vec<Link>,
}

#[derive(Deserialize)]
struct Page {
    items: Vec<Link>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versions {
    latest_version: String,
    versions: Vec<Link>,
}

#[derive(Deserialize)]
struct Link {
    href: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    version: String,
}

/// The service and the command take turns.
pub async fn sync_all(feeds: &[Feed], home: &Home) -> Vec<Synced> {
    if feeds.is_empty() {
        return Vec::new();
    }
    let (own, mut all) = (home.clone(), Vec::new());
    let lock = blocking(move || {
        fs::create_dir_all(own.root())?;
        own.open_own(&own.root().join("feeds.lock")).and_then(|file| file.lock().map(|()| file))
    });
    let lock = lock.await;
    for feed in feeds {
        let mut synced = Synced { feed: feed.name.clone(), ..Synced::default() };
        match lock.as_ref().map_err(Clone::clone).and_then(|_| Reader::new(feed)) {
            Ok(reader) => {
                Pass { reader, synced: &mut synced, listed: BTreeSet::new() }
                    .run(home.feed(&feed.name))
                    .await
            }
            Err(problem) => synced.problems.push(problem),
        }
        all.push(synced);
    }
    all
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> Result<T, String> {
    spawn_blocking(work)
        .await
        .map_err(std::io::Error::other)
        .flatten()
        .map_err(|error| error.to_string())
}

struct Pass<'a> {
    reader: Reader<'a>,
    synced: &'a mut Synced,
    listed: BTreeSet<PathBuf>,
}

impl Pass<'_> {
    async fn run(mut self, [agents, skills]: [PathBuf; 2]) {
        let problems = [self.skills(&skills).await, self.agents(&agents).await];
        self.synced.problems.extend(problems.into_iter().filter_map(Result::err));
        if !self.synced.problems.is_empty() {
            return;
        }
        for (kind, folder) in [("agent", agents), ("skill", skills)] {
            for path in
                skills::visible_entries(&folder).into_iter().filter(|it| !self.listed.contains(it))
            {
                let name =
                    format!("{kind} {}", path.file_stem().unwrap_or_default().to_string_lossy());
                match blocking(move || install::withdraw(&path)).await {
                    Ok(()) => self.synced.removed.push(name),
                    Err(problem) => self.synced.problems.push(format!("{name}: {problem}")),
                }
            }
        }
    }

    fn claim(&mut self, name: &str, path: PathBuf) -> Result<PathBuf, String> {
        check_plain_name(name)?;
        self.listed
            .insert(path.clone())
            .then_some(path)
            .ok_or_else(|| "the feed lists it twice".to_owned())
    }

    /// The outcome says whether it is new.
    fn record(&mut self, kind: &str, name: &str, outcome: Result<bool, String>) {
        let name = format!("{kind} {}", text::excerpt(name, limits::PLAIN_NAME));
        match outcome {
            Ok(true) => self.synced.installed.push(name),
            Ok(false) => self.synced.unchanged += 1,
            Err(problem) => self
                .synced
                .problems
                .push(format!("{name}: {}", text::excerpt(&problem, limits::JOB_ABOUT))),
        }
    }

    async fn skills(&mut self, folder: &Path) -> Result<(), String> {
        let SkillIndex { skills } = self.reader.document(SKILL_INDEX).await?;
        within_limit(skills.len(), "skills")?;
        for listed in skills {
            let name = listed.get("name").and_then(|it| it.as_str()).unwrap_or_default().to_owned();
            let outcome = match serde_json::from_value(listed) {
                Ok(artifact) => self.skill(artifact, folder).await,
                Err(error) => Err(error.to_string()),
            };
            self.record("skill", &name, outcome);
        }
        Ok(())
    }

    async fn skill(&mut self, skill: Artifact, folder: &Path) -> Result<bool, String> {
        let (place, mark) =
            (self.claim(&skill.name, folder.join(&skill.name))?, digest_of(&to_json(&skill)));
        if fs::read_to_string(place.join(MARK)).is_ok_and(|it| it == mark)
            && skills::file_in(&place).is_some()
        {
            return Ok(false);
        }
        let mut entries = match skill.kind.as_str() {
            "skill-md" => self.loose_files(&skill).await?,
            "archive" => {
                let archive =
                    self.reader.file(&skill.url, &skill.digest, limits::SKILL_BYTES).await?;
                blocking(move || install::unpack(&archive).map_err(std::io::Error::other)).await?
            }
            _ => return Err("its type is neither skill-md nor archive".into()),
        };
        utf8(
            &entries
                .iter()
                .find(|it| it.path == Skill::FILE)
                .ok_or("it has no SKILL.md at its top")?
                .bytes,
        )?;
        entries.retain(|entry| entry.path != MARK);
        entries.push(Entry::new(MARK, mark.into_bytes(), None)?);
        let check = move |draft: &Path| match skills::read(draft, &mut |_| {})?.name {
            name if name == skill.name => Ok(()),
            name => Err(format!("its front matter has the name `{name}`")),
        };
        blocking(move || install::put_folder(&place, &entries, check)).await.map(|()| true)
    }

    async fn loose_files(&self, skill: &Artifact) -> Result<Vec<Entry>, String> {
        let (resources, mut room) =
            (skill.resources.as_deref().unwrap_or_default(), limits::SKILL_BYTES);
        if resources.len() > limits::SKILL_FILES {
            return Err(format!("it has more than {} files", limits::SKILL_FILES));
        }
        let own = self.reader.file(&skill.url, &skill.digest, limits::MARKDOWN_FILE).await?;
        let mut entries = vec![Entry::new(Skill::FILE, own, None)?];
        for Resource { path, url, digest, unix_mode } in resources {
            let bytes = self
                .reader
                .file(url, digest, room)
                .await
                .map_err(|problem| format!("{path}: {problem}"))?;
            room -= bytes.len();
            entries.push(Entry::new(path, bytes, *unix_mode)?);
        }
        Ok(entries)
    }

    async fn agents(&mut self, folder: &Path) -> Result<(), String> {
        let pages = self
            .reader
            .any_document(AGENT_INDEX)
            .await?
            .map_or(Vec::new(), |it: AgentIndex| it.pages);
        within_limit(pages.len(), "pages")?;
        let mut items = Vec::new();
        for page in pages {
            items.extend(self.reader.document::<Page>(&page.href).await?.items);
            within_limit(items.len(), "agents")?;
        }
        for item in items {
            let outcome = self.agent(&item, folder).await;
            self.record("agent", &item.name, outcome);
        }
        Ok(())
    }

    async fn agent(
        &mut self,
        Link { name, href, .. }: &Link,
        folder: &Path,
    ) -> Result<bool, String> {
        let place = self.claim(name, folder.join(format!("{name}.md")))?;
        let Versions { latest_version, versions } = self.reader.document(href).await?;
        let latest = versions
            .iter()
            .find(|it| it.version == latest_version)
            .ok_or("its latest version is not listed")?;
        let agent: Artifact = self.reader.document(&latest.href).await?;
        if agent.kind != "agent-md" {
            return Err("its type is not agent-md".into());
        } else if fs::read(&place)
            .is_ok_and(|own| digest_of(&own).eq_ignore_ascii_case(&agent.digest))
        {
            return Ok(false);
        }
        let bytes = self.reader.file(&agent.url, &agent.digest, limits::MARKDOWN_FILE).await?;
        check_agent(name, &bytes)?;
        blocking(move || install::put_file(&place, &bytes)).await.map(|()| true)
    }
}

fn within_limit(count: usize, what: &str) -> Result<(), String> {
    if count > limits::FEED_ITEMS {
        Err(format!("it has more than {} {what}", limits::FEED_ITEMS))
    } else {
        Ok(())
    }
}
