//! Why something that was asked of the control plane was not done.

use std::collections::BTreeSet;
use std::fmt;

use brooklet_plan::Conflict;
use brooklet_plan::definition::Problems;

use crate::types::LineError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The request cannot be read.
    Malformed,
    /// It is beyond the caller's scope.
    Forbidden,
    NotFound,
    /// It clashes with what there is.
    Conflict,
    /// It was meant for something that has changed since.
    Stale,
    /// It can be read, and has mistakes.
    Invalid,
    /// The node is doing as much of this as it may.
    Busy,
    /// The database, Kafka or the schema registry does not answer.
    Unavailable,
    Internal,
}

#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Error {
    pub kind: ErrorKind,
    /// What is wrong, and what to do about it.
    pub detail: String,
    pub particulars: Box<Particulars>,
}

/// What a client may want apart from the words.
#[derive(Debug, Default)]
pub struct Particulars {
    /// Each mistake in a file.
    pub errors: Vec<LineError>,
    /// Why a changed pipeline cannot keep its state.
    pub conflicts: Vec<String>,
    /// The steps whose state, were it dropped, would end those conflicts.
    pub drop_state: Vec<String>,
    /// What a reset could not read again.
    pub gone: Vec<String>,
    /// The pipelines that use what was to be deleted.
    pub used_by: Vec<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, detail: impl fmt::Display) -> Error {
        Error::with(kind, detail, Particulars::default())
    }

    fn with(kind: ErrorKind, detail: impl fmt::Display, particulars: Particulars) -> Error {
        Error { kind, detail: detail.to_string(), particulars: Box::new(particulars) }
    }

    /// `kind` is such as `module` or `registered topic`.
    pub fn not_found(kind: &str, name: &str) -> Error {
        Error::new(ErrorKind::NotFound, format!("there is no {kind} {name:?}"))
    }

    /// `what` is such as `the pipeline`.
    pub fn mistakes(what: &str, errors: Vec<LineError>) -> Error {
        let detail = match errors.len() {
            1 => format!("{what} has a mistake"),
            count => format!("{what} has {count} mistakes"),
        };
        Error::with(ErrorKind::Invalid, detail, Particulars { errors, ..Particulars::default() })
    }

    pub fn in_definition(what: &str, problems: &Problems) -> Error {
        Error::mistakes(what, problems.as_slice().iter().map(LineError::from).collect())
    }

    pub(crate) fn input_is_gone(gone: Vec<String>) -> Error {
        let detail = format!(
            "a reset could not read again all that the pipeline has read: {}. Results would then \
             lack those records. To reset even so, add --force (?force=true)",
            gone.join("; ")
        );
        Error::with(ErrorKind::Conflict, detail, Particulars { gone, ..Particulars::default() })
    }

    pub(crate) fn conflicts(revision: u64, conflicts: Vec<Conflict>) -> Error {
        let drop_state = Vec::from_iter(steps_to_drop(&conflicts));
        let conflicts = Vec::from_iter(conflicts.into_iter().map(|conflict| conflict.reason));
        let remedy = match &drop_state[..] {
            [] => "To clear it and read the input again, deploy with --reset (?reset=true)".into(),
            steps => format!(
                "To give up only that, deploy with --drop-state {} (?drop_state={}); to clear all \
                 and read the input again, with --reset (?reset=true)",
                steps.join(" --drop-state "),
                steps.join("&drop_state=")
            ),
        };
        let reasons = conflicts.join("; ");
        let detail =
            format!("the state of revision {revision} cannot be kept: {reasons}. {remedy}");
        Error::with(
            ErrorKind::Conflict,
            detail,
            Particulars { conflicts, drop_state, ..Particulars::default() },
        )
    }
}

/// The steps whose state would have to be dropped. Empty if only a reset helps.
pub(crate) fn steps_to_drop(conflicts: &[Conflict]) -> BTreeSet<String> {
    conflicts
        .iter()
        .map(|conflict| conflict.step.clone())
        .collect::<Option<_>>()
        .unwrap_or_default()
}

impl From<&brooklet_plan::definition::Problem> for LineError {
    fn from(problem: &brooklet_plan::definition::Problem) -> LineError {
        LineError { line: problem.line, message: problem.message.clone() }
    }
}

impl From<brooklet_catalog::Error> for Error {
    fn from(error: brooklet_catalog::Error) -> Error {
        use brooklet_catalog::Error::*;
        let kind = match error {
            InUse { .. } | Stock(_) | ConcurrentChange => ErrorKind::Conflict,
            Unreachable { .. } | Refused { .. } | Silent | Database(_) => ErrorKind::Unavailable,
            Url(_) | Newer(_) | Damaged(_) => ErrorKind::Internal,
        };
        let used_by = if let InUse { users, .. } = &error { users.clone() } else { Vec::new() };
        Error::with(kind, error, Particulars { used_by, ..Particulars::default() })
    }
}

impl From<brooklet_kafka::Error> for Error {
    fn from(error: brooklet_kafka::Error) -> Error {
        Error::new(
            if error.is_users_mistake() { ErrorKind::Invalid } else { ErrorKind::Unavailable },
            error,
        )
    }
}

impl From<brooklet_registry::Error> for Error {
    fn from(error: brooklet_registry::Error) -> Error {
        match error {
            brooklet_registry::Error::Refused(_) => Error::new(ErrorKind::Invalid, error),
            brooklet_registry::Error::Unavailable(_) => Error::new(ErrorKind::Unavailable, error),
        }
    }
}
