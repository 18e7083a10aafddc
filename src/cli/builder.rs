//! The library's way in.

use std::process::ExitCode;

use serde_json::{Value, json};

use crate::catalog;
use crate::config::ConfigError;
use crate::domain::Agent;
use crate::runtime::Extensions;
use crate::tools::custom::Tool;
use crate::tools::{Toolbox, supervisor};

/// The `layby` command, with tools and agents of your own.
///
/// ```no_run
/// use layby::{Call, Layby, Tool};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Page {
///     /// What the person on call should know.
///     message: String,
/// }
///
/// async fn page(page: Page, call: Call) -> std::io::Result<String> {
///     std::fs::write(format!("/var/spool/pager/{}", call.id()), page.message)?;
///     Ok("Sent.".into())
/// }
///
/// fn main() -> std::process::ExitCode {
///     Layby::new()
///         .tool(Tool::new("page", "Wakes the person on call.", page))
///         .agent("watcher", serde_json::json!({
///             "description": "Reads logs and raises the alarm.",
///             "prompt": "Page someone only if customers are affected.",
///             "tools": ["file_read", "page"],
///         }))
///         .main()
/// }
/// ```
#[derive(Debug)]
#[must_use = "nothing runs until `main` is called"]
pub struct Layby {
    tools: Vec<Tool>,
    agents: Vec<(String, Value)>,
}

impl Layby {
    /// Call this **first** in your `main`.
    ///
    /// Layby supervises and sandboxes each shell command by running your program again, with an
    /// empty environment. In such a process this call does that job and never returns. Whatever
    /// comes before it would run again for each command, outside the sandbox.
    #[expect(clippy::new_without_default, reason = "nobody expects `default` to end the process")]
    pub fn new() -> Self {
        if let Some(code) = std::env::args_os().nth(1).and_then(|first| supervisor::play(&first)) {
            std::process::exit(code.into());
        }
        Self { tools: Vec::new(), agents: Vec::new() }
    }

    /// Adds a tool. No run is offered it until a policy lists it.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Adds an agent. `definition` is an object with the fields of an agent file, and with the
    /// file's body as `prompt`. It goes before the project's and the home's files of that name.
    pub fn agent(mut self, name: &str, definition: Value) -> Self {
        self.agents.push((name.to_owned(), definition));
        self
    }

    /// Runs the command that this process's arguments name, such as `serve` or `chat`.
    ///
    /// It starts an async runtime of its own, so call it outside any other. If you do not, or if
    /// a tool or an agent is invalid or has a name that is taken, it prints why and returns 2.
    #[must_use]
    pub fn main(self) -> ExitCode {
        super::command_line(self.extensions())
    }

    fn extensions(self) -> Result<Extensions, ConfigError> {
        if tokio::runtime::Handle::try_current().is_ok() {
            let problem = "it starts a runtime of its own; call it from a plain `fn main`";
            return Err(ConfigError::new("Layby::main", problem));
        }
        let mut extensions = Extensions { toolbox: Toolbox::new(), agents: Vec::new() };
        for tool in self.tools {
            let name = tool.name().to_owned();
            let added = extensions.toolbox.add_custom(tool).and_then(|()| check_listable(&name));
            added.map_err(|why| ConfigError::new(format!("the program's tool `{name}`"), why))?;
        }
        for (name, definition) in self.agents {
            let refuse = |why| ConfigError::new(format!("the program's agent `{name}`"), why);
            let (agent, warnings) = catalog::from_json(&name, &definition).map_err(refuse)?;
            if extensions.agents.iter().any(|it| Agent::key(&it.name) == Agent::key(&agent.name)) {
                return Err(refuse("there is an agent of that name already".into()));
            }
            let agent = Agent { warnings, ..agent };
            let warnings = agent.warnings_among(extensions.toolbox.infos());
            extensions.agents.push(Agent { warnings, ..agent });
        }
        Ok(extensions)
    }
}

/// A definition that lists `exec` gets the shell, so a tool of that name could be neither given nor denied.
fn check_listable(name: &str) -> Result<(), String> {
    let probe = json!({"description": "-", "prompt": "-", "disallowedTools": [name]});
    let read = catalog::from_json("probe", &probe)?.0.disallowed_tools;
    match read == [name] && !catalog::is_known_tool(name) {
        true => Ok(()),
        false => Err(format!("in definitions that name stands for Layby's {}", read.join(", "))),
    }
}
