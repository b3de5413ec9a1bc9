//! Why a task cannot go on.

use brooklet_record::wire::Malformed;

use crate::state::StateError;

#[derive(Debug, thiserror::Error)]
pub enum TaskError {
    /// The pipeline must stop until someone changes it.
    #[error("{0}")]
    Halted(String),
    /// The same, because of the records that failed at a step.
    #[error("step {step:?} {cause}")]
    StepFailed { step: String, cause: String },
    #[error(transparent)]
    State(#[from] StateError),
    #[error("a repartition message is unreadable: {0}")]
    Message(Malformed),
}

impl From<Malformed> for TaskError {
    fn from(error: Malformed) -> TaskError {
        TaskError::State(error.into())
    }
}
