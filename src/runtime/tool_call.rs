//! Running a call that has passed the gate.

use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::watch;

use super::Edges;
use crate::config::real_path;
use crate::domain::{Confinement, Run, ToolCall, ToolResult};
use crate::policy::Caller;
use crate::tools::Scope;

pub async fn run(
    edges: &Arc<Edges>,
    run: Run,
    call: ToolCall,
    confinement: Confinement,
    stop: watch::Receiver<bool>,
) -> ToolResult {
    // A person's own folder, or a session's, is made when it is first needed.
    let own = confinement.writable.iter().chain([&confinement.directory]);
    let missing = own.filter(|root| root.starts_with(&edges.layout.home) && !root.exists());
    for root in missing.filter(|root| real_path(root) == **root) {
        let _ = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(root);
    }
    let scope = Scope {
        call: call.id,
        is_guarded: guard(edges.clone(), &run, confinement.clone()),
        confinement,
        layout: edges.layout.clone(),
        secrets: edges.secrets.clone(),
        linked_agents: edges.library.link_targets(),
        shell_timeout: edges.config.shell_timeout,
        sandbox: edges.sandbox.clone(),
        stop,
    };
    let mut result = edges.toolbox.run(&call, scope).await;
    result.text = edges.config.secrets.redact(result.text);
    result
}

fn guard(
    edges: Arc<Edges>,
    run: &Run,
    confinement: Confinement,
) -> Box<dyn Fn(&Path) -> bool + Send + Sync> {
    let roster = &edges.config.people.roster;
    let caller = Caller::new(&run.authority, run.id, run.agent(), run.depth(), roster);
    let policy = edges.policies.in_force(caller.audience);
    Box::new(move |real| edges.with_site(|site| policy.guards(&caller, &confinement, &site, real)))
}
