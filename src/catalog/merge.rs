//! Settles which definition of each name is in force, and reports the others.

use std::collections::BTreeSet;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::sync::Arc;

use super::Findings;
use crate::domain::{Agent, Catalog, Level, Skipped, text};

/// A catalog, which is made again only when one of its parts is replaced.
#[derive(Default)]
pub struct Merged {
    parts: Vec<Arc<Findings>>,
    pub catalog: Arc<Catalog>,
    pub logged: BTreeSet<String>,
}

impl Merged {
    /// Logs what is wrong, but not what it or another has logged already.
    pub fn update(&mut self, parts: Vec<Arc<Findings>>, logged_elsewhere: &BTreeSet<String>) {
        if parts.iter().map(Arc::as_ptr).eq(self.parts.iter().map(Arc::as_ptr)) {
            return;
        }
        let catalog = merge(&parts);
        let skipped = catalog
            .skipped
            .iter()
            .chain(&catalog.skipped_skills)
            .map(|it| format!("skipped {}: {}", it.file, it.reason));
        let warnings = catalog.agents.values().flat_map(|agent| {
            agent.warnings.iter().map(|warning| format!("{}: {warning}", agent.source()))
        });
        let lines: BTreeSet<_> = skipped.chain(warnings).collect();
        for line in lines.difference(&self.logged).filter(|it| !logged_elsewhere.contains(*it)) {
            tracing::warn!("{}", text::one_line(line));
        }
        *self = Self { parts, catalog: Arc::new(catalog), logged: lines };
    }
}

fn merge(parts: &[Arc<Findings>]) -> Catalog {
    let conventions = parts.iter().flat_map(|part| &part.conventions).map(String::as_str);
    let mut catalog = Catalog {
        conventions: conventions.collect::<Vec<_>>().join("\n\n"),
        persona: parts.iter().find_map(|part| part.persona.clone()).unwrap_or_default(),
        skipped: parts.iter().flat_map(|part| &part.skipped).cloned().collect(),
        reserved: parts.iter().flat_map(|part| part.reserved.clone()).collect(),
        ..Catalog::default()
    };
    let mut agents: Vec<_> = parts.iter().flat_map(|part| &part.agents).collect();
    // Feeds keep the order of the config.
    agents.sort_by_key(|agent| {
        (agent.level, agent.file.as_deref().filter(|_| agent.level != Level::Feed).map(Path::new))
    });
    for agent in agents {
        match catalog.agents.entry(Agent::key(&agent.name)) {
            Entry::Vacant(place) => match catalog.reserved.get(place.key()) {
                Some(managed) if agent.level != Level::Managed => {
                    catalog.skipped.push(Skipped::reserved(agent, managed));
                }
                _ => drop(place.insert(agent.clone())),
            },
            // To replace a built-in is no mistake, and nor is a folder that is named twice.
            Entry::Occupied(_) if agent.level == Level::BuiltIn => {}
            Entry::Occupied(winner) if agent.file.is_some() && winner.get().file == agent.file => {}
            Entry::Occupied(winner) => catalog.skipped.push(Skipped::shadowed(agent, winner.get())),
        }
    }
    catalog.skipped.sort_by(|one, other| one.file.cmp(&other.file));
    catalog.skipped.dedup();
    merge_skills(parts, &mut catalog);
    catalog
}

fn merge_skills(parts: &[Arc<Findings>], catalog: &mut Catalog) {
    catalog.skipped_skills = parts.iter().flat_map(|part| &part.skipped_skills).cloned().collect();
    let mut skills: Vec<_> = parts.iter().flat_map(|part| &part.skills).collect();
    skills.sort_by_key(|skill| skill.level);
    for skill in skills {
        let winner = catalog.skills.entry(skill.name.clone()).or_insert_with(|| skill.clone());
        if !Arc::ptr_eq(winner, skill) && skill.level != Level::BuiltIn {
            let reason = format!("`{}` is shadowed by {}", skill.name, winner.source());
            catalog.skipped_skills.push(Skipped {
                file: skill.source(),
                name: skill.name.clone(),
                reason,
            });
        }
    }
}
