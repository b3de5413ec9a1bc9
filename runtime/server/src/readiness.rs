//! Whether the database and Kafka answer.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use brooklet_control::Control;
use brooklet_kafka::lock;

const DATABASE_PATIENCE: Duration = Duration::from_secs(5);
const CHECK_EVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Readiness {
    /// When the last check ended. It is locked during one.
    checked_at: tokio::sync::Mutex<Option<Instant>>,
    latest: Mutex<Outages>,
}

/// Why each does not answer.
#[derive(Clone, Default)]
pub(crate) struct Outages {
    pub(crate) database: Option<String>,
    pub(crate) kafka: Option<String>,
}

impl Readiness {
    /// As of a few seconds ago, without waiting.
    pub(crate) fn latest(&self) -> Outages {
        lock(&self.latest).clone()
    }

    /// Callers that overlap share one check, so that those with no token cannot pile up work.
    pub(crate) async fn check(&self, control: &Control) -> Outages {
        let asked_at = Instant::now();
        let mut checked_at = self.checked_at.lock().await;
        if checked_at.is_none_or(|at| at <= asked_at) {
            let (database, kafka) = tokio::join!(
                tokio::time::timeout(DATABASE_PATIENCE, control.catalog.change_counter()),
                control.kafka(|cluster| cluster.describe(Some(&[]))),
            );
            let database = database.unwrap_or(Err(brooklet_catalog::Error::Silent));
            *lock(&self.latest) = Outages {
                database: database.err().map(|error| error.to_string()),
                kafka: kafka.err().map(|error| error.to_string()),
            };
            *checked_at = Some(Instant::now());
        }
        self.latest()
    }

    pub(crate) async fn keep_checking(self: Arc<Self>, control: Arc<Control>) {
        loop {
            self.check(&control).await;
            tokio::time::sleep(CHECK_EVERY).await;
        }
    }
}
