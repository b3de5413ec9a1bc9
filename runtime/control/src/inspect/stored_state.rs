//! What a deployment asks of the stored state: whether a step has any, and new code can read it.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brooklet_catalog::Revision;
use brooklet_engine::Task;
use brooklet_engine::inspect::{Sample, StateOwner};
use brooklet_engine::state::State;
use brooklet_kafka::{Cluster, Error as KafkaError};
use brooklet_plan::{Conflict, FunctionUse, Plan, Succession};
use brooklet_sandbox::Journal;
use brooklet_worker::{Layout, Probe};

use super::now;
use crate::inspect::state_copy::read_state;
use crate::plans::{Prepared, layout_of};
use crate::{Control, Error};

/// For reading changelogs, and again for each step's calls.
const PATIENCE: Duration = Duration::from_secs(1);

/// Whether an earlier step is known to hold nothing.
pub(crate) async fn holds_nothing(
    control: &Control,
    layout: &Layout,
    plan: &Plan,
    step: &str,
) -> Result<bool, Error> {
    let Some(owner) = StateOwner::of(plan, step) else { return Ok(true) };
    let layout = layout.clone();
    let look = move |cluster: &Cluster| {
        read_state(cluster, &layout, &Vec::from_iter(owner.stages()), 10 * PATIENCE, |entry| {
            if owner.holds(entry.key) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    };
    Ok(control.kafka(look).await?)
}

/// Where `candidate` would misread the state that it takes over from `current`.
pub(crate) async fn unreadable_state(
    control: &Control,
    current: &Revision,
    earlier: Prepared,
    (candidate, succession): (&Prepared, &Succession),
) -> Result<Vec<Conflict>, Error> {
    let layout = layout_of(&current.deployment.layout)?;
    let later = candidate.clone();
    // By each earlier function that gives way to other code, that one.
    let heir = |(index, function): (usize, &FunctionUse)| {
        let before = function_of(&earlier.plan, succession.predecessor_of(&function.step)?)?;
        let is_other =
            code_of(&earlier, &earlier.plan.functions[before]) != code_of(&later, function);
        // What SQL can take over is known from the plans.
        (is_other && function.sql.is_none()).then_some((before, index))
    };
    let heirs = BTreeMap::from_iter(later.plan.functions.iter().enumerate().filter_map(heir));
    let mut samples = Sample::for_each_step(&earlier.plan);
    samples.retain(|sample| heirs.contains_key(&sample.function));
    if samples.is_empty() {
        return Ok(Vec::new());
    }
    let running = control.pools.probe(&current.pipeline);
    control
        .kafka(move |cluster| {
            if !sample_changelogs(cluster, &layout, &mut samples)?
                && let Some(running) = running
            {
                let unseen = samples.iter_mut().filter(|sample| sample.is_empty());
                unseen.for_each(|sample| sample_own_task(&running, sample));
            }
            samples.retain(|sample| !sample.is_empty());
            Ok(conflicts(&samples, &heirs, earlier, later))
        })
        .await
}

fn function_of(plan: &Plan, step: &str) -> Option<usize> {
    plan.functions.iter().position(|function| function.step == step)
}

fn code_of<'a>(prepared: &'a Prepared, function: &'a FunctionUse) -> (Option<&'a str>, &'a str) {
    let module = prepared.modules.module(&function.name).ok();
    (module.map(|module| module.sha256()), &function.name.function)
}

/// Changelogs have every node's state, even if the pipeline has failed. True if all was seen.
fn sample_changelogs(
    cluster: &Cluster,
    layout: &Layout,
    samples: &mut [Sample],
) -> Result<bool, Error> {
    let stages: Vec<_> = samples.iter().map(|sample| sample.stage.clone()).collect();
    let stages: Vec<_> = stages.iter().map(String::as_str).collect();
    let read = read_state(cluster, layout, &stages, PATIENCE, |entry| {
        let of_stage = samples.iter_mut().filter(|sample| sample.stage == entry.stage);
        of_stage.for_each(|sample| sample.offer(entry.key, entry.value));
        match samples.iter().all(Sample::is_full) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    });
    match read {
        // State that is lost is the workers' to report.
        Err(KafkaError::Refused(_)) => Ok(false),
        read => Ok(read?),
    }
}

/// A step that seldom changes can lie too deep in a busy changelog.
fn sample_own_task((probe, plan): &(Probe, Arc<Plan>), sample: &mut Sample) {
    let is_its_stage =
        |index: usize| plan.stages.get(index).is_some_and(|it| it.name == sample.stage);
    let tasks = probe.tasks().into_iter().filter(|(stage, _)| is_its_stage(*stage)).take(4);
    let looks = tasks.map(|task| {
        let mut own = sample.clone();
        (task, move |_: &Task, state: &mut dyn State| own.take_from(state).ok().map(|()| own))
    });
    let taken = probe.with_tasks(looks).into_iter().flatten().flatten().find(|it| !it.is_empty());
    if let Some(taken) = taken {
        *sample = taken;
    }
}

fn conflicts(
    samples: &[Sample],
    heirs: &BTreeMap<usize, usize>,
    mut earlier: Prepared,
    mut later: Prepared,
) -> Vec<Conflict> {
    if samples.is_empty() {
        return Vec::new();
    }
    let [current, candidate] = [&mut earlier, &mut later].map(|Prepared { plan, modules }| {
        modules.set_journal(Journal::default());
        modules.instantiate(plan)
    });
    let (mut current, mut candidate) = match (current, candidate) {
        (Ok(current), Ok(candidate)) => (current, candidate),
        (Err(cause), _) | (_, Err(cause)) => return vec![cause.into()],
    };
    let conflict = |sample: &Sample| {
        let FunctionUse { step, name, .. } = &later.plan.functions[heirs[&sample.function]];
        let current = current[sample.function].as_mut();
        let began = Instant::now();
        let is_overdue = || began.elapsed() > PATIENCE;
        let why = sample.first_unreadable(
            current,
            candidate[heirs[&sample.function]].as_mut(),
            now(),
            &is_overdue,
        )?;
        let reason = format!("step {step:?}: the new {name} cannot read the state of {why}");
        Some(Conflict { reason, step: Some(step.clone()), unless: None })
    };
    samples.iter().filter_map(conflict).collect()
}
