//! Moving a pipeline's state into a new generation, with no client and no clock.
//!
//! ```text
//! copy       the earlier changelogs are read into one local store, while the pipeline runs on
//! drain      its tasks are ordered to seal, and each changelog is read up to its sealed checkpoint
//! write      every entry goes to the changelog of its key's new task, and then come the checkpoints
//! ```
//!
//! Nothing of the earlier generation is changed, and nothing reads the later one until the catalog
//! names it. So a move that stops at any point is simply done again, or called off.

mod checkpoints;
mod scratch;

use std::collections::BTreeMap;
use std::sync::Arc;

use brooklet_engine::function::Function;
use brooklet_engine::inspect::StateOwner;
use brooklet_engine::state::{StateError, for_each_entry};
use brooklet_engine::{Division, TaskError, Transfer};
use brooklet_kafka::{Fetched, Partition};
use brooklet_plan::Succession;
use brooklet_record::time::Time;
use serde::{Deserialize, Serialize};

use self::scratch::Scratch;
use crate::changelog::{CHECKPOINT_KEY, Committed, STATE_PREFIX};
use crate::core::LocalStore;
use crate::{Beginning, Revision, TaskId};

/// What is to be moved, and where to.
pub struct MoveOrder {
    pub from: Arc<Revision>,
    pub to: Arc<Revision>,
    pub succession: Succession,
    /// By later source: where it would begin, were it new.
    pub beginnings: Vec<Beginning>,
    /// Earlier steps that may be changed as they are only while they hold nothing.
    pub found_empty: Vec<String>,
}

/// How far a move has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MoveProgress {
    pub done: u64,
    pub total: u64,
}

/// Takes a record for a changelog partition.
pub(crate) type WriteRecord<'a> =
    dyn FnMut(&Partition, &[u8], &[u8]) -> Result<(), StateError> + 'a;

pub(crate) struct Mover {
    order: MoveOrder,
    /// The changelogs whose sealed checkpoint has yet to be read.
    open: BTreeMap<Partition, TaskId>,
    sealed: BTreeMap<TaskId, Committed>,
    /// Every entry, after its task's id.
    copy: Scratch,
    pool: Scratch,
}

fn prefix_of((stage, task): TaskId) -> [u8; 6] {
    let ([a, b], [c, d, e, f]) = ((stage as u16).to_be_bytes(), task.to_be_bytes());
    [a, b, c, d, e, f]
}

fn split_prefix(key: &[u8]) -> (TaskId, &[u8]) {
    let ([a, b, task @ ..], name) = key.split_first_chunk::<6>().expect("the mover wrote it");
    ((u16::from_be_bytes([*a, *b]).into(), u32::from_be_bytes(*task)), name)
}

impl Mover {
    pub(crate) fn new(
        order: MoveOrder,
        stores: [Box<dyn LocalStore>; 2],
    ) -> Result<Mover, TaskError> {
        let [copy, pool] = stores.map(Scratch::new);
        let open = order.from.task_ids().map(|id| (order.from.changelog_of(id), id)).collect();
        Ok(Mover { order, open, sealed: BTreeMap::new(), copy: copy?, pool: pool? })
    }

    /// The changelogs that must still be read.
    pub(crate) fn open_changelogs(&self) -> impl Iterator<Item = &Partition> {
        self.open.keys()
    }

    /// How many tasks are known to have been sealed.
    pub(crate) fn drained(&self) -> MoveProgress {
        let done = self.sealed.len() as u64;
        MoveProgress { done, total: done + self.open.len() as u64 }
    }

    /// How many entries the sealed tasks have.
    pub(crate) fn entries(&self) -> u64 {
        self.sealed.values().map(|task| task.entries).sum()
    }

    /// Takes the next records of a changelog. `seal` is the id of the order, once it is given.
    pub(crate) fn read(&mut self, run: &Fetched, seal: Option<u64>) -> Result<(), TaskError> {
        let changelog = (run.topic.clone(), run.partition);
        let Some(&id) = self.open.get(&changelog) else { return Ok(()) };
        let mut name = prefix_of(id).to_vec();
        for row in run.batch.rows() {
            let key = row.key.unwrap_or_default();
            if let Some(key) = key.strip_prefix(STATE_PREFIX) {
                name.truncate(prefix_of(id).len());
                name.extend_from_slice(key);
                self.copy.set(&name, row.value)?;
            } else if let Some(value) =
                row.value.filter(|_| key == CHECKPOINT_KEY && seal.is_some())
            {
                let committed = Committed::decode(value).map_err(|problem| {
                    TaskError::Halted(format!("the changelog {:?}: {problem}", run.topic))
                })?;
                if committed.seal.sealed_for == seal {
                    self.open.remove(&changelog);
                    self.sealed.insert(id, committed);
                    break;
                }
            }
        }
        Ok(())
    }

    /// Writes the later changelogs, once all the earlier have been read. `functions` are the later
    /// plan's, and `step` is called for each entry that is read.
    pub(crate) fn write(
        mut self,
        (functions, now): (&mut [Box<dyn Function>], Time),
        step: &mut dyn FnMut() -> Result<(), StateError>,
        write: &mut WriteRecord<'_>,
    ) -> Result<(), TaskError> {
        assert!(self.open.is_empty(), "state that may still change cannot be moved");
        let MoveOrder { from, to, succession, found_empty, .. } = &self.order;
        let [earlier, later] = [from, to].map(|it| it.layout.placements(&it.plan));
        let mut transfer = Transfer::new(
            Division { plan: &from.plan, placements: &earlier },
            Division { plan: &to.plan, placements: &later },
            succession,
        );
        let mut written =
            BTreeMap::from_iter(to.task_ids().map(|id| (id, (to.changelog_of(id), 0))));
        let mut key = Vec::new();
        let mut write_entry = |id: TaskId, name: &[u8], value: &[u8]| {
            let (changelog, entries) = written.get_mut(&id).expect("it is the later plan's task");
            STATE_PREFIX.clone_into(&mut key);
            key.extend_from_slice(name);
            *entries += 1;
            write(changelog, &key, value)
        };
        let owners = found_empty.iter().filter_map(|step| StateOwner::of(&from.plan, step));
        let (owners, mut found) = (Vec::from_iter(owners), BTreeMap::<TaskId, u64>::new());
        for_each_entry(&mut self.copy, |key, value| {
            let (id, name) = split_prefix(key);
            *found.entry(id).or_default() += 1;
            step()?;
            match owners.iter().find(|owner| owner.holds(name)) {
                Some(StateOwner { step, .. }) => Err(TaskError::Halted(format!(
                    "step {step:?} has gained state since the deployment found it empty, and that \
                     state would change its meaning; deploy with --drop-state {step}"
                ))),
                None => transfer.carry(id, (name, value), &mut self.pool, &mut write_entry),
            }
        })?;
        for (id, Committed { entries, .. }) in &self.sealed {
            let (found, (topic, number)) = (found.get(id).unwrap_or(&0), from.changelog_of(*id));
            if found != entries {
                return Err(TaskError::Halted(format!(
                    "the topic {topic:?} has {found} of the {entries} entries of partition {number}; \
                     reset the pipeline to compute its state again from its input"
                )));
            }
        }
        transfer.finish(&mut self.pool, functions, now, &mut write_entry)?;

        let mut sealed = vec![Vec::new(); earlier.len()];
        self.sealed.into_iter().for_each(|((stage, _), task)| sealed[stage].push(task));
        let tasks = Vec::from_iter(sealed.iter().map(|it| it.iter().map(|it| &it.task).collect()));
        for (stage, tasks) in transfer.checkpoints(&tasks).into_iter().enumerate() {
            for (number, first) in (0..).zip(self.order.checkpoints(stage, &sealed, tasks)) {
                let (changelog, entries) = &written[&(stage, number)];
                write(
                    changelog,
                    CHECKPOINT_KEY,
                    &Committed { entries: *entries, ..first }.encode(),
                )?;
            }
        }
        Ok(())
    }
}
