//! Carries out a move on Kafka. Every call blocks.

use std::collections::BTreeMap;
use std::time::Duration;

use brooklet_engine::TaskError;
use brooklet_engine::function::Function;
use brooklet_engine::state::StateError;
use brooklet_kafka::{Cluster, Mark, Partition, Producer, Reader};
use brooklet_record::batch::Row;
use brooklet_store::Stores;

use crate::core::LocalStore;
use crate::internal_message_bytes;
use crate::mover::{MoveOrder, MoveProgress, Mover};

const READ_WAIT: Duration = Duration::from_millis(100);
const READ_RECORDS: usize = 8192;
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
const ENTRIES_BETWEEN_REPORTS: u64 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum MoveError {
    #[error("the move is no longer wanted")]
    Unwanted,
    /// Another attempt may do better.
    #[error("{0}")]
    Passing(String),
    #[error("{0}")]
    Final(String),
}

/// Told often how far the move has come. An error ends it.
pub(crate) type Observe<'a> = &'a mut dyn FnMut(MoveProgress) -> Result<(), MoveError>;

pub struct StateMove {
    mover: Mover,
    cluster: Cluster,
    reader: Reader,
    /// The offsets of each changelog that have yet to be read, of those that it had at the start.
    unread: BTreeMap<Partition, std::ops::Range<i64>>,
    seal: Option<u64>,
}

impl StateMove {
    /// `seal` is the id of the order to seal, if an earlier attempt has given it.
    pub fn begin(
        order: MoveOrder,
        seal: Option<u64>,
        cluster: Cluster,
        stores: &Stores,
    ) -> Result<StateMove, MoveError> {
        let group = order.to.layout.group();
        let open = |role: &str| match stores.task(&format!("{group}.move/{role}")) {
            Ok(store) => Ok(Box::new(store) as Box<dyn LocalStore>),
            Err(error) => Err(MoveError::Passing(error.to_string())),
        };
        let mover = Mover::new(order, [open("copy")?, open("pool")?])?;
        let changelogs = Vec::from_iter(mover.open_changelogs().cloned());
        let starts = cluster.offsets(&changelogs, Mark::Beginning)?;
        let ends = cluster.offsets(&changelogs, Mark::End)?;
        let mut reader = cluster.reader()?;
        reader.start(&starts);
        let unread = ends.into_iter().map(|(it, end)| (it.clone(), starts[&it]..end)).collect();
        Ok(StateMove { mover, cluster, reader, unread, seal })
    }

    /// Reads what the changelogs held at the start. The progress is in offsets.
    pub fn copy(&mut self, observe: Observe<'_>) -> Result<(), MoveError> {
        let total = self.unread_offsets();
        while self.unread_offsets() > 0 {
            observe(MoveProgress { done: total.saturating_sub(self.unread_offsets()), total })?;
            self.read()?;
        }
        Ok(())
    }

    /// Reads on until every task has been sealed. The progress is in tasks.
    pub fn drain(&mut self, seal: u64, observe: Observe<'_>) -> Result<(), MoveError> {
        self.seal = Some(seal);
        while self.mover.open_changelogs().next().is_some() {
            observe(self.mover.drained())?;
            self.read()?;
        }
        Ok(())
    }

    /// Fills the later changelogs. The progress is in entries.
    pub fn write(
        self,
        functions: &mut [Box<dyn Function>],
        observe: Observe<'_>,
    ) -> Result<(), MoveError> {
        let StateMove { mover, cluster, reader, .. } = self;
        drop(reader);
        let mut producer =
            Producer::new(cluster.access(), None, internal_message_bytes(), WRITE_TIMEOUT)?;
        let (mut progress, now) =
            (MoveProgress { done: 0, total: mover.entries() }, brooklet_kafka::now());
        // The engine's errors have no room for these two kinds.
        let (mut ended, mut refused) = (Ok(()), Ok(()));
        let stop = || StateError::Store("the move has ended".into());
        let written = mover.write(
            (functions, now),
            &mut || {
                if progress.done.is_multiple_of(ENTRIES_BETWEEN_REPORTS) {
                    ended = observe(progress);
                }
                progress.done += 1;
                ended.as_ref().map_err(|_| stop()).copied()
            },
            &mut |(topic, number), key, value| {
                let row = Row { key: Some(key), value: Some(value), ..Row::default() };
                refused = producer.send(topic, Some(*number), now.0, &row);
                refused.as_ref().map_err(|_| stop()).copied()
            },
        );
        ended?;
        refused?;
        written?;
        Ok(producer.flush()?)
    }

    fn unread_offsets(&self) -> u64 {
        self.unread
            .values()
            .map(|offsets| (offsets.end - offsets.start).max(0).unsigned_abs())
            .sum()
    }

    fn read(&mut self) -> Result<(), MoveError> {
        for run in self.reader.read(READ_WAIT, READ_RECORDS)? {
            self.mover.read(&run, self.seal)?;
            let unread = self.unread.entry((run.topic, run.partition));
            unread.and_modify(|offsets| offsets.start = run.next.offset);
        }
        Ok(())
    }
}

impl From<brooklet_kafka::Error> for MoveError {
    fn from(error: brooklet_kafka::Error) -> MoveError {
        match error.is_users_mistake() {
            true => MoveError::Final(error.to_string()),
            false => MoveError::Passing(error.to_string()),
        }
    }
}

impl From<TaskError> for MoveError {
    fn from(error: TaskError) -> MoveError {
        match error {
            TaskError::State(StateError::Store(_)) => MoveError::Passing(error.to_string()),
            _ => MoveError::Final(error.to_string()),
        }
    }
}
