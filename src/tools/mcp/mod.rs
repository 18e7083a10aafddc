//! MCP servers. The last list of each one's tools is kept on disk, so that after a restart the gate
//! knows a parked call's tool before its server is up.

mod link;
mod listing;

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;

use self::link::Link;
pub use self::listing::Listing;
use super::{Reach, Sandbox, failure};
use crate::config::{Home, McpConfig, Transport};
use crate::domain::{CallStatus, ToolCall, ToolResult, limits, text, to_json};
use crate::tools::sandbox::Definitions;

/// For the list of a server that is up. A link that takes longer is given up.
const LIST_TIME: Duration = Duration::from_secs(30);

pub struct Server {
    pub config: McpConfig,
    folder: PathBuf,
    listing: RwLock<Option<Arc<Listing>>>,
    link: Mutex<Option<Arc<Link>>>,
    /// Its list may have changed, or it has ended.
    pub news: Arc<Notify>,
}

impl Server {
    /// Starts nothing.
    pub fn new(config: McpConfig, home: &Home) -> Self {
        let folder = home.mcp().join(&config.name);
        let kept = std::fs::read(folder.with_extension("json")).ok();
        let kept = kept.and_then(|bytes| serde_json::from_slice::<Vec<Value>>(&bytes).ok());
        let listing = kept.map(|listed| Arc::new(Listing::new(&config.name, listed)));
        Self {
            config,
            folder,
            listing: RwLock::new(listing),
            link: Mutex::default(),
            news: Arc::default(),
        }
    }

    /// `None` if it has never answered.
    pub fn listing(&self) -> Option<Arc<Listing>> {
        self.listing.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Asks for its list, and starts or dials it if need be. `instructions` must not be written by it.
    pub async fn refresh(
        &self,
        sandbox: &Arc<Sandbox>,
        instructions: &[PathBuf],
    ) -> Result<(), String> {
        self.reach(sandbox, instructions).await.map(drop).map_err(|it| self.without_url(it))
    }

    pub fn is_local(&self) -> bool {
        matches!(self.config.transport, Transport::Stdio(_))
    }

    /// It may hold a key.
    fn without_url(&self, text: String) -> String {
        let Transport::Http { url, .. } = &self.config.transport else { return text };
        let normal = url::Url::parse(url).map_or(url.clone(), String::from);
        text.replace(&normal, "its URL").replace(url, "its URL")
    }

    async fn reach(
        &self,
        sandbox: &Arc<Sandbox>,
        instructions: &[PathBuf],
    ) -> Result<Arc<Link>, String> {
        let mut held = self.link.lock().await;
        if let Some(link) = held.clone()
            && let Ok(Ok(listed)) = timeout(LIST_TIME, link.list()).await
        {
            self.take(listed, sandbox);
            return Ok(link);
        }
        *held = None;
        let connected = async {
            let link = self.connect(sandbox.clone(), instructions.to_vec()).await?;
            self.take(link.list().await?, sandbox);
            Ok::<_, String>(link)
        };
        let late = |_| {
            format!("it did not answer within {}", humantime::format_duration(limits::MCP_START))
        };
        Ok(held
            .insert(Arc::new(timeout(limits::MCP_START, connected).await.map_err(late)??))
            .clone())
    }

    async fn connect(
        &self,
        sandbox: Arc<Sandbox>,
        instructions: Vec<PathBuf>,
    ) -> Result<Link, String> {
        match self.config.transport.clone() {
            Transport::Http { url, headers } => Link::dial(&url, &headers, self.news.clone()).await,
            Transport::Stdio(launch) => {
                let own = self.folder.clone();
                let plan = tokio::task::spawn_blocking(move || {
                    sandbox.server_plan(&launch, &own, &instructions)
                });
                Link::launch(plan.await.map_err(|error| error.to_string())??, self.news.clone())
                    .await
            }
        }
    }

    fn take(&self, mut listed: Vec<Value>, sandbox: &Sandbox) {
        listed.truncate(limits::MCP_TOOLS);
        listed.iter_mut().for_each(|tool| sandbox.secrets.withhold_in(tool));
        if self.listing().is_some_and(|known| known.listed == listed) {
            return;
        }
        let (draft, kept) = (self.folder.with_extension("new"), self.folder.with_extension("json"));
        let written = draft
            .parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::write(&draft, to_json(&listed)));
        if let Err(error) = written.and_then(|()| std::fs::rename(&draft, &kept)) {
            tracing::warn!("{}: {error}", kept.display());
        }
        let listing = Arc::new(Listing::new(&self.config.name, listed));
        *self.listing.write().unwrap_or_else(PoisonError::into_inner) = Some(listing);
        self.news.notify_one();
    }

    /// A server outlives its calls, so no mount can keep a project's agent folders from it.
    pub async fn call(&self, call: &ToolCall, reach: Reach) -> ToolResult {
        let definitions = Definitions { folders: reach.agent_folders.clone(), may_mount: false };
        let before = definitions.lock();
        let mut result = self.call_as_judged(call, reach).await;
        if result.status != CallStatus::Ok {
            result.text = self.without_url(result.text);
        }
        for file in definitions.set_aside_changes(&before) {
            let note =
                format!("{} was renamed: no tool may write an agent definition", file.display());
            tracing::warn!("{}", text::one_line(&note));
            result.text += &format!("\n[{note}]");
        }
        result
    }

    /// The list is read again first. That finds a dead link while nothing has been sent, and a
    /// tool that is no longer the one that the gate has judged.
    async fn call_as_judged(&self, call: &ToolCall, mut reach: Reach) -> ToolResult {
        let link = tokio::select! {
            link = self.reach(&reach.sandbox, &reach.linked_agents) => link,
            _ = reach.stop.wait_for(|stop| *stop) => Err("its run was stopped".to_owned()),
        };
        let listing = self.listing().unwrap_or_default();
        let tool = listing
            .tools
            .get(&call.tool)
            .filter(|(_, info)| info.version == reach.confinement.version);
        match (link, tool, call.parse()) {
            (Err(why), ..) | (.., Err(why)) => {
                failure(format!("the call was not made: the server `{}`: {why}", self.config.name))
            }
            (_, None, _) => {
                failure("the call was not made: its server has just changed or removed this tool")
            }
            (Ok(link), Some((own, _)), Ok(arguments)) => {
                link.call(own, arguments, self.config.timeout, &mut reach.stop).await
            }
        }
    }
}
