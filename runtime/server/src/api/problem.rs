//! The one error type of all handlers.

use std::fmt;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use brooklet_control::types::ProblemDetails;
use brooklet_control::{Error as ControlError, ErrorKind, Particulars};

pub(super) const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Debug)]
pub(crate) struct Problem {
    pub(crate) status: StatusCode,
    details: Box<ProblemDetails>,
}

/// What came of a change, in words for the audit trail. It goes with a response, as an extension.
#[derive(Clone)]
pub(super) struct Outcome(pub(super) String);

impl Problem {
    pub(crate) fn new(status: StatusCode, detail: impl fmt::Display) -> Problem {
        let details = ProblemDetails {
            title: status.canonical_reason().unwrap_or_default().into(),
            status: status.as_u16(),
            detail: detail.to_string(),
            ..ProblemDetails::default()
        };
        Problem { status, details: Box::new(details) }
    }

    pub(crate) fn bad_request(detail: impl fmt::Display) -> Problem {
        Problem::new(StatusCode::BAD_REQUEST, detail)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.details.detail)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        if self.status == StatusCode::INTERNAL_SERVER_ERROR {
            tracing::error!("a request failed: {self}");
        }
        let outcome = Extension(Outcome(self.details.detail.clone()));
        (self.status, [(CONTENT_TYPE, MEDIA_TYPE)], outcome, Json(self.details)).into_response()
    }
}

impl<E: Into<ControlError>> From<E> for Problem {
    fn from(error: E) -> Problem {
        let ControlError { kind, detail, particulars } = error.into();
        let Particulars { errors, conflicts, drop_state, gone, used_by } = *particulars;
        let status = match kind {
            ErrorKind::Malformed => StatusCode::BAD_REQUEST,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::Stale => StatusCode::PRECONDITION_FAILED,
            ErrorKind::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::Busy => StatusCode::TOO_MANY_REQUESTS,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let details = *Problem::new(status, detail).details;
        Problem {
            status,
            details: Box::new(ProblemDetails {
                errors,
                conflicts,
                drop_state,
                gone,
                used_by,
                ..details
            }),
        }
    }
}
