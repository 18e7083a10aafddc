//! The stable codes of errors.

use actix_web::http::StatusCode;

crate::domain::keywords! {
    Code {
        AlreadySettled = "already_settled",
        AlreadyVoted = "already_voted",
        BadAgent = "bad_agent",
        BadReminder = "bad_reminder",
        BadRequest = "bad_request",
        BadSignature = "bad_signature",
        BodyTooLarge = "body_too_large",
        BodyTooSlow = "body_too_slow",
        CannotFire = "cannot_fire",
        Forbidden = "forbidden",
        IdempotencyKeyReused = "idempotency_key_reused",
        MethodNotAllowed = "method_not_allowed",
        NotEntitled = "not_entitled",
        NotFound = "not_found",
        NotGrantable = "not_grantable",
        NotOffered = "not_offered",
        Overloaded = "overloaded",
        ParkDamaged = "park_damaged",
        QueueFull = "queue_full",
        RateLimited = "rate_limited",
        RecordDamaged = "record_damaged",
        RunEnded = "run_ended",
        SessionClosed = "session_closed",
        TooManyWaiters = "too_many_waiters",
        Unauthorized = "unauthorized",
        Unavailable = "unavailable",
        UnknownAgent = "unknown_agent",
        WrongHost = "wrong_host",
    }
}

impl Code {
    pub fn status(self) -> StatusCode {
        match self {
            Self::AlreadySettled
            | Self::AlreadyVoted
            | Self::CannotFire
            | Self::ParkDamaged
            | Self::RunEnded
            | Self::SessionClosed => StatusCode::CONFLICT,
            Self::BadAgent
            | Self::BadReminder
            | Self::BadRequest
            | Self::NotGrantable
            | Self::NotOffered
            | Self::UnknownAgent => StatusCode::BAD_REQUEST,
            Self::BadSignature | Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::BodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::BodyTooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Forbidden | Self::NotEntitled => StatusCode::FORBIDDEN,
            Self::IdempotencyKeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::Overloaded | Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Self::QueueFull | Self::RateLimited | Self::TooManyWaiters => {
                StatusCode::TOO_MANY_REQUESTS
            }
            Self::RecordDamaged => StatusCode::INTERNAL_SERVER_ERROR,
            Self::WrongHost => StatusCode::MISDIRECTED_REQUEST,
        }
    }
}
