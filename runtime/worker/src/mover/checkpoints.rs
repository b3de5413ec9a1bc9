//! Where the later tasks go on reading.

use brooklet_engine::Checkpoint;
use brooklet_plan::Fate;

use super::MoveOrder;
use crate::Beginning;
use crate::changelog::Committed;

impl MoveOrder {
    /// `earlier` has the sealed checkpoints by stage, and `tasks` the engine's part of the later.
    pub(super) fn checkpoints(
        &self,
        stage: usize,
        earlier: &[Vec<Committed>],
        tasks: Vec<Checkpoint>,
    ) -> Vec<Committed> {
        let (from, to) = (&self.from.plan, &self.to.plan);
        let mut beginning = self.beginnings.get(stage).cloned().unwrap_or_default();
        let mut level_at = None;
        let source = to.source_of(stage);
        let was = source.and_then(|source| self.succession.predecessor_of(&source.name));
        let was = from.pipeline.sources.iter().enumerate().find(|it| Some(&*it.1.name) == was);
        if let Some((source, (index, was))) = source.zip(was) {
            let Beginning { starts, ends } = &mut beginning;
            // A partition that had not been found yet has all of its records still to give.
            starts.retain(|(topic, _), _| !was.subscription.matches(topic));
            for (number, task) in (0..).zip(&earlier[index]) {
                let inbox = self.from.inbox_of((index, number));
                for (partition, position) in task.positions() {
                    if Some(&partition) != inbox.as_ref()
                        && source.subscription.matches(&partition.0)
                    {
                        ends.remove(&partition);
                        ends.extend(task.end_of(&partition).map(|end| (partition.clone(), end)));
                        starts.insert(partition, position);
                    }
                }
            }
            level_at = earlier[index].iter().filter_map(|task| task.level_at).min();
        }

        let all = || earlier.iter().flatten();
        // Every task had taken back the same letters before it was drained.
        let letters = all().max_by_key(|task| &task.redriven).cloned().unwrap_or_default();
        let has_new_source =
            self.succession.parts.iter().any(|it| it.is_source && it.fate == Fate::New);
        let had_loaded = (from.stages.iter().zip(earlier))
            .all(|(stage, tasks)| stage.waits_for.is_empty() || tasks.iter().all(|it| it.released));
        let firsts = beginning.checkpoints(&self.to.layout, &to.stages[stage]).into_iter();
        let later = firsts.zip(tasks).map(|(first, task)| Committed {
            level_at,
            redriven: letters.redriven.clone(),
            redriven_in: letters.redriven_in,
            released: source.is_some() && had_loaded && !has_new_source,
            task,
            ..first
        });
        later.collect()
    }
}
