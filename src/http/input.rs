//! What a handler reads, named in its signature so that its route is described by the same types.
//!
//! Each is read only when the handler asks, which is after it has checked what the caller may do.

use std::fmt;
use std::future::{Ready, ready};
use std::marker::PhantomData;

use actix_web::{FromRequest, HttpRequest, dev, web};
use futures_util::TryFutureExt;
use futures_util::future::MapOk;
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::json;

use super::openapi::{Described, Operation};
use super::output::JSON;
use super::problem::Problem;
use super::request::{Call, WindowQuery};
use crate::domain::Claim;
use crate::store::Window;

pub struct Query<Fields>(PhantomData<Fields>);

/// The `after` and `limit` of a list.
pub struct Paging<Cursor>(PhantomData<Cursor>);

/// A JSON object.
pub struct Body<Fields>(web::Payload, PhantomData<Fields>);

/// For a POST that needs no body, and ignores any JSON that it gets.
pub type NoBody = Body<Nothing>;
pub struct Nothing;

/// Bytes whose form is the sender's, and which a signature covers.
pub type SignedBody = web::Payload;

impl<Fields: DeserializeOwned> Query<Fields> {
    pub fn read(&self, call: &Call) -> Result<Fields, Problem> {
        call.query()
    }
}

impl<Cursor: DeserializeOwned> Paging<Cursor> {
    pub fn read(&self, call: &Call) -> Result<Window<Cursor>, Problem> {
        call.window()
    }

    /// Also reads the list's filters, which are the rest of the query.
    pub fn read_with<Fields: DeserializeOwned>(
        &self,
        _: &Query<Fields>,
        call: &Call,
    ) -> Result<(Fields, Window<Cursor>), Problem> {
        Ok((call.query_without(&["after", "limit"])?, call.window()?))
    }
}

impl<Fields: DeserializeOwned> Body<Fields> {
    /// With the claim that its `Idempotency-Key` makes.
    pub async fn read(self, call: &Call) -> Result<(Fields, Option<Claim>), Problem> {
        let (Object(fields), claim) = call.json(self.0).await?;
        Ok((fields, claim))
    }
}

impl NoBody {
    pub async fn claim(self, call: &Call) -> Result<Option<Claim>, Problem> {
        let (IgnoredAny, claim) = call.json(self.0).await?;
        Ok(claim)
    }
}

impl<Fields> FromRequest for Query<Fields> {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(_: &HttpRequest, _: &mut dev::Payload) -> Self::Future {
        ready(Ok(Self(PhantomData)))
    }
}

impl<Cursor> FromRequest for Paging<Cursor> {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(_: &HttpRequest, _: &mut dev::Payload) -> Self::Future {
        ready(Ok(Self(PhantomData)))
    }
}

impl<Fields> FromRequest for Body<Fields> {
    type Error = <web::Payload as FromRequest>::Error;
    type Future = MapOk<<web::Payload as FromRequest>::Future, fn(web::Payload) -> Self>;

    fn from_request(request: &HttpRequest, payload: &mut dev::Payload) -> Self::Future {
        web::Payload::from_request(request, payload).map_ok(|payload| Self(payload, PhantomData))
    }
}

impl<Fields: JsonSchema> Described for Query<Fields> {
    fn describe(operation: &mut Operation) {
        operation.query::<Fields>();
    }
}

impl<Cursor: JsonSchema> Described for Paging<Cursor> {
    fn describe(operation: &mut Operation) {
        operation.query::<WindowQuery<Cursor>>();
    }
}

impl<Fields: JsonSchema> Described for Body<Fields> {
    fn describe(operation: &mut Operation) {
        let schema = operation.read::<Fields>();
        let is_required = ["required", "oneOf", "anyOf"].iter().any(|it| schema.get(it).is_some());
        operation.body(JSON, schema, is_required);
        NoBody::describe(operation);
    }
}

impl Described for NoBody {
    fn describe(operation: &mut Operation) {
        let description = "A repeat with the same key and body is not carried out again.";
        operation.header("Idempotency-Key", json!({"type": "string", "description": description}));
        operation.may_refuse(&[400, 408, 413, 422]);
    }
}

impl Described for SignedBody {
    fn describe(operation: &mut Operation) {
        operation.body(JSON, json!({"description": "As its sender specifies."}), false);
    }
}

/// On its own, serde would also fill a struct from a list, by position.
struct Object<Fields>(Fields);

impl<'de, Fields: Deserialize<'de>> Deserialize<'de> for Object<Fields> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ByName(PhantomData)).map(Self)
    }
}

struct ByName<Fields>(PhantomData<Fields>);

impl<'de, Fields: Deserialize<'de>> Visitor<'de> for ByName<Fields> {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<Map: MapAccess<'de>>(self, map: Map) -> Result<Fields, Map::Error> {
        Fields::deserialize(MapAccessDeserializer::new(map))
    }
}
