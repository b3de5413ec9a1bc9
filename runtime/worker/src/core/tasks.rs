//! All the tasks that a worker owns, and the revision that they run.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use brooklet_engine::function::Function;
use brooklet_engine::{Output, Setup};
use brooklet_kafka::{Fetched, Partition};
use brooklet_record::time::Time;

use super::configs::Configs;
use super::error::Result;
use super::input::Input;
use super::protocol::{Loaded, TimeSlice};
use super::restore::{Restored, RestoringTask};
use super::revision::{Revision, TaskId};
use super::task::ActiveTask;
use crate::Orders;

pub(super) struct Tasks {
    pub(super) revision: Arc<Revision>,
    pub(super) configs: Configs,
    /// The most that the producer may put in a batch of several records.
    pub(super) batch_bytes: usize,
    setup: Arc<Setup>,
    functions: Vec<Box<dyn Function>>,
    pub(super) orders: Arc<Orders>,
    pub(super) active: BTreeMap<TaskId, ActiveTask>,
    pub(super) restoring: BTreeMap<TaskId, RestoringTask>,
    /// Something may have changed since the last commit.
    pub(super) is_dirty: bool,
    /// The tasks that have yet to have their turn, before any has another.
    round: VecDeque<TaskId>,
}

impl Tasks {
    pub(super) fn new(
        Loaded { revision, functions, topics }: Loaded,
        orders: Arc<Orders>,
    ) -> Tasks {
        let configs = Configs::new(&revision, topics);
        let (setup, batch_bytes) = (
            Arc::new(revision.setup(configs.sink_rules(&revision))),
            configs.batch_bytes(&revision),
        );
        let (active, restoring, is_dirty, round) = Default::default();
        Tasks {
            revision,
            configs,
            batch_bytes,
            setup,
            functions,
            orders,
            active,
            restoring,
            is_dirty,
            round,
        }
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = (&Partition, &Input)> {
        self.active.values().flat_map(|active| &active.inputs)
    }

    /// Those that read a table's topic.
    pub(super) fn of_tables(&self) -> impl Iterator<Item = &ActiveTask> {
        self.active.values().filter(|active| reads_table(&self.revision, active))
    }

    pub(super) fn activate(&mut self, id: TaskId, restored: Restored, now: Time) -> Result {
        let active = ActiveTask::new(id, (&self.revision, &self.setup), restored, now)?;
        self.active.insert(id, active);
        Ok(())
    }

    /// Saves its committed state, so that a later restore here replays only what others add.
    pub(super) fn give_up(&mut self, id: TaskId) {
        self.active.remove(&id).into_iter().for_each(|active| active.store.close());
        self.restoring.remove(&id);
    }

    /// Returns whether that took a restore further.
    pub(super) fn deliver(&mut self, run: Fetched) -> Result<bool> {
        let partition = (run.topic.clone(), run.partition);
        if let Some(task) = self.restoring.values_mut().find(|task| task.changelog == partition) {
            let before = task.position;
            return task.apply(&run).map(|()| task.position > before);
        }
        // Two sources may read one topic.
        let fetches =
            |it: &&mut ActiveTask| it.inputs.get(&partition).is_some_and(|it| it.is_fetching);
        let mut readers = self.active.values_mut().filter(fetches).peekable();
        while let Some(active) = readers.next() {
            if readers.peek().is_none() {
                active.enqueue(&partition, run);
                break;
            }
            active.enqueue(&partition, run.clone());
        }
        Ok(false)
    }

    /// A revision that some task's checkpoint or input names, and that this worker lacks.
    pub(super) fn awaited_revision(&self) -> Option<u64> {
        let restored = self.restoring.values().filter(|task| task.remaining() == 0);
        let inputs = self.active.values().map(|active| active.newest_input);
        let newest = restored.map(RestoringTask::revision).chain(inputs).max();
        newest.filter(|newest| *newest > self.revision.number)
    }

    /// Whether any task has begun something and not finished it; or with `feeds`, has input too.
    pub(super) fn has_work(&self, feeds: bool) -> bool {
        let has_work = |it: &ActiveTask| it.task.has_work() || (feeds && it.has_input());
        !self.orders.paused && self.active.values().any(has_work)
    }

    /// Lets the next task of the round do a piece of work. Returns whether the round goes on.
    pub(super) fn work(
        &mut self,
        (feeds, most_bytes): (bool, usize),
        slice: &TimeSlice<'_>,
        output: &mut Output,
    ) -> Result<bool> {
        if self.round.is_empty() {
            self.round.extend(self.active.keys());
        }
        if let Some(active) = self.round.pop_front().and_then(|id| self.active.get_mut(&id)) {
            let (failed, late) = (output.failed.len(), output.late.len());
            if feeds && !active.task.has_work() && active.has_input() {
                self.is_dirty = true;
                if reads_table(&self.revision, active) {
                    active.level_at.get_or_insert(slice.now);
                }
                active.feed(most_bytes, slice.now, output)?;
            }
            if active.task.has_work() {
                self.is_dirty = true;
                active.work(&mut self.functions, slice, output)?;
            }
            let rejected = output.failed[failed..].iter_mut().chain(&mut output.late[late..]);
            rejected.for_each(|rejected| self.revision.sign(rejected, active.id));
        }
        Ok(!self.round.is_empty())
    }

    /// Takes every task back to the last commit. None is then fetching anything.
    pub(super) fn roll_back(&mut self, now: Time) -> Result {
        for active in self.active.values_mut() {
            active.roll_back((&self.revision, &self.setup), now)?;
        }
        self.is_dirty = false;
        Ok(())
    }

    /// Tells the sinks what their topics take now. Nothing may be uncommitted.
    pub(super) fn reconfigure(&mut self, now: Time) -> Result {
        assert!(!self.is_dirty, "a task is rebuilt from its last checkpoint");
        self.setup = Arc::new(self.revision.setup(self.configs.sink_rules(&self.revision)));
        (self.batch_bytes, self.configs.has_changed) =
            (self.configs.batch_bytes(&self.revision), false);
        let code = (&*self.revision, &self.setup);
        self.active.values_mut().try_for_each(|active| active.rebuild_task(code, now))
    }

    pub(super) fn changed_bytes(&self) -> usize {
        self.active.values().map(|active| active.store.changed_bytes()).sum()
    }

    /// Goes on with another revision, from the commit that has just been made.
    pub(super) fn revise(&mut self, loaded: Loaded, now: Time) -> Result {
        assert!(!self.is_dirty, "a task is rebuilt from its last checkpoint");
        let earlier = std::mem::replace(self, Tasks::new(loaded, self.orders.clone()));
        // The stages are the same, but a file may list them in another order.
        let id_of = |changelog: &Partition| {
            self.revision.task_of(changelog).expect("revisions of one layout have the same stages")
        };
        self.restoring.extend(earlier.restoring.into_values().map(|it| (id_of(&it.changelog), it)));
        self.active.extend(earlier.active.into_values().map(|it| (id_of(&it.changelog), it)));
        self.active.iter_mut().try_for_each(|(id, active)| {
            active.id = *id;
            active.rebuild_task((&self.revision, &self.setup), now)
        })
    }
}

fn reads_table(revision: &Revision, active: &ActiveTask) -> bool {
    revision.plan.source_of(active.id.0).is_some_and(|source| source.table)
}
