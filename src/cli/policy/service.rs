//! What only the service or its store can tell: the grants, and which policy is in force.

use chrono::Utc;

use super::desk::{Desk, Loaded};
use super::short;
use crate::cli::audit::Trail;
use crate::cli::{Client, Fault, Output, output};
use crate::domain::{Audience, Grant, Order};
use crate::http::view::{GrantView, PolicyStatus, StatusView};
use crate::store::Location;

pub const OPEN_STORE_HELP: &str =
    "Read grants from a stopped service's store, which one process can open at a time";

#[derive(Default)]
pub struct Live {
    /// `None` when they could not be read.
    pub grants: Option<Vec<Grant>>,
    pub notes: Vec<String>,
    policies: Vec<PolicyStatus>,
}

impl Live {
    /// A service that does not answer is only noted, since the files still have their say.
    pub async fn of(desk: &Desk, open_store: bool) -> Result<Self, Fault> {
        let noting = |note: String| Self { notes: vec![note], ..Self::default() };
        if desk.home.service_address().is_some() {
            let asked = Self::ask_service(desk).await;
            return Ok(
                asked.unwrap_or_else(|fault| noting(format!("Grants are left out: {fault}")))
            );
        }
        // A database is not asked unbidden.
        if let Ok(folder @ Location::Folder(_)) = Location::of(&desk.home)
            && !folder.has_store().await?
        {
            return Ok(Self::default());
        }
        if !open_store {
            let note = "Grants are left out, since no service runs. --open-store reads them.";
            return Ok(noting(note.to_owned()));
        }
        Trail::with(&desk.home, async |trail| {
            let Trail::Stopped { store, .. } = trail else {
                return Self::ask_service(desk).await;
            };
            let live = |order| match order {
                Order::Grant(grant) if grant.is_live(Utc::now()) => Some(*grant),
                _ => None,
            };
            let grants = store.orders().await?.into_iter().filter_map(live).collect();
            Ok(Self { grants: Some(grants), ..Self::default() })
        })
        .await
    }

    async fn ask_service(desk: &Desk) -> Result<Self, Fault> {
        let client = Client::new(&desk.home)?;
        let StatusView { person, paused, policies, .. } = client.get("/v1/status").await?;
        let views = client.list::<GrantView>("/v1/grants?all=false").await?.items;
        let partial = policies.is_empty().then(|| format!("Only grants that {person} gave count."));
        let notes = partial.into_iter().chain(paused.as_ref().map(output::paused));
        let grants = views.into_iter().map(|view| view.grant).collect();
        Ok(Self { grants: Some(grants), notes: notes.collect(), policies })
    }

    /// A warning if the service does not go by this file.
    fn mismatch(&self, loaded: &Loaded) -> Option<String> {
        let PolicyStatus { audience, policy, .. } =
            self.policies.iter().find(|status| status.audience == loaded.audience)?;
        (*policy != loaded.policy.digest).then(|| {
            let hash = short(*policy);
            format!(
                "The {audience} policy in force is {hash}, not this one. \
                 `layby policy show --hash {hash}` shows it."
            )
        })
    }

    /// What is in force while the file is broken.
    fn explain(&self, audience: Audience) -> Option<String> {
        let status = self.policies.iter().find(|status| status.audience == audience)?;
        let hash = short(status.policy);
        Some(format!(
            "The service goes on with {hash}; `layby policy show --hash {hash}` shows it."
        ))
    }

    /// The home's own policy.
    pub fn load(
        &mut self,
        desk: &Desk,
        audience: Audience,
        output: Output,
    ) -> Result<Loaded, Fault> {
        let loaded = desk.policy(audience).inspect_err(|_| {
            self.explain(audience).iter().for_each(|words| output.aside(words));
        })?;
        self.notes.extend(self.mismatch(&loaded));
        Ok(loaded)
    }
}
