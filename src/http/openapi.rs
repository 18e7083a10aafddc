//! The OpenAPI document, put together from the route table and the handlers' signatures.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::output::{JSON, Raw};
use super::problem::{self, Problem};
use super::request::Call;
use super::routes::{self, Route};

/// A handler's argument or reply, which adds its part to the description of the route.
pub trait Described {
    fn describe(operation: &mut Operation);
}

pub struct Operation<'a> {
    /// Shared by all routes, and so by name.
    written: &'a mut SchemaGenerator,
    parameters: Vec<Value>,
    body: Option<Value>,
    responses: BTreeMap<u16, Value>,
    refusals: BTreeSet<u16>,
    needs_token: bool,
}

impl Operation<'_> {
    /// A type's schema as the service reads it. It is inline, since the same type can have
    /// other required fields when it is written.
    pub fn read<T: JsonSchema>(&self) -> Value {
        let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
        settings.for_deserialize().into_generator().subschema_for::<T>().to_value()
    }

    pub fn written<T: JsonSchema>(&mut self) -> Value {
        self.written.subschema_for::<T>().to_value()
    }

    /// One parameter for each field. It takes the place of an earlier one of that name.
    pub fn query<Fields: JsonSchema>(&mut self) {
        let schema = self.read::<Fields>();
        let required = schema.get("required").and_then(Value::as_array);
        for (name, field) in
            schema.get("properties").and_then(Value::as_object).into_iter().flatten()
        {
            let is_required = required.is_some_and(|names| names.contains(&json!(name)));
            self.parameter("query", name, is_required, field.clone());
        }
        self.may_refuse(&[400]);
    }

    pub fn header(&mut self, name: &str, schema: Value) {
        self.parameter("header", name, false, schema);
    }

    pub fn body(&mut self, media_type: &str, schema: Value, is_required: bool) {
        self.body =
            Some(json!({"required": is_required, "content": {media_type: {"schema": schema}}}));
        self.may_refuse(&[400, 408, 413, 503]);
    }

    /// `more` has the fields of a response object, like `content`.
    pub fn reply(&mut self, status: u16, mut more: Value) {
        if let Some(fields) = more.as_object_mut() {
            fields.entry("description").or_insert(json!(reason(status)));
        }
        self.responses.insert(status, more);
    }

    pub fn may_refuse(&mut self, statuses: &[u16]) {
        self.refusals.extend(statuses);
    }

    fn parameter(&mut self, place: &str, name: &str, is_required: bool, mut schema: Value) {
        let mut parameter = Map::new();
        if let Some(keywords) = schema.as_object_mut() {
            drop_null(keywords);
            if keywords.get("format").is_some_and(|format| format == "uint64") {
                keywords.insert("maximum".into(), json!(u64::MAX));
            }
            parameter.extend(keywords.remove_entry("description"));
        }
        if place == "query" {
            // It counts as absent.
            parameter.insert("allowEmptyValue".into(), json!(true));
        }
        let rest = [
            ("name", json!(name)),
            ("in", json!(place)),
            ("required", json!(is_required)),
            ("schema", schema),
        ];
        parameter.extend(rest.map(|(key, value)| (key.to_owned(), value)));
        self.parameters.retain(|earlier| earlier.get("name") != parameter.get("name"));
        self.parameters.push(parameter.into());
    }
}

/// A parameter is left out, never null.
fn drop_null(keywords: &mut Map<String, Value>) {
    if let Some(Value::Array(types)) = keywords.get("type")
        && let Some(other) = types.iter().find(|it| *it != "null").cloned()
    {
        keywords.insert("type".into(), other);
    }
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
}

fn reason(status: u16) -> &'static str {
    StatusCode::from_u16(status).ok().and_then(|it| it.canonical_reason()).unwrap_or_default()
}

macro_rules! described_in_turn {
    ($(($($part:ident),*)),+) => {$(
        impl<$($part: Described),*> Described for ($($part,)*) {
            fn describe(_operation: &mut Operation) {
                $($part::describe(_operation);)*
            }
        }
    )+};
}
described_in_turn!((), (A), (A, B), (A, B, C), (A, B, C, D));

impl<Reply: Described> Described for Result<Reply, Problem> {
    fn describe(operation: &mut Operation) {
        Reply::describe(operation);
    }
}

impl Described for Call {
    fn describe(operation: &mut Operation) {
        operation.needs_token = true;
        operation.may_refuse(&[401, 500, 503]);
    }
}

/// For the handlers that take no token.
impl Described for HttpRequest {
    fn describe(_: &mut Operation) {}
}

pub struct Document;

impl Described for Document {
    fn describe(operation: &mut Operation) {
        operation.reply(200, json!({"content": {JSON: {"schema": {"type": "object"}}}}));
    }
}

pub async fn show() -> Raw<Document> {
    static TEXT: LazyLock<String> = LazyLock::new(|| document().to_string());
    HttpResponse::Ok().content_type(JSON).body(TEXT.as_str()).into()
}

fn document() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| it.definitions_path = "/components/schemas".into());
    let mut written = settings.for_serialize().into_generator();
    let mut paths = BTreeMap::<_, Map<_, _>>::new();
    for route in routes::all() {
        let method = route.method.as_str().to_ascii_lowercase();
        paths.entry(route.path).or_default().insert(method, operation(&route, &mut written));
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Layby",
            "version": env!("CARGO_PKG_VERSION"),
            "description": env!("CARGO_PKG_DESCRIPTION"),
        },
        "paths": paths,
        "components": {
            "schemas": written.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn operation(route: &Route, written: &mut SchemaGenerator) -> Value {
    let mut operation = Operation {
        written,
        parameters: Vec::new(),
        body: None,
        responses: BTreeMap::new(),
        refusals: route.refusals.iter().copied().collect(),
        needs_token: false,
    };
    for name in route.path.split('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}')) {
        let schema = match name {
            "id" => operation.read::<uuid::Uuid>(),
            _ => operation.read::<String>(),
        };
        operation.parameter("path", name, true, schema);
        operation.may_refuse(&[404]);
    }
    (route.describe)(&mut operation);
    let schema = operation.written::<problem::Document>();
    for status in operation.refusals.clone() {
        operation.reply(status, json!({"content": {problem::MEDIA_TYPE: {"schema": schema}}}));
    }
    let mut described = json!({
        "operationId": route.handler.replace("::", "_"),
        "tags": [route.handler.split("::").next()],
        "summary": route.summary,
        "security": if operation.needs_token { json!([{"token": []}]) } else { json!([]) },
        "parameters": operation.parameters,
        "responses": operation.responses,
    });
    if let Some((fields, body)) = described.as_object_mut().zip(operation.body) {
        fields.insert("requestBody".into(), body);
    }
    described
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_description_is_as_released() {
        let mut document = super::document();
        document["info"]["version"] = "any".into();
        expect_test::expect_file!["../../tests/snapshots/openapi.json"]
            .assert_eq(&format!("{document:#}\n"));
    }
}
