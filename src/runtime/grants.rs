//! Grants that are given without a request, and revoking any.

use std::path::PathBuf;
use std::sync::Arc;

use chrono::Utc;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::ingress::{Door, receipt};
use super::{Hub, Refusal};
use crate::domain::{
    Audience, Claim, Extent, Firing, Grant, GrantId, IdMint, JobId, MCP_PREFIX, Person, Shape,
    Span, Subject, text,
};
use crate::machine;
use crate::policy::{self, Call, Caller, Policy, Site};
use crate::store::{Result, StoreError};

/// A grant that an admin gives without being asked.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend(
    "anyOf" = [
        {"required": ["audience"], "properties": {"audience": {"type": "string"}}},
        {"required": ["job"], "properties": {"job": {"type": "string"}}},
    ],
    "examples" = [{"audience": "team", "command": "git status", "expires": "30d"}],
))]
pub struct NewGrant {
    /// That of the job, if left out.
    pub audience: Option<Audience>,
    /// Only for this job's runs.
    pub job: Option<JobId>,
    /// `shell` if left out.
    pub tool: Option<String>,
    pub command: Option<String>,
    pub host: Option<String>,
    /// Anywhere if left out.
    pub directory: Option<PathBuf>,
    pub expires: Option<Span>,
}

impl Hub {
    /// If one that includes it stands already, that is the result.
    pub async fn give_grant(
        self: Arc<Self>,
        new: NewGrant,
        by: Person,
        claim: Option<Claim>,
    ) -> Result<GrantId, Refusal> {
        let attempt = async move |hub: &Arc<Self>| {
            let audience = hub.audience_of(&new).await?;
            let policy = hub.policy(audience).await?;
            let settings = hub.edges.settings();
            let grant =
                hub.edges.with_site(&settings, |site| new.read(audience, &by, &policy, &site));
            let grant = grant.map_err(Refusal::NotGrantable)?;
            Ok(hub.stand(vec![grant], claim).await?.pop().unwrap_or(Uuid::nil()))
        };
        self.once(Door::Control, claim, attempt).await.map(GrantId)
    }

    async fn audience_of(&self, new: &NewGrant) -> Result<Audience, Refusal> {
        let of_job = match &new.job {
            None => {
                return new
                    .audience
                    .ok_or(Refusal::NotGrantable("give an audience or a job".into()));
            }
            Some(JobId::Reminder(id)) => self.store.reminder(*id).await?.map(|it| it.audience),
            Some(JobId::Hook(name)) => {
                self.edges.settings().config.jobs.route(name).map(|it| it.audience)
            }
        };
        match of_job.ok_or(Refusal::NotFound("job"))? {
            own if new.audience.is_none_or(|it| it == own) => Ok(own),
            own => Err(Refusal::NotGrantable(format!("that job's audience is {own}"))),
        }
    }

    /// Gives a job what would have let one of its refused calls run, counted from 1.
    pub async fn grant_refused(
        self: Arc<Self>,
        firing: Firing,
        number: usize,
        by: Person,
    ) -> Result<Vec<GrantId>, Refusal> {
        let refused = number.checked_sub(1).and_then(|index| firing.refused.get(index));
        let refused = refused.ok_or(Refusal::NotFound("refused call"))?;
        let grants = refused.grants(&firing, &by.id, &IdMint::new(Uuid::now_v7()), Utc::now());
        if grants.is_empty() {
            let why = format!("no grant covers a call that {} refuses", refused.rules.join(", "));
            return Err(Refusal::NotGrantable(why));
        }
        if let JobId::Reminder(id) = firing.job {
            self.visible_reminder(id, &by).await?;
        }
        // A task of its own, since a client that hangs up drops the caller.
        let task = actix::spawn(async move { self.stand(grants, None).await });
        let given = task.await.map_err(|error| StoreError::Unavailable(error.to_string()))??;
        Ok(given.into_iter().map(GrantId).collect())
    }

    /// The id of each, or of one that includes it and stands already.
    async fn stand(
        self: &Arc<Self>,
        grants: Vec<Grant>,
        claim: Option<Claim>,
    ) -> Result<Vec<Uuid>> {
        let _ordering = self.ordering.lock().await;
        let (standing, mut ids, mut changes) =
            (self.fresh_standing().await?, Vec::new(), Vec::new());
        for grant in grants {
            let twin = standing.including(&grant).map(|twin| twin.id);
            ids.push(twin.unwrap_or(grant.id).0);
            changes
                .extend(twin.is_none().then(|| machine::give_grant(grant)).into_iter().flatten());
        }
        changes.extend(ids.last().into_iter().flat_map(|id| receipt(claim, *id)));
        self.commit(changes).await.map(|()| ids)
    }

    /// For an admin, or whoever gave it.
    pub async fn revoke_grant(
        self: Arc<Self>,
        id: GrantId,
        by: Person,
        claim: Option<Claim>,
    ) -> Result<(), Refusal> {
        let attempt = async move |hub: &Arc<Self>| {
            let standing = hub.fresh_standing().await?;
            let grant = standing.grant(id).filter(|it| by.may_see(&it.given_by)).cloned();
            let grant = grant.ok_or(Refusal::NotFound("grant"))?;
            let revoked = machine::revoke_grant(&grant, &by.id, Utc::now());
            hub.commit(revoked.into_iter().chain(receipt(claim, id.0)).collect()).await?;
            Ok(id.0)
        };
        self.once(Door::Control, claim, attempt).await.map(drop)
    }
}

impl NewGrant {
    fn read(
        &self,
        audience: Audience,
        by: &Person,
        policy: &Policy,
        site: &Site,
    ) -> Result<Grant, String> {
        let tool = self.tool.as_deref().unwrap_or("shell").trim().to_ascii_lowercase();
        let known = site.tools.iter().map(|it| it.spec.name.as_str());
        let tool =
            known.clone().find(|it| it.eq_ignore_ascii_case(&tool)).map_or(tool, str::to_owned);
        let meant = text::closest(&tool, known).filter(|_| site.tool(&tool).is_none());
        let is_slip = meant.is_some() && !policy.file.tools.contains_key(&tool);
        if tool.contains('*') || policy.baseline(&tool).is_none() || is_slip {
            let hint = meant.map(|it| format!(". Did you mean `{it}`?")).unwrap_or_default();
            return Err(format!("the {audience} policy has no tool `{tool}`{hint}"));
        }
        if tool.starts_with(MCP_PREFIX) && site.tool(&tool).is_none() {
            return Err(format!(
                "no server lists `{tool}` now, and a grant is for one version of a tool"
            ));
        }
        let subject = site.tool(&tool).map_or(Subject::Opaque, |tool| tool.subject);
        let arguments = match (subject, &self.command, &self.host, &self.directory) {
            (Subject::Command, Some(command), None, _) => json!({"command": command}),
            (Subject::Command, ..) => {
                return Err(format!("a grant for {tool} needs a command, and no host"));
            }
            (_, Some(_), ..) => return Err(format!("{tool} runs no command")),
            (Subject::Path(_), _, Some(_), _) => return Err(format!("{tool} reaches no host")),
            (Subject::Opaque, _, _, Some(_)) => {
                return Err(format!("{tool} works in no directory"));
            }
            (_, _, Some(host), _) => json!({"url": format!("https://{host}")}),
            _ => json!({}),
        };
        let caller = Caller::direct(audience, by.clone());
        let start = policy.confinement(&caller, site.layout).directory;
        let directory = self.directory.as_ref().map(|it| site.files.real(&start.join(it)));
        let call = Call { tool: &tool, arguments: &arguments, caller: &caller };
        let shapes = policy::grantable_shapes(&call, directory.as_ref().unwrap_or(&start), site)?;
        let [shape] = <[Shape; 1]>::try_from(shapes)
            .map_err(|_| "give one command at a time, with no redirection".to_owned())?;
        if let (Shape::Leading(words), Some(command)) = (&shape, &self.command)
            && !command.split_whitespace().eq(words)
        {
            let words = words.join(" ");
            return Err(format!(
                "it would cover `{words}` with any arguments. If you mean that, give just \"{words}\""
            ));
        }
        let now = Utc::now();
        Ok(Grant {
            id: Uuid::now_v7().into(),
            audience,
            job: self.job.clone(),
            tool,
            shape,
            extent: directory.map_or(Extent::Anywhere, Extent::Directory),
            given_by: by.id.clone(),
            given_at: now,
            approval: None,
            expires_at: self.expires.and_then(|span| span.after(now)),
            uses: 0,
            last_used_at: None,
        })
    }
}
