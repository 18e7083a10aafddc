//! Writing a feed as static files.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::install::{self, Entry};
use super::{AGENT_INDEX, SKILL_INDEX, check_agent, digest_of};
use crate::catalog::{definition, skills};
use crate::config::read_text;
use crate::domain::{Skill, Time, check_plain_name, limits, text, to_json};

const SCHEMA: &str = "https://schemas.agentskills.io/discovery/0.2.0/schema.json";
const PAGE: &str = "subagents/v1/pages/all.json";

#[derive(Serialize)]
pub struct Built {
    pub agents: Vec<String>,
    pub skills: Vec<String>,
}

struct Site<'a> {
    base_url: &'a str,
    now: Time,
    /// Each after all that it links to.
    files: Vec<(String, Vec<u8>)>,
    agents: BTreeMap<String, Value>,
    skills: BTreeMap<String, Value>,
    problems: Vec<String>,
}

/// Writes nothing unless every file can be published, since clients would remove one that is left out.
/// With an empty `base_url`, URLs are paths from the feed's root.
pub fn build(source: &Path, out: &Path, base_url: &str, now: Time) -> Result<Built, String> {
    let (files, agents, skills, problems) = Default::default();
    let mut site =
        Site { base_url: base_url.trim_end_matches('/'), now, files, agents, skills, problems };
    fs::read_dir(source).map_err(|error| format!("{}: {error}", source.display()))?;
    if skills::file_in(source).is_some() {
        return Err(format!("{} is one skill; give the folder that holds it", source.display()));
    }
    let is_home = source.join("agents").is_dir() || source.join("skills").is_dir();
    let tops = if is_home {
        vec![source.join("agents"), source.join("skills")]
    } else {
        vec![source.to_owned()]
    };
    tops.iter().for_each(|top| site.gather(top, 0, &out.canonicalize().unwrap_or_default()));
    if site.agents.is_empty() && site.skills.is_empty() && site.problems.is_empty() {
        return Err(format!("{} has no agent file and no <name>/SKILL.md", source.display()));
    } else if !site.problems.is_empty() {
        return Err(format!("nothing was written:\n{}", site.problems.join("\n")));
    }
    let Site { mut files, agents, skills, .. } = site;
    files.extend([
        (PAGE, json!({"kind": "subagent-page", "range": "all", "items": Vec::from_iter(agents.values())})),
        (AGENT_INDEX, json!({"kind": "subagent-index", "pages": [{"range": "all", "href": format!("/{PAGE}")}]})),
        (SKILL_INDEX, json!({"$schema": SCHEMA, "skills": Vec::from_iter(skills.values())})),
    ].map(|(path, document)| (path.to_owned(), to_json(&document))));
    for (path, bytes) in files.into_iter().map(|(path, bytes)| (out.join(path), bytes)) {
        install::put_file(&path, &bytes).map_err(|error| format!("{}: {error}", path.display()))?;
    }
    Ok(Built { agents: agents.into_keys().collect(), skills: skills.into_keys().collect() })
}

/// It follows from the content, so that no published file ever changes.
fn version(bytes: &[u8]) -> String {
    format!("0.0.0-h{}", text::tail(&digest_of(bytes), 12))
}

fn add(listed: &mut BTreeMap<String, Value>, name: &str, entry: Value) -> Result<(), String> {
    listed
        .insert(name.to_owned(), entry)
        .map_or(Ok(()), |_| Err(format!("another has the name `{name}` too")))
}

impl Site<'_> {
    fn gather(&mut self, folder: &Path, depth: usize, out: &Path) {
        for path in skills::visible_entries(folder) {
            let is_markdown = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md"));
            let added = match path.is_dir() {
                true if path.canonicalize().is_ok_and(|it| it == out) => Ok(()),
                true if skills::file_in(&path).is_some() => self.skill(&path),
                true if depth >= limits::AGENT_FOLDER_DEPTH => Err("it lies too deep".to_owned()),
                true => {
                    self.gather(&path, depth + 1, out);
                    Ok(())
                }
                false
                    if is_markdown
                        && !path
                            .file_stem()
                            .is_some_and(|it| it.eq_ignore_ascii_case("readme")) =>
                {
                    self.agent(&path)
                }
                false => Ok(()),
            };
            self.problems
                .extend(added.err().map(|problem| format!("{}: {problem}", path.display())));
        }
    }

    /// Returns its URL.
    fn publish(&mut self, path: String, bytes: Vec<u8>) -> String {
        let url = format!("{}/{path}", self.base_url);
        self.files.push((path, bytes));
        url
    }

    fn agent(&mut self, file: &Path) -> Result<(), String> {
        let text = read_text(file, limits::MARKDOWN_FILE).map_err(|it| it.into_problem())?;
        let name = definition::from_file("", &text).map_err(|it| it.reason)?.name;
        check_plain_name(&name).map_err(|problem| format!("its name {problem}"))?;
        let (description, bytes) =
            (check_agent(&name, text.as_bytes())?.description, text.into_bytes());
        let (version, digest, folder) =
            (version(&bytes), digest_of(&bytes), format!("subagents/v1/{name}"));
        let url = self.publish(format!("{folder}/versions/{version}.md"), bytes);
        let (of_version, of_agent) =
            (format!("{folder}/versions/{version}.json"), format!("{folder}/index.json"));
        let versions = json!([{"version": version, "publishedAt": self.now, "digest": digest, "href": format!("/{of_version}")}]);
        let range = json!({"min": version, "max": version, "count": 1});
        let listed = json!({"name": name, "latestVersion": version, "versionRange": range, "href": format!("/{of_agent}")});
        self.files.extend([
            (of_version, json!({"kind": "subagent-version", "name": name, "version": version, "type": "agent-md", "description": description, "url": url, "digest": digest})),
            (of_agent, json!({"kind": "subagent", "name": name, "latestVersion": version, "versions": versions})),
        ].map(|(path, document)| (path, to_json(&document))));
        add(&mut self.agents, &name, listed)
    }

    fn skill(&mut self, folder: &Path) -> Result<(), String> {
        let Skill { name, description, resources, .. } = skills::read(folder, &mut |_| {})?;
        let file = skills::file_in(folder).unwrap_or_default();
        let own =
            read_text(&file, limits::MARKDOWN_FILE).map_err(|it| it.into_problem())?.into_bytes();
        // A client reads it in a folder of another name.
        skills::parse("", &String::from_utf8_lossy(&own))
            .map_err(|_| "its front matter has no `name`")?;
        let (kind, ending, bytes) = match resources.is_empty() {
            true => ("skill-md", Skill::FILE, own),
            false => (
                "archive",
                "skill.zip",
                pack(own, resources.iter().map(|it| (it, folder.join(it))))?,
            ),
        };
        let (version, digest) = (version(&bytes), digest_of(&bytes));
        let url = self.publish(format!("skills/{name}/{version}/{ending}"), bytes);
        add(
            &mut self.skills,
            &name,
            json!({"name": name, "type": kind, "description": description, "url": url, "digest": digest, "version": version}),
        )
    }
}

fn pack<'a>(
    own: Vec<u8>,
    resources: impl Iterator<Item = (&'a String, PathBuf)>,
) -> Result<Vec<u8>, String> {
    let (mut room, mut entries) =
        (limits::SKILL_BYTES.saturating_sub(own.len()), vec![Entry::new(Skill::FILE, own, None)?]);
    for (name, path) in resources {
        let fault = |problem: &dyn std::fmt::Display| format!("{name}: {problem}");
        // A link could publish any file of the machine.
        let about = path
            .symlink_metadata()
            .ok()
            .filter(|it| it.is_file())
            .ok_or_else(|| fault(&"it is no regular file"))?;
        room = room
            .checked_sub(about.len() as usize)
            .ok_or_else(|| format!("it has more than {} bytes", limits::SKILL_BYTES))?;
        entries.push(Entry::new(
            name,
            fs::read(&path).map_err(|it| fault(&it))?,
            Some(about.permissions().mode()),
        )?);
    }
    let zipped = || {
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        for Entry { path, bytes, is_program } in &entries {
            archive.start_file(
                path,
                SimpleFileOptions::default().unix_permissions(if *is_program {
                    0o755
                } else {
                    0o644
                }),
            )?;
            archive.write_all(bytes)?;
        }
        archive.finish().map(Cursor::into_inner)
    };
    zipped().map_err(|error| error.to_string())
}
