//! Whether the database and Kafka answer.

use std::time::{Duration, Instant};

use brooklet_control::Control;

pub(crate) const DATABASE_PATIENCE: Duration = Duration::from_secs(5);

/// The latest check of the database and Kafka.
#[derive(Default)]
pub(crate) struct Readiness(tokio::sync::Mutex<Option<Troubles>>);

#[derive(Clone)]
pub(crate) struct Troubles {
    pub(crate) database: Option<String>,
    pub(crate) kafka: Option<String>,
    found_at: Instant,
}

/// Callers that overlap share one check, so that those with no token cannot pile up work.
pub(crate) async fn troubles(control: &Control, readiness: &Readiness) -> Troubles {
    let asked_at = Instant::now();
    let mut latest = readiness.0.lock().await;
    if let Some(fresh) = latest.as_ref().filter(|latest| latest.found_at > asked_at) {
        return fresh.clone();
    }
    let (database, kafka) = tokio::join!(
        tokio::time::timeout(DATABASE_PATIENCE, control.catalog.change_counter()),
        control.kafka(|cluster| cluster.topics()),
    );
    let database = database.unwrap_or(Err(brooklet_catalog::Error::Silent));
    let troubles = Troubles {
        database: database.err().map(|error| error.to_string()),
        kafka: kafka.err().map(|error| error.to_string()),
        found_at: Instant::now(),
    };
    latest.insert(troubles).clone()
}
