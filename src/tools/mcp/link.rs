//! One connection to an MCP server.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientConfig, ClientRequest, Implementation,
};
use rmcp::service::{NotificationContext, PeerRequestOptions, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, RoleClient, ServiceError, ServiceExt};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value, json};
use tokio::sync::{Notify, oneshot, watch};
use uuid::Uuid;

use crate::domain::{CallStatus, ToolResult, limits, text};
use crate::net;
use crate::tools::failure;
use crate::tools::process::{Output, Supervised};
use crate::tools::sandbox::Plan;

/// For a server's last words, and for a cancellation to leave.
const MOMENT: Duration = Duration::from_secs(2);

pub struct Link {
    service: RunningService<RoleClient, Handler>,
    /// Dropping it ends the server's process.
    _lifeline: Option<oneshot::Sender<()>>,
}

/// It offers a server nothing: no sampling, no roots, no questions to people.
struct Handler(Arc<Notify>);

impl ClientHandler for Handler {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }

    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = Implementation::new("layby", env!("CARGO_PKG_VERSION"));
        info
    }
}

impl Link {
    /// `news` hears of a changed list, and of the server's end.
    pub async fn launch(plan: Plan, news: Arc<Notify>) -> Result<Self, String> {
        let (mut process, socket) = Supervised::connected(plan, Uuid::now_v7().into())
            .await
            .map_err(|it| it.to_string())?;
        let ((lifeline, dropped), (last_words, heard)) =
            (oneshot::channel::<()>(), oneshot::channel());
        let ended = news.clone();
        tokio::spawn(async move {
            let mut output = Output::default();
            let has_died = tokio::select! {
                _ = process.wait(&mut output) => true,
                _ = dropped => false,
            };
            let _ = process.end(&mut output).await;
            let _ = last_words.send(output.text());
            has_died.then(|| ended.notify_one());
        });
        let (from, to) = socket.into_split();
        let transport =
            AsyncRwTransport::new_client(from, to).with_max_line_length(limits::MCP_MESSAGE);
        match Handler(news).serve(transport).await {
            Ok(service) => Ok(Self { service, _lifeline: Some(lifeline) }),
            Err(error) => {
                let said = tokio::time::timeout(MOMENT, heard).await.ok().and_then(Result::ok);
                let said = said.filter(|it| !it.trim().is_empty());
                Err(said.map_or(error.to_string(), |it| {
                    format!(
                        "it ended with: {}",
                        text::one_line(text::tail(it.trim(), limits::JOB_ABOUT))
                    )
                }))
            }
        }
    }

    pub async fn dial(
        url: &str,
        headers: &[(String, SecretString)],
        news: Arc<Notify>,
    ) -> Result<Self, String> {
        let header = |(name, value): &(String, SecretString)| {
            Some((name.parse().ok()?, value.expose_secret().parse().ok()?))
        };
        let headers = headers
            .iter()
            .map(header)
            .collect::<Option<_>>()
            .ok_or("one of its headers is not valid")?;
        // A request is never sent a second time.
        let config = StreamableHttpClientTransportConfig::with_uri(url)
            .custom_headers(headers)
            .reinit_on_expired_session(false)
            .max_sse_event_size(limits::MCP_MESSAGE)
            .max_json_response_size(limits::MCP_MESSAGE);
        let client = net::client_for(url).build().map_err(net::explain)?;
        let service =
            Handler(news).serve(StreamableHttpClientTransport::with_client(client, config)).await;
        Ok(Self { service: service.map_err(|error| cause(&error))?, _lifeline: None })
    }

    /// Every page.
    pub async fn list(&self) -> Result<Vec<Value>, String> {
        let tools = self.service.list_all_tools_with_max_pages(limits::MCP_TOOLS).await;
        Ok(tools.map_err(|error| cause(&error))?.items.iter().map(|tool| json!(tool)).collect())
    }

    pub async fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        limit: Duration,
        stop: &mut watch::Receiver<bool>,
    ) -> ToolResult {
        let uncertain = |why: String| {
            ToolResult::new(
                CallStatus::Uncertain,
                format!("uncertain: {why}, and the call may have taken effect"),
            )
        };
        let request = CallToolRequest::new(
            CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments),
        );
        let sent = self.service.send_cancellable_request(
            ClientRequest::CallToolRequest(request),
            PeerRequestOptions::no_options(),
        );
        let mut handle = match sent.await {
            Ok(handle) => handle,
            Err(error) => return failure(format!("the call was not sent: {}", cause(&error))),
        };
        let why = tokio::select! {
            reply = &mut handle.rx => return match reply.unwrap_or(Err(ServiceError::TransportClosed)) {
                Ok(reply) => result(&json!(reply)),
                Err(ServiceError::McpError(error)) => failure(text::head(&error.message, limits::NOTE)),
                Err(error) => uncertain(format!("the server did not answer ({})", cause(&error))),
            },
            () = tokio::time::sleep(limit) => format!("timed out after {}", humantime::format_duration(limit)),
            _ = stop.wait_for(|stop| *stop) => "cancelled before it finished".to_owned(),
        };
        let _ = tokio::time::timeout(MOMENT, handle.cancel(Some(why.clone()))).await;
        uncertain(why)
    }
}

/// A model is given text alone, and told what is left out.
fn result(reply: &Value) -> ToolResult {
    let shown = |block: &Value| {
        let at = |path| block.pointer(path).and_then(Value::as_str);
        match (at("/text").or(at("/resource/text")), at("/uri").or(at("/resource/uri"))) {
            (Some(text), _) => text.to_owned(),
            (None, Some(uri)) => format!("[resource: {uri}]"),
            (None, None) => {
                format!("[{} left out]", at("/mimeType").or(at("/type")).unwrap_or("something"))
            }
        }
    };
    let blocks = reply.get("content").and_then(Value::as_array).into_iter().flatten();
    let words = blocks.map(shown).reduce(|all, it| all + "\n" + &it);
    let words = words.or_else(|| reply.get("structuredContent").map(Value::to_string));
    let status =
        if reply.get("isError") == Some(&true.into()) { CallStatus::Error } else { CallStatus::Ok };
    match (words, reply.get("content")) {
        (None, None) => {
            failure("the server wants more than a call's arguments, which Layby does not give")
        }
        (words, _) => ToolResult::new(
            status,
            text::bounded(words.as_deref().unwrap_or("[no content]"), limits::CUSTOM_OUTPUT),
        ),
    }
}

/// Without the name of the transport's type, with which rmcp begins some errors.
fn cause(error: &impl ToString) -> String {
    let words = error.to_string();
    words.split_once(">] error: ").map_or(&*words, |(_, cause)| cause).to_owned()
}
