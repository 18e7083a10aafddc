//! The definitions in force, for what asks outside a step of a machine.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{Edges, Hub};
use crate::domain::{Audience, Catalog, Person, text};
use crate::policy::Caller;

const LOOK_AT_AGENTS: Duration = Duration::from_secs(2);

impl Edges {
    pub fn catalog(&self, audience: Audience, person: &Person) -> Arc<Catalog> {
        let project = self.project(&Caller::direct(audience, person.clone()), audience);
        self.library.catalog(&self.settings().config.agent_sources, &project)
    }

    /// Where the caller would work in that audience.
    pub(super) fn project(&self, caller: &Caller, audience: Audience) -> PathBuf {
        self.policy(audience).confinement(caller, &self.settings().layout).directory
    }

    /// Logs what is newly wrong with the files, and the stray tables that are not among `known`.
    pub(super) fn review_agents(&self, known: &[String]) -> Vec<String> {
        let settings = self.settings();
        let (config, layout) = (&settings.config, &settings.layout);
        let of_audience =
            |it: &Audience| self.policy(*it).projects(*it, &config.people.roster(), layout);
        let projects: Vec<_> = Audience::ALL.iter().flat_map(of_audience).collect();
        let stray = self.library.stray_tables(&config.agent_sources, &projects);
        for problem in stray.iter().filter(|it| !known.contains(it)) {
            tracing::warn!("{}", text::one_line(problem));
        }
        stray
    }
}

impl Hub {
    /// So that a mistake is in the log before anyone meets it, and a turn seldom has to parse.
    pub(super) async fn watch_agents(self: Arc<Self>, mut known: Vec<String>) {
        while tokio::time::timeout(LOOK_AT_AGENTS, self.until_draining()).await.is_err() {
            let edges = self.edges.clone();
            let review = tokio::task::spawn_blocking(move || edges.review_agents(&known));
            known = review.await.unwrap_or_default();
        }
    }
}
