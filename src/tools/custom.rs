//! Tools that an embedding program brings. Their code is not ours, so it gets a thread of its
//! own, and may panic.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::{Reach, failure, rationale_schema};
use crate::domain::{
    CallStatus, MCP_PREFIX, RATIONALE, Subject, ToolCall, ToolInfo, ToolKind, ToolResult, ToolSpec,
    limits, text,
};

/// The longest name that every provider takes.
pub(super) const LONGEST_NAME: usize = 64;

type Body = dyn Fn(ToolCall, Call) -> LocalBoxFuture<'static, Result<String, String>> + Send + Sync;

/// A tool of your own, for [`Layby::tool`](crate::Layby::tool).
///
/// It passes the same gate as the built-in tools: a run is offered it only if the policy lists
/// it, and parks if the policy says `ask`. A call runs at most once, even across a crash.
#[derive(Clone)]
pub struct Tool {
    pub(super) info: ToolInfo,
    takes_object: bool,
    body: Arc<Body>,
}

/// What a [`Tool`] may know of the call that it carries out.
#[derive(Debug, Clone)]
pub struct Call {
    id: String,
    requester: String,
}

impl Call {
    /// The call's id in the audit. No other call has it, so it can serve as an idempotency key.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The person for whom the run works.
    pub fn requester(&self) -> &str {
        &self.requester
    }
}

impl Tool {
    /// Makes a tool from an async function.
    ///
    /// `name` is up to 64 lower-case letters, digits and underscores, and begins with a letter.
    /// `Arguments` is a struct, whose schema and doc comments the model sees. A call that does
    /// not fit it is refused before anyone is asked. The model gets the text or the error that
    /// `run` returns, with known secrets redacted.
    ///
    /// `run` is not sandboxed. Each call has a thread of its own within a Tokio runtime, so
    /// blocking holds up no other run. When its run is stopped, the future is dropped at its next
    /// `await`. After that, or a panic, the model is told that the call may have taken effect.
    pub fn new<Arguments, Error>(
        name: &str,
        description: &str,
        run: impl AsyncFn(Arguments, Call) -> Result<String, Error> + Send + Sync + 'static,
    ) -> Self
    where
        Arguments: DeserializeOwned + JsonSchema + 'static,
        Error: fmt::Display + 'static,
    {
        let (schema, run) = (schema::<Arguments>(), Arc::new(run));
        let spec = ToolSpec {
            name: name.to_owned(),
            description: description.trim().to_owned(),
            parameters: schema.to_string(),
        };
        let body = move |made: ToolCall, call: Call| {
            let run = run.clone();
            async move { run(made.parse()?, call).await.map_err(|error| error.to_string()) }
                .boxed_local()
        };
        Self {
            info: ToolInfo {
                spec: Arc::new(spec),
                kind: ToolKind::SideEffects,
                subject: Subject::Opaque,
                check: |call| {
                    catch_unwind(AssertUnwindSafe(|| call.parse::<Arguments>().map(drop)))
                        .unwrap_or_else(|panic| Err(panicked(&*panic)))
                },
                rewrite: |_, _| None,
                version: None,
            },
            takes_object: schema.get("type").is_some_and(|kind| kind == "object"),
            body: Arc::new(body),
        }
    }

    /// Declares that the tool changes nothing. A call then runs again after a crash, runs side
    /// by side with other reads, and is open to agents that may only read. The policy still decides.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.info.kind = ToolKind::ReadOnly;
        self
    }

    pub(crate) fn name(&self) -> &str {
        &self.info.spec.name
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let ToolSpec { name, description, .. } = &*self.info.spec;
        let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '_';
        let is_named = name.starts_with(|it: char| it.is_ascii_lowercase())
            && name.chars().all(is_plain)
            && name.len() <= LONGEST_NAME;
        Err(if !is_named {
            format!(
                "a name is up to {LONGEST_NAME} lower-case letters, digits and underscores, and begins with a letter"
            )
        } else if name.starts_with(MCP_PREFIX) {
            format!("names that begin with `{MCP_PREFIX}` are kept for MCP servers")
        } else if description.is_empty() {
            "its description is empty".to_owned()
        } else if !self.takes_object {
            "its arguments must be a struct with braces".to_owned()
        } else {
            return Ok(());
        })
    }

    pub(super) async fn run(&self, made: &ToolCall, mut reach: Reach) -> ToolResult {
        let call = Call { id: made.id.to_string(), requester: reach.requester.to_string() };
        let (body, made, runtime) = (self.body.clone(), made.clone(), Handle::current());
        let (mut answer, answered) = oneshot::channel();
        // Not `spawn_blocking`, for which a service that is stopping would wait.
        let started = std::thread::Builder::new().name(made.tool.clone()).spawn(move || {
            let work = async {
                tokio::select! {
                    biased;
                    () = answer.closed() => None,
                    result = body(made, call) => Some(result),
                }
            };
            let ended = catch_unwind(AssertUnwindSafe(|| runtime.block_on(work)));
            if let Some(ended) = ended.transpose() {
                let _ = answer.send(ended.map_err(|panic| panicked(&*panic)));
            }
        });
        if let Err(error) = started {
            return failure(format!("the tool could not be started: {error}"));
        }
        let ended = tokio::select! {
            biased;
            ended = answered => ended.unwrap_or_else(|_| Err("the tool broke off".to_owned())),
            _ = reach.stop.wait_for(|stop| *stop) => Err("stopped before it finished".to_owned()),
        };
        let result = match (ended, self.info.kind) {
            (Ok(Ok(text)), _) => ToolResult::ok(text),
            (Ok(Err(problem)), _) | (Err(problem), ToolKind::ReadOnly) => failure(problem),
            (Err(why), _) => ToolResult::new(CallStatus::Uncertain, format!("uncertain: {why}")),
        };
        ToolResult::new(result.status, text::bounded(&result.text, limits::CUSTOM_OUTPUT))
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// It is kept whole, since making it plain could hide what the type demands.
fn schema<Arguments: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<Arguments>();
    let fields = schema.ensure_object();
    fields.retain(|key, _| !["$schema", "title"].contains(&key.as_str()));
    if let Value::Object(properties) = fields.entry("properties").or_insert(json!({})) {
        properties.insert(RATIONALE.to_owned(), rationale_schema());
    }
    schema.to_value()
}

fn panicked(panic: &dyn Any) -> String {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let message = formatted.or(panic.downcast_ref::<&str>().copied());
    format!("the tool panicked: {}", message.unwrap_or("no message"))
}
