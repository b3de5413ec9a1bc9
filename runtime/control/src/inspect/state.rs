//! A step's state, from whichever nodes run its tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use brooklet_engine::Task;
use brooklet_engine::inspect::{Entry, EntryKind, Listing, StateOwner, stateful_steps};
use brooklet_engine::state::State;
use brooklet_plan::Plan;
use brooklet_record::RecordLine;
use brooklet_worker::Probe;

use super::peers::{Peer, ask_all};
use super::{message_pack, require_step};
use crate::blocking::blocking;
use crate::heartbeat::{self, Member};
use crate::plans::{self, layout_of};
use crate::status::{self, TaskName};
use crate::types::inspect::{AnsweringTask, StateEntry, StateKind, StepState};
use crate::{Control, Error, ErrorKind};

/// Of one node's answer. The entry that passes it is the last.
const ANSWER_BYTES: usize = 2 << 20;

type Tasks = BTreeSet<TaskName>;

/// What `step` holds under `key`; or with none, its first entries.
pub async fn state(
    control: &Control,
    pipeline: &str,
    step: &str,
    key: Option<&[u8]>,
    limit: usize,
) -> Result<StepState, Error> {
    let mut answer = ask_all_owners(control, pipeline, step, key, limit).await?;
    let status = status::of_revision(control, &plans::current(control, pipeline).await?).await?;
    for task in &mut answer.tasks {
        let same = status.tasks.iter().find(|it| (&it.stage, it.task) == (&task.stage, task.task));
        task.held_by = same.and_then(|same| same.held_by.clone());
    }
    Ok(answer)
}

async fn ask_all_owners(
    control: &Control,
    pipeline: &str,
    step: &str,
    key: Option<&[u8]>,
    limit: usize,
) -> Result<StepState, Error> {
    let (mut answer, mut missing) = ask_this_node(control, pipeline, step, key, limit).await?;
    if missing.is_empty() {
        return Ok(answer);
    }
    // Reports are a second old, so the task may have moved. Any node that runs the pipeline is asked.
    let members = heartbeat::members(control).await?;
    let peers = Peer::among(control, members.iter().filter(|it| it.reports.contains_key(pipeline)));
    let key = key.map(|key| ("key_base64", BASE64.encode(key)));
    let query = key.into_iter().chain([("limit", limit.to_string())]).collect();
    let mut silences = BTreeMap::new();
    for (node, theirs) in ask_all(peers, &format!("{pipeline}/state/{step}"), &query).await {
        match theirs {
            Ok(theirs) => absorb(&mut answer, theirs, &mut missing),
            Err(cause) => drop(silences.insert(node, cause)),
        }
    }
    answer.unanswered = explain(&missing, pipeline, &members, &silences);
    answer.tasks.sort_by(|a, b| (&a.stage, a.task).cmp(&(&b.stage, b.task)));
    answer.entries.sort_by(|a, b| (&a.stage, a.task).cmp(&(&b.stage, b.task)));
    answer.truncated |= answer.entries.len() > limit;
    answer.entries.truncate(limit);
    Ok(answer)
}

/// The same, from this node's tasks alone.
pub async fn state_here(
    control: &Control,
    pipeline: &str,
    step: &str,
    key: Option<&[u8]>,
    limit: usize,
) -> Result<StepState, Error> {
    Ok(ask_this_node(control, pipeline, step, key, limit).await?.0)
}

/// Also gives the tasks that are still to be asked.
async fn ask_this_node(
    control: &Control,
    pipeline: &str,
    step: &str,
    key: Option<&[u8]>,
    limit: usize,
) -> Result<(StepState, Tasks), Error> {
    let revision = plans::running(control, &plans::current(control, pipeline).await?).await?;
    let (plan, layout) =
        (plans::at_hand(control, &revision).await?, layout_of(&revision.deployment.layout)?);
    let owner = owner_of(&plan, step)?;
    let mut missing = owner.tasks(&plan, key, |stage| layout.placement_of(stage));
    let mut answer =
        StepState { step: step.into(), kept_by: owner.step.clone(), ..StepState::default() };
    if let Some((probe, running)) = control.pools.probe(pipeline) {
        let (key, node, wanted) =
            (key.map(Arc::from), control.data_dir.node_id.clone(), missing.clone());
        let lookup = Lookup { probe, plan: running, owner: Arc::new(owner), key, node };
        absorb(&mut answer, blocking(move || lookup.run(&wanted, limit)).await?, &mut missing);
    }
    Ok((answer, missing))
}

fn owner_of(plan: &Plan, step: &str) -> Result<StateOwner, Error> {
    require_step(&plan.pipeline, step)?;
    StateOwner::of(plan, step).ok_or_else(|| {
        let others: Vec<_> = stateful_steps(plan).iter().map(|name| format!("{name:?}")).collect();
        let detail = match others.is_empty() {
            true => format!("{step:?} keeps no state, nor does any step of this pipeline"),
            false => format!("{step:?} keeps no state; ask for one of {}", others.join(", ")),
        };
        Error::new(ErrorKind::Invalid, detail)
    })
}

/// A task that is moving may answer twice. The first answer counts.
fn absorb(answer: &mut StepState, mut more: StepState, missing: &mut Tasks) {
    more.entries.retain(|entry| missing.contains(&(entry.stage.clone(), entry.task)));
    more.tasks.retain(|task| missing.remove(&(task.stage.clone(), task.task)));
    answer.entries.extend(more.entries);
    answer.tasks.extend(more.tasks);
    answer.truncated |= more.truncated;
}

/// Why each of `missing` did not answer. Tasks with the same reason share a sentence.
fn explain(
    missing: &Tasks,
    pipeline: &str,
    members: &[Member],
    silences: &BTreeMap<String, String>,
) -> Vec<String> {
    let reports =
        || members.iter().filter_map(|it| Some((&it.id, &it.reports.get(pipeline)?.report)));
    let mut by_reason: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for (stage, number) in missing {
        let owner = reports().find_map(|(node, report)| {
            let task = report.tasks.iter().find(|it| it.stage == *stage && it.task == *number)?;
            Some((node, task.restore_remaining.is_some()))
        });
        let reason = match owner {
            Some((node, _)) if silences.contains_key(node) => silences[node].clone(),
            _ if reports().any(|(_, report)| report.failure.is_some()) => {
                "the pipeline has failed, and its state can be read again once it runs".into()
            }
            Some((node, true)) => format!("node {node} is still restoring its state"),
            Some((node, false)) => {
                format!("node {node} was busy, or has just given it up; ask again")
            }
            None => "no node runs it just now; ask again".into(),
        };
        by_reason.entry((stage, reason)).or_default().push(number.to_string());
    }
    let sentence = |((stage, reason), numbers): ((&String, String), Vec<String>)| {
        let plural = if numbers.len() == 1 { "" } else { "s" };
        format!("task{plural} {} of stage {stage:?}: {reason}", numbers.join(", "))
    };
    by_reason.into_iter().map(sentence).collect()
}

struct Lookup {
    probe: Probe,
    /// The one that the probe's tasks run.
    plan: Arc<Plan>,
    owner: Arc<StateOwner>,
    key: Option<Arc<[u8]>>,
    node: String,
}

impl Lookup {
    fn run(self, wanted: &Tasks, limit: usize) -> Result<StepState, Error> {
        let name = |(index, number): (usize, u32)| {
            Some((self.plan.stages.get(index)?.name.clone(), number))
        };
        let tasks = self.probe.tasks().into_iter().filter_map(|id| Some((id, name(id)?)));
        let tasks: Vec<_> = tasks.filter(|(_, name)| wanted.contains(name)).collect();
        let room = Arc::new(Mutex::new((limit, ANSWER_BYTES)));
        let looks = tasks.iter().map(|(id, (stage, _))| {
            let (owner, key) = (self.owner.clone(), self.key.clone());
            let (stage, room) = (stage.clone(), room.clone());
            let look = move |task: &Task, state: &mut dyn State| {
                let mut room = room.lock().unwrap_or_else(PoisonError::into_inner);
                let mut listing =
                    Listing { room: room.0, room_bytes: room.1, ..Listing::default() };
                let watermark = task.watermark();
                let listed = owner.list(&stage, key.as_deref(), watermark, state, &mut listing);
                *room = (listing.room, listing.room_bytes);
                listed.map(|()| (listing, watermark.finite()))
            };
            (*id, look)
        });
        let (listings, mut answer) = (self.probe.with_tasks(looks), StepState::default());
        for ((_, (stage, number)), listed) in tasks.into_iter().zip(listings) {
            let Some(listed) = listed else { continue };
            let (listing, watermark) = listed.map_err(|error| {
                let detail = format!("task {number} of stage {stage:?}: {error}");
                Error::new(ErrorKind::Internal, detail)
            })?;
            answer.truncated |= listing.truncated;
            answer
                .entries
                .extend(listing.entries.iter().map(|it| self.describe(it, &stage, number)));
            let node = self.node.clone();
            answer.tasks.push(AnsweringTask {
                stage,
                task: number,
                node,
                watermark,
                held_by: None,
            });
        }
        Ok(answer)
    }

    fn describe(&self, entry: &Entry, stage: &str, task: u32) -> StateEntry {
        let (kind, is_functions) = match entry.kind {
            EntryKind::Accumulator => (StateKind::Accumulator, true),
            EntryKind::Window => (StateKind::Window, true),
            EntryKind::Pane => (StateKind::Pane, true),
            EntryKind::Process => (StateKind::Process, true),
            EntryKind::Row => (StateKind::Row, false),
            EntryKind::Waiting => (StateKind::Waiting, false),
            EntryKind::Held => (StateKind::Held, false),
            EntryKind::Timer => (StateKind::Timer, false),
            EntryKind::WallTimer => (StateKind::WallTimer, false),
            EntryKind::KeyClock => (StateKind::KeyClock, false),
            EntryKind::Expiry => (StateKind::Expiry, false),
        };
        let mut row = entry.record.row();
        let json = row.value.filter(|_| is_functions).and_then(message_pack::to_json);
        let json = json.map(|json| json.to_string());
        row.value = json.as_ref().map(String::as_bytes).or(row.value);
        StateEntry {
            kind,
            stage: stage.into(),
            task,
            input: self.owner.input_of(entry).map(Into::into),
            side: self
                .owner
                .is_right_side(entry)
                .map(|it| if it { "right" } else { "left" }.into()),
            record: RecordLine::from(row),
            due_at: entry.due_at.finite(),
        }
    }
}
