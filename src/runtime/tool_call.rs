//! Running a call that has passed the gate, and the git that a worktree needs.

use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::watch;
use uuid::Uuid;

use super::{Edges, Settings};
use crate::config::real_path;
use crate::domain::{CallId, Confinement, Run, ToolCall, ToolResult};
use crate::machine::{Chore, Tended};
use crate::policy::Caller;
use crate::tools::{Scope, worktree};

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
    let scope = scope(edges, &settings, &run, call.id, confinement, stop);
    let mut result = edges.toolbox.run(&call, scope).await;
    // The present ones include those that the call began with.
    result.text = edges.settings().config.secrets.redact(result.text);
    result
}

pub async fn tend(edges: &Arc<Edges>, run: Run, chore: Chore) -> Tended {
    let Chore { worktree, task, confinement } = chore;
    let (_never, stop) = watch::channel(false);
    let scope = scope(edges, &edges.settings(), &run, Uuid::now_v7().into(), confinement, stop);
    worktree::tend(&worktree, &task, scope).await
}

fn scope(
    edges: &Arc<Edges>,
    settings: &Arc<Settings>,
    run: &Run,
    call: CallId,
    confinement: Confinement,
    stop: watch::Receiver<bool>,
) -> Scope {
    Scope {
        call,
        requester: run.authority.requester.clone(),
        is_guarded: guard(edges.clone(), settings.clone(), run, confinement.clone()),
        confinement,
        layout: settings.layout.clone(),
        secrets: Arc::new(settings.config.secrets.clone()),
        linked_agents: edges.library.link_targets(),
        shell_timeout: settings.config.shell_timeout,
        sandbox: settings.sandbox.clone(),
        stop,
    }
}

fn guard(
    edges: Arc<Edges>,
    settings: Arc<Settings>,
    run: &Run,
    confinement: Confinement,
) -> Box<dyn Fn(&Path) -> bool + Send + Sync> {
    let caller = Caller::of(run, &settings.config.people.roster);
    let policy = edges.policy(caller.audience);
    Box::new(move |real| {
        edges.with_site(&settings, |site| policy.guards(&caller, &confinement, &site, real))
    })
}
