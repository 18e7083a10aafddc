//! What a handler replies, named in its signature so that its route is described by the same types.

use std::marker::PhantomData;

use actix_web::body::BoxBody;
use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse, Responder};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::openapi::{Described, Operation};
use super::problem::Problem;

pub const JSON: &str = "application/json";
pub const JSON_LINES: &str = "application/x-ndjson";

pub const OK: u16 = 200;
pub const CREATED: u16 = 201;
pub const ACCEPTED: u16 = 202;

pub type JsonReply<View, const STATUS: u16 = OK> = Result<Json<View, STATUS>, Problem>;
pub type RawReply<Form> = Result<Raw<Form>, Problem>;

pub struct Json<View, const STATUS: u16>(pub View);

/// A reply that is not one serialised value. `Form` describes it.
pub struct Raw<Form>(HttpResponse, PhantomData<Form>);

impl<View: Serialize, const STATUS: u16> Responder for Json<View, STATUS> {
    type Body = BoxBody;

    fn respond_to(self, _: &HttpRequest) -> HttpResponse {
        HttpResponse::build(StatusCode::from_u16(STATUS).unwrap_or_default()).json(self.0)
    }
}

impl<View: JsonSchema, const STATUS: u16> Described for Json<View, STATUS> {
    fn describe(operation: &mut Operation) {
        let schema = operation.written::<View>();
        operation.reply(STATUS, json!({"content": {JSON: {"schema": schema}}}));
    }
}

impl<Form> From<HttpResponse> for Raw<Form> {
    fn from(response: HttpResponse) -> Self {
        Self(response, PhantomData)
    }
}

impl<Form> Responder for Raw<Form> {
    type Body = BoxBody;

    fn respond_to(self, _: &HttpRequest) -> HttpResponse {
        self.0
    }
}

impl<Form: Described> Described for Raw<Form> {
    fn describe(operation: &mut Operation) {
        Form::describe(operation);
    }
}
