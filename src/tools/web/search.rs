use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::Value;

use super::bounded;
use crate::config::SearchEngine;
use crate::domain::{Subject, ToolKind, ToolResult, limits, text};
use crate::net;
use crate::tools::{Reach, Tool};

const USUAL_RESULTS: usize = 8;
const FIELD: usize = 600;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebSearch {
    query: String,
    /// How many results, up to 20.
    count: Option<usize>,
}

impl Tool for WebSearch {
    const NAME: &str = "web_search";
    const DESCRIPTION: &str = include_str!("../descriptions/web_search.md");
    const KIND: ToolKind = ToolKind::ReadOnly;
    const SUBJECT: Subject = Subject::Opaque;

    async fn run(self, reach: Reach) -> ToolResult {
        bounded(&reach, self.ask(reach.search.as_ref())).await
    }
}

impl WebSearch {
    pub const NAME: &str = <Self as Tool>::NAME;

    async fn ask(&self, engine: Option<&SearchEngine>) -> Result<String, String> {
        let SearchEngine { url, brave_api_key } = engine.ok_or("no search engine is configured")?;
        if self.query.trim().is_empty() || self.query.len() > limits::NOTE {
            return Err(format!("`query` must have 1 to {} bytes", limits::NOTE));
        }
        let count = self.count.unwrap_or(USUAL_RESULTS).clamp(1, limits::MATCHES_SHOWN);
        let client = net::client_for(url).build().map_err(net::explain)?;
        let (request, results, summary) = match brave_api_key {
            Some(key) => {
                let request = client
                    .get(format!("{url}/res/v1/web/search"))
                    .header("x-subscription-token", key.expose_secret());
                (
                    request.query(&[("count", &*count.to_string()), ("text_decorations", "false")]),
                    "/web/results",
                    "description",
                )
            }
            None => (
                client.get(format!("{url}/search")).query(&[("format", "json")]),
                "/results",
                "content",
            ),
        };
        let request = request.query(&[("q", &self.query)]).header("accept", "application/json");
        let response = request.send().await.map_err(net::explain)?;
        match (response.status(), brave_api_key) {
            (status, _) if status.is_success() => {}
            (status, None) if status == 403 => {
                return Err("SearXNG answered 403; its `search.formats` must include `json`".into());
            }
            (status, _) => return Err(format!("the search engine answered {status}")),
        }
        let body = net::body_up_to(response, limits::WEB_PAGE).await.map_err(net::explain)?;
        let body: Value =
            serde_json::from_slice(&body).map_err(|_| "the search engine's reply is not JSON")?;
        let shown = |result: &Value| {
            let field = |name| {
                text::excerpt(result.get(name).and_then(Value::as_str).unwrap_or_default(), FIELD)
            };
            format!("{}\n{}\n{}", field("title"), field("url"), field(summary))
        };
        let results =
            body.pointer(results).and_then(Value::as_array).into_iter().flatten().take(count);
        Ok(results
            .map(shown)
            .reduce(|all, it| all + "\n\n" + &it)
            .unwrap_or_else(|| "Nothing was found.".to_owned()))
    }
}
