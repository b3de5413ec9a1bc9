//! The one error type of all handlers.

use std::fmt;

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

use super::types::{LineError, ProblemDetails};
use crate::library::LibraryError;

pub(super) const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Debug)]
pub(crate) struct Problem {
    pub(crate) status: StatusCode,
    details: Box<ProblemDetails>,
}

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

    /// `kind` is such as `module` or `registered topic`.
    pub(crate) fn not_found(kind: &str, name: &str) -> Problem {
        Problem::new(StatusCode::NOT_FOUND, format!("there is no {kind} {name:?}"))
    }

    /// `what` is such as `the pipeline`.
    pub(crate) fn mistakes(what: &str, errors: Vec<LineError>) -> Problem {
        let detail = match errors.len() {
            1 => format!("{what} has a mistake"),
            count => format!("{what} has {count} mistakes"),
        };
        let mut problem = Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail);
        problem.details.errors = errors;
        problem
    }

    pub(crate) fn in_definition(
        what: &str,
        problems: &brooklet_plan::definition::Problems,
    ) -> Problem {
        Problem::mistakes(what, problems.as_slice().iter().map(LineError::from).collect())
    }

    pub(crate) fn errors(&self) -> &[LineError] {
        &self.details.errors
    }

    pub(crate) fn conflicts(revision: u64, conflicts: Vec<String>) -> Problem {
        let detail = format!(
            "the state of revision {revision} cannot be kept: {}. \
             To clear it and read the input again, deploy with --reset (?reset=true)",
            conflicts.join("; ")
        );
        let mut problem = Problem::new(StatusCode::CONFLICT, detail);
        problem.details.conflicts = conflicts;
        problem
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
        (self.status, [(CONTENT_TYPE, MEDIA_TYPE)], Json(self.details)).into_response()
    }
}

impl From<&brooklet_plan::definition::Problem> for LineError {
    fn from(problem: &brooklet_plan::definition::Problem) -> LineError {
        LineError { line: problem.line, message: problem.message.clone() }
    }
}

impl From<brooklet_catalog::Error> for Problem {
    fn from(error: brooklet_catalog::Error) -> Problem {
        use brooklet_catalog::Error::*;
        let status = match error {
            InUse { .. } | Stock(_) | ConcurrentChange => StatusCode::CONFLICT,
            Unreachable { .. } | Refused { .. } | Silent | Database(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Url(_) | Newer(_) | Damaged(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let mut problem = Problem::new(status, &error);
        if let InUse { users, .. } = error {
            problem.details.used_by = users;
        }
        problem
    }
}

impl From<brooklet_kafka::Error> for Problem {
    fn from(error: brooklet_kafka::Error) -> Problem {
        if error.is_users_mistake() {
            Problem::new(StatusCode::UNPROCESSABLE_ENTITY, error)
        } else {
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, error)
        }
    }
}

impl From<LibraryError> for Problem {
    fn from(error: LibraryError) -> Problem {
        match error {
            LibraryError::Catalog(error) => error.into(),
            LibraryError::Kafka(error) => error.into(),
            LibraryError::Sandbox(error @ brooklet_sandbox::Error::Runtime(_)) => {
                Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error)
            }
            refusal => Problem::new(StatusCode::UNPROCESSABLE_ENTITY, refusal),
        }
    }
}
