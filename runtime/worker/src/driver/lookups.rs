//! Answers a worker's queries, on a thread of their own.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread::{self, Thread};

use brooklet_kafka::{Cluster, Mark, Result, Waker, lock};

use crate::core::protocol::{Answer, Query, QueryId};

pub(super) fn answer(cluster: &Cluster, group: &str, query: &Query) -> Result<Answer> {
    let committed = cluster.group_offsets(group, &query.committed, true)?.into_iter();
    let notes = cluster.group_offsets(group, &query.notes, false)?.into_iter();
    Ok(Answer {
        committed: committed.map(|it| (it.partition, it.offset)).collect(),
        notes: notes.filter_map(|it| Some((it.partition, it.note?))).collect(),
        topics: match query.all_topics {
            true => cluster.describe(None)?,
            false if query.topics.is_empty() => Default::default(),
            false => cluster.describe(Some(&query.topics))?,
        },
        ends: cluster.offsets_where_present(&query.ends, Mark::End)?,
        beginnings: cluster.offsets_where_present(&query.beginnings, Mark::Beginning)?,
        epoch_ends: cluster.epoch_ends(&query.epoch_ends)?,
        configs: cluster.topic_configs(&query.configs)?,
    })
}

#[derive(Default)]
struct Waiting {
    queries: VecDeque<(QueryId, Query)>,
    /// Of the reader in which the worker may be waiting.
    waker: Option<Waker>,
}

/// The thread ends once this is dropped.
pub(super) struct Lookups {
    waiting: Arc<Mutex<Waiting>>,
    thread: Thread,
    pub(super) answers: mpsc::Receiver<(QueryId, Result<Answer>)>,
}

impl Lookups {
    pub(super) fn start(cluster: Cluster, group: String) -> std::io::Result<Lookups> {
        let (waiting, (answered, answers)) = (Arc::<Mutex<Waiting>>::default(), mpsc::channel());
        let watched = Arc::downgrade(&waiting);
        let next =
            |waiting: &Weak<Mutex<Waiting>>| Some(lock(&*waiting.upgrade()?).queries.pop_front());
        let thread = thread::Builder::new().name("lookups".into()).spawn(move || {
            while let Some(query) = next(&watched) {
                let Some((id, query)) = query else {
                    thread::park();
                    continue;
                };
                drop(answered.send((id, answer(&cluster, &group, &query))));
                watched.upgrade().iter().for_each(|it| lock(it).waker.iter().for_each(Waker::wake));
            }
        });
        Ok(Lookups { waiting, thread: thread?.thread().clone(), answers })
    }

    pub(super) fn set_waker(&self, waker: Option<Waker>) {
        lock(&self.waiting).waker = waker;
    }

    pub(super) fn ask(&self, id: QueryId, query: Query) {
        let queries = &mut lock(&self.waiting).queries;
        queries.retain(|((purpose, _), _)| *purpose != id.0);
        queries.push_back((id, query));
        self.thread.unpark();
    }
}

impl Drop for Lookups {
    fn drop(&mut self) {
        self.waiting = Arc::default();
        self.thread.unpark();
    }
}
