//! The audit's routes. Records go out as the bytes that were hashed.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::str::FromStr;

use actix_web::HttpResponse;
use chrono::Utc;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::input::{Paging, Query};
use super::openapi::{Described, Operation};
use super::output::{JSON, JSON_LINES, Json, JsonReply, OK, RawReply};
use super::problem::Problem;
use super::request::Call;
use super::view::{List, NEXT_HEADER, audit_json};
use crate::domain::{
    AuditEntry, AuditFilter, AuditHead, Checkpoint, Seal, keywords, parse_since, parse_until,
};

const PARAMETERS: &str = "since, until, person, audience, tool, session, effect, kind, run, call, approval, grant, format, limit, after";

keywords! {
    Format { Json = "json", Lines = "jsonl" }
}

// The query as it was sent, since `read_query` refuses what a struct would pass over.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct ListQuery(#[schemars(with = "Parameters")] Vec<(String, String)>);

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Parameters {
    #[serde(flatten)]
    filter: AuditFilter,
    format: Option<Format>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "AuditRecord")]
#[expect(dead_code, reason = "only its schema is used")]
enum StoredRecord {
    Whole {
        #[serde(flatten)]
        place: Checkpoint,
        seal: Seal,
        #[serde(flatten)]
        entry: Box<AuditEntry>,
    },
    Damaged {
        sequence: u64,
        #[schemars(extend("const" = "damaged"))]
        kind: String,
    },
}

pub struct RecordPage;

impl Described for RecordPage {
    fn describe(operation: &mut Operation) {
        let list = operation.written::<List<StoredRecord>>();
        let next =
            json!({"description": "`next`, with `format=jsonl`.", "schema": {"type": "string"}});
        operation.reply(OK, json!({"headers": {NEXT_HEADER: next}, "content": {JSON: {"schema": list}, JSON_LINES: {}}}));
    }
}

pub async fn list(
    call: Call,
    query: Query<ListQuery>,
    paging: Paging<u64>,
) -> RawReply<RecordPage> {
    call.require_sight_of_all()?;
    let (filter, format) = read_query(query.read(&call)?.0).map_err(Problem::bad_request)?;
    let page = call.hub.store.audit(&filter, paging.read(&call)?).await?;
    let records = page.items.iter().map(|(sequence, line)| audit_json(*sequence, line.as_ref()));
    let (mut reply, next) = (HttpResponse::Ok(), page.next.map(|next| next.to_string()));
    Ok(match format {
        Format::Json => {
            let items = records.collect::<Vec<_>>().join(",");
            let body = format!(r#"{{"items":[{items}],"next":{}}}"#, json!(next));
            reply.content_type(JSON).body(body).into()
        }
        Format::Lines => {
            if let Some(next) = next {
                reply.insert_header((NEXT_HEADER, next));
            }
            let body: String = records.flat_map(|record| [record, "\n".into()]).collect();
            reply.content_type(JSON_LINES).body(body).into()
        }
    })
}

/// In one page, whatever its length, since they have to be of one moment.
pub async fn heads(call: Call) -> JsonReply<List<AuditHead>> {
    call.require_sight_of_all()?;
    Ok(Json(List { items: call.hub.store.audit_heads().await?, next: None }))
}

/// A record's number.
#[derive(Serialize, JsonSchema)]
pub struct Sequence(u64);

pub async fn unindexed(call: Call, paging: Paging<u64>) -> JsonReply<List<Sequence>> {
    call.require_sight_of_all()?;
    let page = call.hub.store.audit_unindexed(paging.read(&call)?).await?;
    Ok(Json(List::of(page, |it| Some(Sequence(it)))))
}

/// A filter that is misspelt or given twice is refused: ignored, it would answer another question.
pub fn read_query(pairs: Vec<(String, String)>) -> Result<(AuditFilter, Format), String> {
    let (mut filter, mut format, now) = (AuditFilter::default(), Format::Json, Utc::now());
    let mut seen = BTreeSet::new();
    for (name, value) in &pairs {
        let mut set = || {
            match name.as_str() {
                _ if !seen.insert(name) => return Err("it is given twice".to_owned()),
                "since" => filter.since = Some(parse_since(value, now)?),
                "until" => filter.until = Some(parse_until(value, now)?),
                "person" => filter.person = Some(value.clone()),
                "audience" => filter.audience = Some(value.parse()?),
                "tool" => filter.tool = Some(value.clone()),
                "session" => filter.session = Some(id(value)?),
                "effect" => filter.effect = Some(value.parse()?),
                "kind" => filter.kind = Some(value.parse()?),
                "run" => filter.run = Some(id(value)?),
                "call" => filter.call = Some(id(value)?),
                "approval" => filter.approval = Some(id(value)?),
                "grant" => filter.grant = Some(id(value)?),
                "format" => format = value.parse()?,
                "limit" | "after" => {}
                _ => return Err(format!("there is no such parameter; there are: {PARAMETERS}")),
            }
            Ok(())
        };
        set().map_err(|problem| format!("`{name}`: {problem}"))?;
    }
    Ok((filter, format))
}

fn id<Id: FromStr<Err: Display>>(text: &str) -> Result<Id, String> {
    text.parse().map_err(|error| format!("`{text}` is not an id ({error})"))
}
