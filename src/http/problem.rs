//! Errors as RFC 9457 problem documents, each with a stable `code`.

use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpResponse, ResponseError};
use schemars::JsonSchema;
use serde::Serialize;

pub use super::code::Code;
use crate::domain::{ApprovalState, PersonId, SessionId, Settlement};
use crate::machine::AnswerRefusal;
use crate::runtime::Refusal;
use crate::store::StoreError;

pub const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    code: Code,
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
    /// For programs. A later release can add others.
    code: Code,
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
    pub fn new(code: Code, detail: impl ToString) -> Self {
        Self { code, detail: detail.to_string(), more: Particulars::default(), retry_after: 1 }
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(Code::BadRequest, detail)
    }

    pub fn forbidden(detail: impl ToString) -> Self {
        Self::new(Code::Forbidden, detail)
    }

    pub fn not_found(what: &'static str) -> Self {
        Refusal::NotFound(what).into()
    }
}

pub fn method_not_allowed(allowed: &str) -> HttpResponse {
    let problem = Problem::new(Code::MethodNotAllowed, format!("this route takes {allowed}"));
    let mut response = problem.error_response();
    if let Ok(allowed) = HeaderValue::from_str(allowed) {
        response.headers_mut().insert(header::ALLOW, allowed);
    }
    response
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        self.code.status()
    }

    fn error_response(&self) -> HttpResponse {
        let document = Document {
            r#type: "about:blank",
            title: self.code.status().canonical_reason().unwrap_or_default(),
            status: self.code.status().as_u16(),
            code: self.code,
            detail: self.detail.clone(),
            more: self.more.clone(),
        };
        let mut response = HttpResponse::build(self.code.status());
        match self.code.status() {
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
        let code = match &refusal {
            Refusal::NotFound(_) => Code::NotFound,
            Refusal::NotGrantable(_) => Code::NotGrantable,
            Refusal::Answer(AnswerRefusal::NotOffered(_) | AnswerRefusal::NeedsText) => {
                Code::NotOffered
            }
            Refusal::Answer(AnswerRefusal::Voted(_)) => Code::AlreadyVoted,
            Refusal::Answer(AnswerRefusal::NotEntitled(_) | AnswerRefusal::AlwaysNotTheirs(_)) => {
                Code::NotEntitled
            }
            Refusal::Answer(AnswerRefusal::Settled(_)) => Code::AlreadySettled,
            Refusal::Answer(AnswerRefusal::Damaged) => Code::ParkDamaged,
            Refusal::BadReminder(_) => Code::BadReminder,
            Refusal::CannotFire(_) => Code::CannotFire,
            Refusal::TooFast { .. } => Code::RateLimited,
            Refusal::RunEnded => Code::RunEnded,
            Refusal::Closed(_) => Code::SessionClosed,
            Refusal::QueueFull(_) => Code::QueueFull,
            Refusal::Overloaded(_) => Code::Overloaded,
            Refusal::KeyReused => Code::IdempotencyKeyReused,
            Refusal::Store(StoreError::Damaged(_)) => Code::RecordDamaged,
            Refusal::Store(_) => Code::Unavailable,
        };
        let mut problem = Self::new(code, &refusal);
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
