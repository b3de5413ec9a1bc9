use std::fmt;

/// What a revision can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Module,
    Topic,
    Window,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Kind::Module => "module",
            Kind::Topic => "topic",
            Kind::Window => "window",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// No variant holds the database's URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database URL {0}; write postgres://USER:PASSWORD@HOST/DATABASE or sqlite://FILE")]
    Url(&'static str),
    /// Trying again may help.
    #[error("cannot reach {place}: {cause}")]
    Unreachable { place: String, cause: String },
    #[error("cannot open {place}: {cause}")]
    Refused { place: String, cause: String },
    #[error(
        "the database was written by a newer release of Brooklet ({0}); \
         run that release, or use another database"
    )]
    Newer(String),
    #[error("the database does not answer")]
    Silent,
    #[error("the database failed: {0}")]
    Database(sqlx::Error),
    #[error("the database holds an entry that cannot be read: {0}")]
    Damaged(String),
    #[error(
        "the {kind} {name:?} is used by {}; delete or change what uses it first",
        name_users(users)
    )]
    InUse { kind: Kind, name: String, users: Vec<String> },
    #[error(
        "{0:?} is a stock module, which cannot be replaced or deleted; \
         upload yours under another name"
    )]
    Stock(String),
    /// The pipeline, or a module that it pins, changed after the caller read it.
    #[error("the pipeline or one of its modules was changed by someone else meanwhile; try again")]
    ConcurrentChange,
}

fn name_users(users: &[String]) -> String {
    let names: Vec<_> = users.iter().map(|name| format!("{name:?}")).collect();
    let plural = if names.len() == 1 { "" } else { "s" };
    format!("the pipeline{plural} {}", names.join(", "))
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Error {
        match error {
            sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => Error::Silent,
            other => Error::Database(other),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Error {
        Error::Damaged(error.to_string())
    }
}

/// SQL's integers are signed, and ours mostly are not.
pub(crate) fn unsigned<T: TryFrom<i64>>(stored: i64) -> Result<T, Error> {
    T::try_from(stored).map_err(|_| Error::Damaged(format!("{stored} is out of range")))
}
