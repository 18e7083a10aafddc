//! A server's tools, as ours.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::domain::{
    Digest, MCP_PREFIX, RATIONALE, Subject, ToolInfo, ToolKind, ToolSpec, limits, text, to_json,
};
use crate::tools::custom::LONGEST_NAME;
use crate::tools::rationale_schema;

const HASH_DIGITS: usize = 8;

#[derive(Default)]
pub struct Listing {
    /// As the server gave them.
    pub listed: Vec<Value>,
    /// By our name, with the server's own.
    pub tools: BTreeMap<String, (String, ToolInfo)>,
}

impl Listing {
    pub fn new(server: &str, mut listed: Vec<Value>) -> Self {
        listed.truncate(limits::MCP_TOOLS);
        let own_name =
            |tool: &Value| tool.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
        let mut namesakes = BTreeMap::<_, usize>::new();
        listed.iter().for_each(|tool| {
            *namesakes.entry(own_name(tool).to_ascii_lowercase()).or_default() += 1
        });
        let named = |tool: &Value| {
            let own = own_name(tool);
            // Policies ignore letter case.
            let name = our_name(server, &own, namesakes.get(&own.to_ascii_lowercase()) == Some(&1));
            let info = info(&name, tool)
                .inspect_err(|why| tracing::warn!("{name} is left out: {why}"))
                .ok()?;
            Some((name, (own, info)))
        };
        Self { tools: listed.iter().filter_map(named).collect(), listed }
    }

    pub fn version_of(&self, tool: &str) -> Option<Digest> {
        self.tools.get(tool)?.1.version
    }
}

/// One that every provider takes. If it had to be changed, it ends in a hash of the server's.
fn our_name(server: &str, own: &str, is_unique: bool) -> String {
    let plain = own.replace(|it: char| !it.is_ascii_alphanumeric() && !"_-".contains(it), "_");
    let name = format!("{MCP_PREFIX}{server}__{plain}");
    if plain == own && is_unique && name.len() <= LONGEST_NAME {
        return name;
    }
    let hash = hex::encode(Digest::of(&own).0);
    format!(
        "{}_{}",
        text::head(&name, LONGEST_NAME - HASH_DIGITS - 1),
        text::head(&hash, HASH_DIGITS)
    )
}

/// Whatever the server hints, a call is taken to have side effects.
fn info(name: &str, tool: &Value) -> Result<ToolInfo, String> {
    let (description, declared) = (tool.get("description"), tool.get("inputSchema"));
    if to_json(&declared).len() > limits::MCP_SCHEMA {
        return Err(format!("its schema has more than {} bytes", limits::MCP_SCHEMA));
    }
    let mut schema = declared.and_then(Value::as_object).cloned().unwrap_or_default();
    // Providers refuse these at the top of a schema, and with them the whole request.
    schema.retain(|key, _| {
        !["$schema", "oneOf", "anyOf", "allOf", "not", "enum"].contains(&key.as_str())
    });
    schema.insert("type".into(), "object".into());
    let properties = schema.entry("properties").or_insert(json!({})).as_object_mut();
    properties
        .ok_or("its schema's `properties` is no object")?
        .insert(RATIONALE.to_owned(), rationale_schema());
    let words =
        description.and_then(Value::as_str).filter(|it| !it.trim().is_empty()).unwrap_or(name);
    let spec = ToolSpec {
        name: name.to_owned(),
        description: text::visible(text::head(words, limits::MCP_DESCRIPTION)),
        parameters: Value::Object(schema).to_string(),
    };
    Ok(ToolInfo {
        spec: Arc::new(spec),
        kind: ToolKind::SideEffects,
        subject: Subject::Opaque,
        check: |call| call.parse::<serde_json::Map<String, Value>>().map(drop),
        rewrite: |_, _| None,
        version: Some(Digest::of(&(tool.get("name"), description, declared))),
    })
}
