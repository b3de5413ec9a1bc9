//! What goes wrong, and whether it is worth another try.

use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Something that was asked for cannot be done, and asking again will not help.
    #[error("{0}")]
    Refused(String),
    /// Kafka did not answer, or failed in a way that may pass.
    #[error("{0}")]
    Unavailable(String),
    /// The group has moved on. The transaction must be aborted, and the producer can then go on.
    #[error("{0}")]
    Fenced(String),
    /// The next record to read has expired, or its log has been truncated or made anew.
    #[error("partition {partition} of {topic:?} no longer has the next record to read")]
    OutOfRange { topic: std::sync::Arc<str>, partition: u32 },
    /// A topic will not take some records. Each that the broker named is given by its fingerprint.
    #[error("{cause}")]
    RecordsRefused { topic: String, cause: String, records: Vec<(u64, String)> },
}

impl Error {
    pub fn is_users_mistake(&self) -> bool {
        matches!(self, Error::Refused(_) | Error::RecordsRefused { .. })
    }

    pub fn no_topic(topic: &str) -> Error {
        Error::Refused(format!("Kafka has no topic {topic:?}"))
    }
}

/// Why one request did not succeed.
#[derive(Debug)]
pub(crate) enum RequestError {
    /// No answer came, so the request may yet take effect.
    Unanswered(String),
    /// The same request may succeed once the right broker has been looked up again.
    Passing(String),
    /// The coordinator is still ending the previous transaction.
    Busy,
    Final(Error),
}

impl RequestError {
    /// Judges a broker's error code. `doing` words the request, to be followed by "failed".
    pub(crate) fn check(code: i16, doing: impl FnOnce() -> String) -> Result<(), RequestError> {
        RequestError::check_with_detail(code, None, doing)
    }

    pub(crate) fn check_with_detail(
        code: i16,
        detail: Option<&str>,
        doing: impl FnOnce() -> String,
    ) -> Result<(), RequestError> {
        use ResponseError as Code;
        let Some(code) = Code::try_from_code(code) else { return Ok(()) };
        let detail = detail.filter(|text| !text.is_empty());
        let detail = detail.map(|it| format!(" ({})", it.replace(char::is_control, " ")));
        let detail = detail.unwrap_or_default();
        let message = format!("{} failed: {}{detail}", doing(), in_words(code));
        Err(match code {
            Code::ConcurrentTransactions => RequestError::Busy,
            Code::IllegalGeneration | Code::UnknownMemberId | Code::RebalanceInProgress => {
                RequestError::Final(Error::Fenced(message))
            }
            Code::InvalidRecord
            | Code::InvalidTimestamp
            | Code::MessageTooLarge
            | Code::RecordListTooLarge
            | Code::InvalidRequiredAcks
            | Code::InvalidGroupId
            | Code::InvalidCommitOffsetSize
            | Code::OffsetMetadataTooLarge
            | Code::InvalidConfig
            | Code::InvalidPartitions
            | Code::InvalidReplicationFactor
            | Code::InvalidRequest
            | Code::PolicyViolation
            | Code::TopicDeletionDisabled
            | Code::UnsupportedVersion
            | Code::InvalidTopicException
            | Code::InvalidTransactionTimeout
            | Code::UnsupportedCompressionType
            | Code::UnsupportedForMessageFormat
            | Code::TopicAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed
            | Code::ClusterAuthorizationFailed => RequestError::Final(Error::Refused(message)),
            _ if code.is_retriable() => RequestError::Passing(message),
            _ => RequestError::Final(Error::Unavailable(message)),
        })
    }

    pub(crate) fn into_error(self) -> Error {
        match self {
            RequestError::Unanswered(cause) | RequestError::Passing(cause) => {
                Error::Unavailable(cause)
            }
            RequestError::Busy => {
                Error::Unavailable("Kafka has not ended an earlier transaction".into())
            }
            RequestError::Final(error) => error,
        }
    }
}

/// `NotEnoughReplicas` becomes "not enough replicas".
fn in_words(code: ResponseError) -> String {
    let spaced = format!("{code:?}").chars().fold(String::new(), |mut words, letter| {
        words.extend(letter.is_uppercase().then_some(' '));
        words.push(letter.to_ascii_lowercase());
        words
    });
    spaced.trim_start().into()
}

/// The time that one operation has, over all its tries.
#[derive(Clone, Copy)]
pub(crate) struct RetryBudget {
    began: Instant,
    total: Duration,
}

impl RetryBudget {
    pub(crate) fn of(total: Duration) -> RetryBudget {
        RetryBudget { began: Instant::now(), total }
    }

    /// Never zero, which a socket would take for no limit.
    pub(crate) fn left(self) -> Duration {
        self.total.saturating_sub(self.began.elapsed()).max(Duration::from_millis(100))
    }

    /// Waits before another try, or gives up. The first waits are short, since a coordinator is
    /// busy for about a millisecond after each commit.
    pub(crate) fn outlast(self, failure: RequestError) -> Result<()> {
        let spent = self.began.elapsed();
        if matches!(failure, RequestError::Final(_)) || spent >= self.total {
            return Err(failure.into_error());
        }
        let shortest =
            Duration::from_micros(if matches!(failure, RequestError::Busy) { 500 } else { 5_000 });
        std::thread::sleep((spent / 4).clamp(shortest, Duration::from_millis(100)));
        Ok(())
    }

    pub(crate) fn repeat<T>(
        self,
        mut attempt: impl FnMut() -> Result<T, RequestError>,
    ) -> Result<T> {
        loop {
            match attempt() {
                Ok(answer) => return Ok(answer),
                Err(failure) => self.outlast(failure)?,
            }
        }
    }
}
