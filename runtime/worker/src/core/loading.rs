//! Loading tables before the streams that look into them.
//!
//! At first start a lookup would miss rows that simply have not been read yet. So each stage of a
//! table handles all of its input, in turn, and then says in its notes that it is *loaded*. A stage
//! that waits for it reads what has been sent to it meanwhile, and is then *released*: only now
//! does it read its own source. Its records may be handed past a repartition topic, so the tasks in
//! which they look up must have read theirs too.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_kafka::Partition;
use brooklet_plan::Plan;

use super::error::Result;
use super::interval::Interval;
use super::notes;
use super::protocol::{Answer, Now, Offsets, Purpose, Query};
use super::requests::Requests;
use super::revision::{Revision, TaskId};
use super::task::ActiveTask;
use super::tasks::Tasks;

#[derive(Default)]
pub(super) struct Loading {
    interval: Interval<100>,
    /// The tasks that wait for no other, with how far they must read once that is known. Ends count
    /// only if they were asked for after the task came here.
    targets: BTreeMap<TaskId, Option<Offsets>>,
    /// By held stage, in the same way: how far the tasks of its lookups have yet to read.
    lookups: BTreeMap<usize, Option<Offsets>>,
}

/// What it must read to the end, to be released or else loaded.
fn to_read<'a>(
    active: &'a ActiveTask,
    plan: &Plan,
) -> impl Iterator<Item = &'a Partition> + use<'a> {
    let is_held = active.is_held(plan);
    active.inputs.iter().filter(move |(_, it)| it.is_inbox || !is_held).map(|(it, _)| it)
}

/// The tasks in which a stage's records look up, each with its repartition topic.
fn lookups_of(stage: usize, revision: &Revision) -> impl Iterator<Item = (TaskId, Partition)> {
    let stages = revision.plan.stages[stage].looks_up_in.iter().filter(move |it| **it != stage);
    let ids = stages.flat_map(|it| (0..revision.task_count(*it)).map(move |task| (*it, task)));
    ids.filter_map(|id| Some((id, revision.inbox_of(id)?)))
}

impl Loading {
    fn ask_after_lookups(&self, tasks: &Tasks, query: &mut Query) {
        for (stage, unread) in &self.lookups {
            let all = lookups_of(*stage, &tasks.revision);
            match unread {
                None => query.ends.extend(all.map(|(_, inbox)| inbox)),
                Some(unread) => query.committed.extend(unread.keys().cloned()),
            }
        }
    }

    fn follow_lookups(&mut self, tasks: &Tasks, answer: &Answer) {
        for (stage, unread) in &mut self.lookups {
            let all = Vec::from_iter(lookups_of(*stage, &tasks.revision));
            let end = |(_, inbox): &(_, Partition)| Some((inbox.clone(), *answer.ends.get(inbox)?));
            let unread = unread.get_or_insert_with(|| all.iter().filter_map(end).collect());
            for (id, inbox) in all {
                let here = tasks.active.get(&id).and_then(ActiveTask::inbox);
                let read =
                    here.map(|it| it.position.offset).or(answer.committed.get(&inbox).copied());
                if unread.get(&inbox).is_some_and(|end| read.unwrap_or(0).max(0) >= *end) {
                    unread.remove(&inbox);
                }
            }
        }
    }

    pub(super) fn review(
        &mut self,
        tasks: &mut Tasks,
        requests: &mut Requests,
        now: Now,
    ) -> Result {
        let plan = tasks.revision.plan.clone();
        let is_loading =
            |it: &&ActiveTask| it.is_held(&plan) || (!it.loaded && plan.is_awaited(it.id.0));
        let loading = || tasks.active.values().filter(is_loading);
        let held = loading().filter(|active| active.is_held(&plan));
        let awaited: BTreeSet<usize> =
            held.flat_map(|active| &plan.stages[active.id.0].waits_for).copied().collect();
        if loading().count() > 0
            && !requests.is_asking(Purpose::Loading)
            && self.interval.is_due(now)
        {
            let untargeted = loading().filter(|it| self.targets.get(&it.id) == Some(&None));
            let ends = untargeted.flat_map(|active| to_read(active, &plan)).cloned().collect();
            let notes = notes::to_ask_for(tasks, &awaited);
            let mut query = Query { ends, notes, ..Query::default() };
            self.ask_after_lookups(tasks, &mut query);
            requests.ask(Purpose::Loading, query);
        }
        let Some(answer) = requests.take_answer(Purpose::Loading)? else { return Ok(()) };
        let notes = notes::of_stages(tasks, &awaited, &answer);
        let unloaded = notes.iter().filter(|(_, note)| !note.loaded).map(|((stage, _), _)| *stage);
        let unloaded = BTreeSet::from_iter(unloaded);
        self.follow_lookups(tasks, &answer);
        for active in loading() {
            let waits_for = &plan.stages[active.id.0].waits_for;
            if let Some(target) = self.targets.get_mut(&active.id) {
                let end = |it: &Partition| Some((it.clone(), *answer.ends.get(it)?));
                target.get_or_insert_with(|| to_read(active, &plan).filter_map(end).collect());
            } else if active.released || waits_for.is_disjoint(&unloaded) {
                if active.is_held(&plan) {
                    self.lookups.entry(active.id.0).or_default();
                }
                self.targets.insert(active.id, None);
                self.interval.hasten();
            }
        }
        for active in tasks.active.values_mut().filter(|active| !active.task.has_work()) {
            let Some(Some(target)) = self.targets.get(&active.id) else { continue };
            let is_read = |(partition, end): (&Partition, &i64)| {
                active
                    .inputs
                    .get(partition)
                    .is_none_or(|it| it.position.offset >= *end || it.is_closed())
            };
            let lookups = self.lookups.get(&active.id.0);
            let have_read = lookups.is_none_or(|it| it.as_ref().is_some_and(Offsets::is_empty));
            if have_read && target.iter().all(is_read) {
                *(if active.is_held(&plan) { &mut active.released } else { &mut active.loaded }) =
                    true;
                self.targets.remove(&active.id);
                self.interval.hasten();
                tasks.is_dirty = true;
            }
        }
        Ok(())
    }
}
