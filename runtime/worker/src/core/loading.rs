//! Loading tables before the streams that look into them.
//!
//! At first start a lookup would miss rows that simply have not been read yet. So each stage of a
//! table handles all of its input, in turn, and then says in its notes that it is *loaded*. A stage
//! that waits for it reads what has been sent to it meanwhile, and is then *released*: only now
//! does it read its own source.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_kafka::Partition;
use brooklet_plan::Plan;

use super::error::Result;
use super::interval::Interval;
use super::notes;
use super::protocol::{Now, Offsets, Purpose, Query};
use super::requests::Requests;
use super::revision::TaskId;
use super::task::ActiveTask;
use super::tasks::Tasks;

#[derive(Default)]
pub(super) struct Loading {
    interval: Interval<300>,
    /// The tasks that wait for no other, with how far they must read once that is known. Ends count
    /// only if they were asked for after the task came here.
    targets: BTreeMap<TaskId, Option<Offsets>>,
}

fn is_held(active: &ActiveTask, plan: &Plan) -> bool {
    !active.released && !plan.stages[active.id.0].waits_for.is_empty()
}

/// What it must read to the end, to be released or else loaded.
fn to_read<'a>(
    active: &'a ActiveTask,
    plan: &Plan,
) -> impl Iterator<Item = &'a Partition> + use<'a> {
    let is_held = is_held(active, plan);
    active.inputs.iter().filter(move |(_, it)| it.is_inbox || !is_held).map(|(it, _)| it)
}

impl Loading {
    pub(super) fn review(
        &mut self,
        tasks: &mut Tasks,
        requests: &mut Requests,
        now: Now,
    ) -> Result {
        let plan = tasks.revision.plan.clone();
        let is_loading =
            |it: &&ActiveTask| is_held(it, &plan) || (!it.loaded && plan.is_awaited(it.id.0));
        let loading = || tasks.active.values().filter(is_loading);
        let held = loading().filter(|active| is_held(active, &plan));
        let awaited: BTreeSet<usize> =
            held.flat_map(|active| &plan.stages[active.id.0].waits_for).copied().collect();
        if loading().count() > 0
            && !requests.is_asking(Purpose::Loading)
            && self.interval.is_due(now)
        {
            let untargeted = loading().filter(|it| self.targets.get(&it.id) == Some(&None));
            let ends = untargeted.flat_map(|active| to_read(active, &plan)).cloned().collect();
            let notes = notes::to_ask_for(tasks, &awaited);
            requests.ask(Purpose::Loading, Query { ends, notes, ..Query::default() });
        }
        let Some(answer) = requests.take_answer(Purpose::Loading)? else { return Ok(()) };
        let notes = notes::of_stages(tasks, &awaited, &answer);
        for active in loading() {
            let waits_for = &plan.stages[active.id.0].waits_for;
            let mut awaited = notes.iter().filter(|((stage, _), _)| waits_for.contains(stage));
            if let Some(target) = self.targets.get_mut(&active.id) {
                let end = |it: &Partition| Some((it.clone(), *answer.ends.get(it)?));
                target.get_or_insert_with(|| to_read(active, &plan).filter_map(end).collect());
            } else if active.released || awaited.all(|(_, note)| note.loaded) {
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
            if target.iter().all(is_read) {
                *(if is_held(active, &plan) { &mut active.released } else { &mut active.loaded }) =
                    true;
                self.targets.remove(&active.id);
                self.interval.hasten();
                tasks.is_dirty = true;
            }
        }
        Ok(())
    }
}
