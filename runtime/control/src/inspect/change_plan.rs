//! What a deployment would keep, move, begin and drop.

use brooklet_kafka::{Cluster, Result};
use brooklet_plan::{Fate, Part, Plan};
use brooklet_record::partitioner::Hashing;
use brooklet_worker::Layout;

use crate::change::transition::Transition;
use crate::generation::width_of;
use crate::types::inspect::{ChangePlan, PartFate, PlannedPart, PlannedStage};

pub(super) fn describe(
    Transition { succession, moving, .. }: &Transition,
    (plan, layout): (&Plan, &Layout),
    cluster: &Cluster,
) -> Result<ChangePlan> {
    let (moves, topics) = (moving.is_some(), cluster.topics()?);
    let part = |Part { name, is_source, was, fate }: &Part| PlannedPart {
        name: name.clone(),
        is_source: *is_source,
        was: was.clone().filter(|was| was != name),
        fate: match fate {
            Fate::Kept if moves && !is_source => PartFate::Moved,
            Fate::Kept => PartFate::Kept,
            Fate::New => PartFate::New,
            Fate::Dropped => PartFate::Dropped,
        },
    };
    // The number of tasks does not depend on how keys are hashed.
    let placements = match moves {
        true => plan.placements(|source| {
            Hashing::murmur2(width_of(
                &layout.partitions_of(source, plan, &topics).unwrap_or_default(),
            ))
        }),
        false => layout.placements(plan),
    };
    let stages = plan.stages.iter().zip(placements).map(|(stage, placement)| PlannedStage {
        stage: stage.name.clone(),
        tasks_now: layout.stage_names().find(|it| *it == stage.name).map(|it| layout.tasks_of(&it)),
        tasks: placement.tasks,
    });
    Ok(ChangePlan {
        moves,
        parts: succession.parts.iter().map(part).collect(),
        stages: stages.collect(),
    })
}
