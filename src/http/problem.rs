//! Errors as RFC 9457 problem documents, each with a stable `code`.

use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpResponse, ResponseError};
use schemars::JsonSchema;
use serde::Serialize;

use crate::domain::{ApprovalState, PersonId, SessionId, Settlement};
use crate::machine::AnswerRefusal;
use crate::runtime::Refusal;
use crate::store::StoreError;

pub const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    status: StatusCode,
    code: &'static str,
    detail: String,
    more: Particulars,
    /// In seconds.
    retry_after: u64,
}

/// An error, as RFC 9457 has it.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub struct Document {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// Stable, for programs.
    code: &'static str,
    /// The cause, for people.
    detail: String,
    #[serde(flatten)]
    more: Particulars,
}

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
struct Particulars {
    /// With `session_closed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    successor: Option<SessionId>,
    /// With `already_settled`.
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<ApprovalState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    answered_by: Option<PersonId>,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl ToString) -> Self {
        Self {
            status,
            code,
            detail: detail.to_string(),
            more: Particulars::default(),
            retry_after: 1,
        }
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", detail)
    }

    pub fn forbidden(detail: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", detail)
    }

    pub fn not_found(what: &'static str) -> Self {
        Refusal::NotFound(what).into()
    }
}

pub fn method_not_allowed(allowed: &str) -> HttpResponse {
    let problem = Problem::new(
        StatusCode::METHOD_NOT_ALLOWED,
        "method_not_allowed",
        format!("this route takes {allowed}"),
    );
    let mut response = problem.error_response();
    if let Ok(allowed) = HeaderValue::from_str(allowed) {
        response.headers_mut().insert(header::ALLOW, allowed);
    }
    response
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        let document = Document {
            r#type: "about:blank",
            title: self.status.canonical_reason().unwrap_or_default(),
            status: self.status.as_u16(),
            code: self.code,
            detail: self.detail.clone(),
            more: self.more.clone(),
        };
        let mut response = HttpResponse::build(self.status);
        match self.status {
            StatusCode::UNAUTHORIZED => {
                response.insert_header((header::WWW_AUTHENTICATE, "Bearer"))
            }
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                response.insert_header((header::RETRY_AFTER, self.retry_after))
            }
            _ => &mut response,
        };
        response.content_type(MEDIA_TYPE).json(document)
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let (status, code) = match &refusal {
            Refusal::NotFound(_) => (StatusCode::NOT_FOUND, "not_found"),
            Refusal::NotGrantable(_) => (StatusCode::BAD_REQUEST, "not_grantable"),
            Refusal::Answer(AnswerRefusal::NotOffered(_) | AnswerRefusal::NeedsText) => {
                (StatusCode::BAD_REQUEST, "not_offered")
            }
            Refusal::Answer(AnswerRefusal::Voted(_)) => (StatusCode::CONFLICT, "already_voted"),
            Refusal::Answer(AnswerRefusal::NotEntitled(_) | AnswerRefusal::AlwaysNotTheirs(_)) => {
                (StatusCode::FORBIDDEN, "not_entitled")
            }
            Refusal::Answer(AnswerRefusal::Settled(_)) => (StatusCode::CONFLICT, "already_settled"),
            Refusal::Answer(AnswerRefusal::Damaged) => (StatusCode::CONFLICT, "park_damaged"),
            Refusal::BadReminder(_) => (StatusCode::BAD_REQUEST, "bad_reminder"),
            Refusal::CannotFire(_) => (StatusCode::CONFLICT, "cannot_fire"),
            Refusal::TooFast { .. } => (StatusCode::TOO_MANY_REQUESTS, "rate_limited"),
            Refusal::RunEnded => (StatusCode::CONFLICT, "run_ended"),
            Refusal::Closed(_) => (StatusCode::CONFLICT, "session_closed"),
            Refusal::QueueFull(_) => (StatusCode::TOO_MANY_REQUESTS, "queue_full"),
            Refusal::Overloaded(_) => (StatusCode::SERVICE_UNAVAILABLE, "overloaded"),
            Refusal::KeyReused => (StatusCode::UNPROCESSABLE_ENTITY, "idempotency_key_reused"),
            Refusal::Store(StoreError::Damaged(_)) => {
                (StatusCode::INTERNAL_SERVER_ERROR, "record_damaged")
            }
            Refusal::Store(_) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        };
        let mut problem = Self::new(status, code, &refusal);
        if let Refusal::TooFast { pause, .. } = &refusal {
            problem.retry_after += pause.as_secs();
        }
        if let Refusal::Closed(successor) = &refusal {
            problem.more.successor = Some(*successor);
        }
        if let Refusal::Answer(AnswerRefusal::Settled(settlement)) = refusal {
            problem.more.state = Some(settlement.state());
            if let Settlement::Answered(answer) = settlement {
                problem.more.answered_by = Some(answer.by);
            }
        }
        problem
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Refusal::Store(error).into()
    }
}
