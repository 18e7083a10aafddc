//! A built-in tool's arguments, as a model is shown them.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::domain::RATIONALE;

pub fn schema<Arguments: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|it| it.inline_subschemas = true);
    let full = settings.into_generator().into_root_schema_for::<Arguments>();
    let mut properties = plain_properties(full.as_value());
    properties.insert(RATIONALE.to_owned(), rationale_schema());
    json!({"type": "object", "properties": properties, "required": full.get("required").unwrap_or(&json!([]))})
}

pub fn rationale_schema() -> Value {
    json!({"type": "string", "description": include_str!("descriptions/rationale.md").trim()})
}

fn plain_properties(schema: &Value) -> Map<String, Value> {
    let declared = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    declared.map(|(name, property)| (name.clone(), plain(property))).collect()
}

/// Only the plainest JSON Schema, which every provider and grammar takes.
fn plain(schema: &Value) -> Value {
    let kept = ["type", "description", "enum", "required"].into_iter();
    let kept = kept.filter_map(|key| Some((key, schema.get(key)?.clone())));
    let items = schema.get("items").map(|items| ("items", plain(items)));
    let properties =
        schema.get("properties").map(|_| ("properties", plain_properties(schema).into()));
    kept.chain(items).chain(properties).collect()
}
