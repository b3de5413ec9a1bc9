//! The latest records of the topics that someone is looking at.
//!
//! One task reads a topic for all viewers, so many open pages cost Kafka no more than one, and a
//! broker that is down does not hold up the rest of a page.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use brooklet_control::blocking::blocking;
use brooklet_control::{Control, topic_formats};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout_at};

use super::results::Table;

const ROWS: usize = 12;
const READ_EVERY: Duration = Duration::from_secs(1);
const READ_FOR: Duration = Duration::from_secs(5);
const FIRST_READ_PATIENCE: Duration = Duration::from_secs(1);

type Latest = Option<Arc<Result<Table, String>>>;

pub(crate) struct LatestResults {
    topics: Mutex<HashMap<String, Watched>>,
    reads: Semaphore,
}

struct Watched {
    latest: watch::Receiver<Latest>,
    asked_for: Instant,
}

impl Default for LatestResults {
    fn default() -> LatestResults {
        LatestResults { topics: Mutex::default(), reads: Semaphore::new(2) }
    }
}

impl LatestResults {
    fn topics(&self) -> MutexGuard<'_, HashMap<String, Watched>> {
        self.topics.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Forgets the topic if nobody has asked for it lately.
    fn still_wanted(&self, topic: &str) -> bool {
        let mut topics = self.topics();
        let wanted = topics.get(topic).is_some_and(|it| it.asked_for.elapsed() < READ_FOR);
        if !wanted {
            topics.remove(topic);
        }
        wanted
    }
}

/// None for a topic whose first read is taking a while.
pub(super) async fn of_topics(
    control: &Arc<Control>,
    results: &Arc<LatestResults>,
    topics: Vec<&str>,
) -> Vec<Latest> {
    let deadline = Instant::now() + FIRST_READ_PATIENCE;
    let watched: Vec<_> =
        topics.into_iter().map(|topic| watch_topic(control, results, topic)).collect();
    let mut tables = Vec::new();
    for mut latest in watched {
        drop(timeout_at(deadline, latest.wait_for(Option::is_some)).await);
        tables.push(latest.borrow().clone());
    }
    tables
}

fn watch_topic(
    control: &Arc<Control>,
    results: &Arc<LatestResults>,
    topic: &str,
) -> watch::Receiver<Latest> {
    let asked_for = Instant::now();
    let mut topics = results.topics();
    let watched = topics.entry(topic.into()).or_insert_with(|| {
        let (sender, latest) = watch::channel(None);
        tokio::spawn(keep_reading(control.clone(), results.clone(), topic.into(), sender));
        Watched { latest, asked_for }
    });
    watched.asked_for = asked_for;
    watched.latest.clone()
}

async fn keep_reading(
    control: Arc<Control>,
    results: Arc<LatestResults>,
    topic: String,
    latest: watch::Sender<Latest>,
) {
    loop {
        let turn = results.reads.acquire().await;
        if !results.still_wanted(&topic) {
            return;
        }
        let read = topic_formats::latest_records(&control, &topic, ROWS).await;
        let table = blocking(|| read.map(|it| Table::new(&it)).map_err(|error| error.to_string()));
        latest.send_replace(Some(Arc::new(table.await)));
        drop(turn);
        tokio::time::sleep(READ_EVERY).await;
    }
}
