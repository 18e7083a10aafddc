//! Running a call that has passed the gate, and the git that a worktree needs.

use std::collections::BTreeSet;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::watch;
use uuid::Uuid;

use super::{Edges, Settings};
use crate::catalog::Hold;
use crate::config::real_path;
use crate::domain::{
    Audience, CallId, Confinement, Permission, Run, Subject, ToolCall, ToolInfo, ToolResult,
    attachment, mcp_server_of, project_agent_folders,
};
use crate::machine::{Chore, Tended};
use crate::policy::{Call, Caller, Policy};
use crate::tools::web::{Hosts, WebFetch};
use crate::tools::{Reach, sandbox, worktree};

pub async fn run(
    edges: &Arc<Edges>,
    run: Run,
    call: ToolCall,
    confinement: Confinement,
    stop: watch::Receiver<bool>,
) -> ToolResult {
    let settings = edges.settings();
    // A person's own folder, or a session's, is made when it is first needed.
    let own = confinement.writable.iter().chain([&confinement.directory]);
    let missing = own.filter(|root| root.starts_with(&settings.layout.home) && !root.exists());
    for root in missing.filter(|root| real_path(root) == **root) {
        let _ = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(root);
    }
    let is_command = |it: &ToolInfo| it.spec.name == call.tool && it.subject == Subject::Command;
    let server =
        settings.servers.iter().find(|it| mcp_server_of(&call.tool) == Some(&it.config.name));
    let (agent_folders, _holds) = match server {
        Some(server) if server.is_local() => {
            agent_folders_in_reach(edges, &settings, &run, &["/".into()], false)
        }
        _ if edges.toolbox.infos().iter().any(is_command) => agent_folders_in_reach(
            edges,
            &settings,
            &run,
            &confinement.writable,
            sandbox::status().mounts,
        ),
        _ => Default::default(),
    };
    let reach =
        Reach { agent_folders, ..scope(edges, &settings, &run, call.id, confinement, stop) };
    let mut result = match server {
        Some(server) => server.call(&call, reach).await,
        None => edges.toolbox.run(&call, reach).await,
    };
    // The present ones include those that the call began with.
    result.text = edges.settings().config.secrets.redact(result.text);
    result
}

pub async fn tend(edges: &Arc<Edges>, run: Run, chore: Chore) -> Tended {
    let Chore { worktree, task, confinement } = chore;
    let (_never, stop) = watch::channel(false);
    let reach = scope(edges, &edges.settings(), &run, Uuid::now_v7().into(), confinement, stop);
    worktree::tend(&worktree, &task, reach).await
}

fn scope(
    edges: &Arc<Edges>,
    settings: &Arc<Settings>,
    run: &Run,
    call: CallId,
    confinement: Confinement,
    stop: watch::Receiver<bool>,
) -> Reach {
    Reach {
        call,
        requester: run.authority.requester.clone(),
        is_guarded: guard(edges.clone(), settings.clone(), run, confinement.clone()),
        confinement,
        layout: settings.layout.clone(),
        secrets: Arc::new(settings.config.secrets.clone()),
        linked_agents: edges.library.kept_elsewhere(&settings.config.agent_sources),
        agent_folders: Vec::new(),
        attachment: attachment(&settings.layout.sessions, run.session(), call),
        hosts: Box::new(WebRules {
            edges: edges.clone(),
            caller: Caller::of(run, &settings.config.people.roster()),
        }),
        search: settings.config.search.clone(),
        shell_timeout: settings.config.shell_timeout,
        sandbox: settings.sandbox.clone(),
        stop,
    }
}

/// Those of any audience's project. What cannot be made read-only to a command is not read until
/// its supervisor has looked it over.
fn agent_folders_in_reach<'a>(
    edges: &'a Edges,
    settings: &Settings,
    run: &Run,
    writable: &[PathBuf],
    can_mount: bool,
) -> (Vec<PathBuf>, Vec<Hold<'a>>) {
    let roster = &settings.config.people.roster();
    let caller = Caller::new(&run.authority, run.id, run.agent(), run.depth(), roster);
    let projects: BTreeSet<_> =
        Audience::ALL.iter().map(|it| edges.project(&caller, *it)).collect();
    let (mut folders, mut holds) = (Vec::new(), Vec::new());
    for project in projects {
        for folder in project_agent_folders(&project) {
            let overlaps = |root: &PathBuf| folder.starts_with(root) || root.starts_with(&folder);
            if writable.iter().any(overlaps) {
                let is_locked = can_mount && real_path(&folder) == folder && folder.is_dir();
                holds.extend((!is_locked).then(|| edges.library.hold(&project, folder.clone())));
                folders.push(folder);
            }
        }
    }
    (folders, holds)
}

fn guard(
    edges: Arc<Edges>,
    settings: Arc<Settings>,
    run: &Run,
    confinement: Confinement,
) -> Box<dyn Fn(&Path) -> bool + Send + Sync> {
    let caller = Caller::of(run, &settings.config.people.roster());
    let policy = edges.policy(caller.audience);
    Box::new(move |real| {
        edges.with_site(&settings, |site| policy.guards(&caller, &confinement, &site, real))
    })
}

struct WebRules {
    edges: Arc<Edges>,
    caller: Caller,
}

impl WebRules {
    fn judge<T>(&self, url: &str, judge: impl FnOnce(&Policy, &Call) -> T) -> T {
        let (caller, arguments) = (&self.caller, &serde_json::json!({"url": url}));
        judge(
            &self.edges.policy(caller.audience),
            &Call { tool: WebFetch::NAME, arguments, caller },
        )
    }
}

impl Hosts for WebRules {
    fn asking_rules(&self, url: &str) -> Option<Vec<String>> {
        let decision = self.judge(url, |policy, call| {
            self.edges.with_site(&self.edges.settings(), |site| policy.decide(call, &site, None))
        });
        match decision.effect {
            Permission::Allow => Some(Vec::new()),
            Permission::Ask => Some(decision.rules),
            Permission::Deny => None,
        }
    }

    fn word_on(&self, host: &str, url: &str) -> Option<Permission> {
        self.judge(url, |policy, call| policy.word_on_host(call, host))
    }
}
