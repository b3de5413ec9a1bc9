//! What keeps a worker from simply going on, by how much it must give up.

use brooklet_engine::TaskError;
use brooklet_engine::state::StateError;
use brooklet_kafka::Error as KafkaError;

#[derive(Debug)]
pub(crate) enum WorkerError {
    /// The transaction did not commit. It is aborted, and tasks go back to the last commit.
    Abortable(String),
    /// A topic will not take some records, so it is aborted too. Those that the broker named are
    /// given by their fingerprints.
    RecordsRefused { topic: String, cause: String, records: Vec<(u64, String)> },
    /// The clients are in doubt. The worker makes new ones, and restores its tasks.
    Restartable(String),
    /// The pipeline fails until someone changes something.
    Fatal(String),
    /// The same, because of the records that failed at a step.
    StepFailed { step: String, cause: String },
}

pub(crate) type Result<T = (), E = WorkerError> = std::result::Result<T, E>;

impl WorkerError {
    pub(super) fn state_is_lost(topic: &str, how: &str) -> WorkerError {
        WorkerError::Fatal(format!(
            "state is lost: the topic {topic:?} {how}; reset the pipeline to compute it again from its input"
        ))
    }
}

impl From<KafkaError> for WorkerError {
    fn from(error: KafkaError) -> WorkerError {
        match error {
            KafkaError::Refused(cause) => WorkerError::Fatal(cause),
            KafkaError::RecordsRefused { topic, cause, records } => {
                WorkerError::RecordsRefused { topic, cause, records }
            }
            KafkaError::Fenced(cause) => WorkerError::Abortable(cause),
            _ => WorkerError::Restartable(error.to_string()),
        }
    }
}

impl From<brooklet_store::Error> for WorkerError {
    fn from(error: brooklet_store::Error) -> WorkerError {
        WorkerError::Restartable(error.to_string())
    }
}

impl From<TaskError> for WorkerError {
    fn from(error: TaskError) -> WorkerError {
        match &error {
            TaskError::StepFailed { step, .. } => {
                WorkerError::StepFailed { step: step.clone(), cause: error.to_string() }
            }
            TaskError::State(StateError::Store(_)) => WorkerError::Restartable(error.to_string()),
            _ => WorkerError::Fatal(error.to_string()),
        }
    }
}
