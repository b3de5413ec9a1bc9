//! Moving a local engine's state, as a deployment does on Kafka.

use std::sync::Arc;

use brooklet_plan::{Plan, Succession};
use brooklet_record::partitioner::Hashing;

use super::{Local, LocalTask, Options};
use crate::function::Function;
use crate::state::{MemoryState, State, for_each_entry};
use crate::{Division, TaskError, Transfer};

impl Local {
    /// The engine that goes on from this one's last commit, with another plan and so many tasks a
    /// stage. It has no partitions yet, and their clocks are as they were.
    pub fn moved_to(
        mut self,
        (plan, succession): (Arc<Plan>, &Succession),
        mut functions: Vec<Box<dyn Function>>,
        tasks: u32,
    ) -> Result<Local, TaskError> {
        let placements = plan.placements(|_| Hashing::murmur2(tasks));
        let from = Division { plan: &self.setup.plan, placements: &self.setup.placements };
        let mut transfer =
            Transfer::new(from, Division { plan: &plan, placements: &placements }, succession);
        let empty = |tasks| Vec::from_iter((0..tasks).map(|_| MemoryState::default()));
        let mut states = Vec::from_iter(placements.iter().map(|placement| empty(placement.tasks)));
        let mut write = |(stage, task): (usize, u32), name: &[u8], value: &[u8]| {
            states[stage][task as usize].put(name, value)
        };
        let mut pool = MemoryState::default();
        for LocalTask { stage, number, state, .. } in &mut self.local_tasks {
            for_each_entry(state, |name, value| {
                transfer.carry((*stage, *number), (name, value), &mut pool, &mut write)
            })?;
        }
        transfer.finish(&mut pool, &mut functions, self.now, &mut write)?;
        let stages = self.local_tasks.chunk_by(|a, b| a.stage == b.stage);
        let earlier = Vec::from_iter(stages.map(|it| it.iter().map(|it| &it.checkpoint).collect()));
        let tasks_of =
            |(states, checkpoints): (Vec<_>, Vec<_>)| states.into_iter().zip(checkpoints).collect();
        let later = states.into_iter().zip(transfer.checkpoints(&earlier)).map(tasks_of).collect();
        let options = Options { tasks, now: self.now, traced: self.setup.traced.clone() };
        Local::on_state(
            plan.clone(),
            functions,
            (options, self.setup.payloads.clone()),
            (placements, later),
        )
    }
}
