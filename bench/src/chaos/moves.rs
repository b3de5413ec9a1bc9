//! Rescales and reshapes one job after another, whatever else is going on.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::jobs::{BRANCH, JOBS, Job};
use crate::api::Api;
use crate::node::Node;
use crate::stop::pause;

const TASKS: [u32; 4] = [8, 3, 5, 4];
const REST: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Moves {
    pub(super) rescales: u64,
    pub(super) reshapes: u64,
}

/// Counts the moves that were done while there were faults.
pub(super) fn cause(nodes: &[Mutex<Node<'_>>], is_over: &AtomicBool) -> Result<Moves> {
    let jobs = Vec::from_iter(JOBS.iter().filter(|job| job.is_moved));
    let (mut moves, mut reshaped) = (Moves::default(), vec![false; jobs.len()]);
    for turn in 0.. {
        pause(REST)?;
        let (index, reshapes) = (turn % jobs.len(), turn % 2 == 1);
        reshaped[index] ^= reshapes;
        let shape = (TASKS[turn % TASKS.len()], reshaped[index]);
        if !deploy(jobs[index], shape, reshapes, nodes, is_over)? {
            break;
        }
        *(if reshapes { &mut moves.reshapes } else { &mut moves.rescales }) += 1;
    }
    Ok(moves)
}

/// Says whether the job came to run in that shape before the faults were over.
fn deploy(
    job: &Job,
    (tasks, is_reshaped): (u32, bool),
    reshapes: bool,
    nodes: &[Mutex<Node<'_>>],
    is_over: &AtomicBool,
) -> Result<bool> {
    let (file, mut first_revision) = (job.pipeline(tasks, is_reshaped), None);
    // Any request may meet a fault, and one that was not answered may still have had its effect.
    let mut step = |api: Api| -> Result<Value> {
        let status = api.status(job.name)?;
        if status["revision"] != *first_revision.get_or_insert(status["revision"].clone()) {
            return Ok(status);
        }
        api.deploy_dropping(job.name, &file, (reshapes && !is_reshaped).then_some(BRANCH))
    };
    while !is_over.load(Ordering::Relaxed) {
        let unharmed = nodes.iter().find_map(|node| Some(node.try_lock().ok()?.api.clone()));
        if let Some(Ok(status)) = unharmed.map(&mut step) {
            ensure!(status["failed_move"].is_null(), "{}: {}", job.name, status["failed_move"]);
            if status["state"] == "running" && status["settled"] == true {
                eprintln!("         {} has moved to {tasks} tasks", job.name);
                return Ok(true);
            }
        }
        pause(Duration::from_millis(500))?;
    }
    Ok(false)
}
