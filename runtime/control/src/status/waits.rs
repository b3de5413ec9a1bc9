//! Each stage's watermark, traced back to the source partition on which it rests.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_plan::definition::OnIdle;
use brooklet_worker::{Conduct, Hold, Layout, SourceClock, TaskReport};

use crate::types::{PipelineState, StageWatermark, Wait, WaitCause};

const CLOSE_THE_LAST: &str = "set `on_idle = \"advance\"` on the source to close the last windows \
    by the wall clock, or `emit = \"updates\"` on the step to see them while they are open";

/// `running` are the tasks that have their state.
pub(super) fn watermarks<'a>(
    layout: &Layout,
    state: PipelineState,
    running: impl Iterator<Item = &'a TaskReport>,
) -> Vec<StageWatermark> {
    let mut stages = BTreeMap::<&str, Vec<_>>::new();
    running.for_each(|task| stages.entry(&task.stage).or_default().push(task));
    let absent_task = |stage: &str| {
        let present =
            BTreeSet::from_iter(stages.get(stage).into_iter().flatten().map(|it| it.task));
        (0..layout.tasks_of(stage)).find(|number| !present.contains(number))
    };
    let of_stage = |stage: String| {
        let awaited = awaited_by(&stage, &stages);
        let holds = awaited
            .iter()
            .flat_map(|it| stages.get(it))
            .flatten()
            .filter_map(|it| it.hold.as_ref());
        let (of_sources, of_inboxes): (Vec<_>, Vec<_>) = holds.partition(|it| it.source.is_some());
        let holder = of_sources.into_iter().min_by_key(|hold| hold.source.as_ref().map(rank));
        let on_the_way = of_inboxes.into_iter().min_by_key(|it| it.conduct == Conduct::Backlog);
        let absent = awaited.iter().find_map(|stage| Some((absent_task(stage)?, stage)));
        let wait = match (state, absent) {
            (PipelineState::Finished, _) => None,
            (PipelineState::Paused, _) => {
                Some(wait(WaitCause::NotRunning, "the pipeline is paused".into(), "resume it"))
            }
            (PipelineState::Failed, _) => Some(wait(
                WaitCause::NotRunning,
                "the pipeline has failed".into(),
                "deploy a revision that mends the failure, or resume it if the cause lay outside",
            )),
            (_, Some((task, stage))) => Some(wait(
                WaitCause::NotRunning,
                format!("task {task} of stage {stage} is not running"),
                "",
            )),
            _ if holder.and_then(|it| it.source).is_some_and(|it| !it.is_awaited) => None,
            _ => on_the_way.or(holder).map(explain),
        };
        // A task with neither a watermark nor anything that holds one back has no input to wait for.
        let has_input = |it: &&&TaskReport| {
            it.watermark.is_some() || it.hold.is_some() || !it.awaited_stages.is_empty()
        };
        let own = stages.get(&*stage).into_iter().flatten().filter(has_input);
        let watermark =
            own.map(|it| it.watermark).min().flatten().filter(|_| absent_task(&stage).is_none());
        StageWatermark { held_by: holder.and_then(held_by), stage: stage.clone(), watermark, wait }
    };
    layout.stage_names().map(of_stage).collect()
}

/// The stage itself, and all that its watermark waits for.
fn awaited_by<'a>(
    stage: &'a str,
    stages: &BTreeMap<&str, Vec<&'a TaskReport>>,
) -> BTreeSet<&'a str> {
    let (mut found, mut unvisited) = (BTreeSet::from([stage]), vec![stage]);
    while let Some(stage) = unvisited.pop() {
        let awaited = stages.get(stage).into_iter().flatten().flat_map(|it| &it.awaited_stages);
        unvisited.extend(awaited.map(String::as_str).filter(|it| found.insert(it)));
    }
    found
}

/// The lowest busy clock decides a watermark. Where all are idle, the highest does.
fn rank(source: &SourceClock) -> (bool, i128) {
    let clock = i128::from((source.highest - source.grace).0);
    (source.is_idle, if source.is_idle { -clock } else { clock })
}

/// None for a partition that holds nothing back.
pub(super) fn held_by(hold: &Hold) -> Option<String> {
    let source = hold.source.filter(|source| !source.is_idle)?;
    let silent = if source.highest.is_valid() { "" } else { ", which has given no record yet" };
    Some(format!("partition {} of {}{silent}", hold.partition, hold.topic))
}

fn wait(cause: WaitCause, explanation: String, remedy: &str) -> Wait {
    Wait { cause, explanation, remedy: Some(remedy.into()).filter(|_| !remedy.is_empty()) }
}

fn explain(Hold { topic, partition: number, conduct, source }: &Hold) -> Wait {
    let partition = format!("partition {number} of {topic}");
    let source = match (conduct, source) {
        (Conduct::OpenTransaction(offset), _) => {
            return wait(
                WaitCause::OpenTransaction,
                format!(
                    "{partition} cannot be read past offset {offset}, where a transaction is still open"
                ),
                &format!(
                    "have its producer end it; if that has gone, run `kafka-transactions.sh abort \
                     --topic {topic} --partition {number} --start-offset {offset}`"
                ),
            );
        }
        (Conduct::Backlog, _) | (_, None) => {
            return wait(WaitCause::Backlog, format!("{partition} is still being read"), "");
        }
        (_, Some(source)) => source,
    };
    let SourceClock { highest, grace, idle, on_idle, .. } = *source;
    let pass_it_over = match on_idle {
        OnIdle::Wait => "the source waits for it however long that takes; set `on_idle = \"skip\"` to pass it over".into(),
        _ => format!("it is passed over once it has been quiet for {idle}; a shorter `idle` on the source does that sooner"),
    };
    let (cause, explanation, remedy) = match conduct {
        Conduct::WaitsForTable => (
            WaitCause::TableLoading,
            format!("{topic} is not read until a lookup's table has been loaded"),
            String::new(),
        ),
        Conduct::Standing => (
            WaitCause::ClockStands,
            format!(
                "{partition} gives records, but they fail or their times are no later than before"
            ),
            "read the dead letters, and check the source's `time` and `time_format`".into(),
        ),
        Conduct::Idle if !highest.is_valid() => (
            WaitCause::NoRecordYet,
            format!("no partition of {topic} has given a record yet"),
            String::new(),
        ),
        Conduct::Idle if on_idle == OnIdle::Advance => (
            WaitCause::WallClock,
            format!("{topic} is idle, so the watermark moves with the wall clock"),
            String::new(),
        ),
        Conduct::Idle => (
            WaitCause::InputStopped,
            format!(
                "the input has stopped at {highest}, on {partition}, and only a later record moves the watermark"
            ),
            CLOSE_THE_LAST.into(),
        ),
        Conduct::NoRecordYet => {
            (WaitCause::NoRecordYet, format!("{partition} has given no record yet"), pass_it_over)
        }
        Conduct::Quiet => (
            WaitCause::QuietPartition,
            format!("{partition} has gone quiet at {highest}"),
            match on_idle {
                OnIdle::Advance => pass_it_over,
                _ => format!("{pass_it_over}. If all input has stopped, {CLOSE_THE_LAST}"),
            },
        ),
        _ => (
            WaitCause::Grace,
            format!(
                "{partition} is the furthest behind, and the watermark follows its times less a grace of {grace}"
            ),
            String::new(),
        ),
    };
    wait(cause, explanation, &remedy)
}
