//! Proof that the faults hit: tasks that changed nodes, and transactions that were aborted.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use rdkafka::Message;

use super::jobs::{JOBS, Job};
use crate::api::owners_in;
use crate::follower::Isolation;
use crate::node::Node;
use crate::site::Site;
use crate::stop::pause;

/// Counts, for each job, the times that a task is seen on another node. Fails if a pipeline does,
/// or if a node ends by itself.
pub(super) fn watch(nodes: &[Mutex<Node<'_>>], is_over: &AtomicBool) -> Result<[u64; JOBS.len()]> {
    let (mut names, mut owners) = (BTreeMap::new(), BTreeMap::new());
    let mut takeovers = [0; JOBS.len()];
    while !is_over.load(Ordering::Relaxed) {
        let mut unharmed = None;
        for node in nodes.iter().filter_map(|node| node.try_lock().ok()) {
            let Node { name, id, process, api, .. } = &*node;
            ensure!(
                !process.has_ended()?,
                "node {name} ended by itself:\n{}",
                process.last_words()
            );
            names.insert(id.clone(), name.clone());
            unharmed = Some(api.clone());
        }
        for (job, takeovers) in JOBS.iter().zip(&mut takeovers) {
            // There is no status without Postgres, nor from a node that has just been hit.
            let Some(Ok(status)) = unharmed.as_ref().map(|api| api.status(job.name)) else { break };
            ensure!(status["state"] != "failed", "{} failed: {}", job.name, status["cause"]);
            for (task, id) in owners_in(&status) {
                let Some(name) = names.get(&id) else { continue };
                let before = owners.insert((job.name, task), name.clone());
                *takeovers += u64::from(before.is_some_and(|before| before != *name));
            }
        }
        pause(Duration::from_millis(500))?;
    }
    Ok(takeovers)
}

/// Records that only a reader of uncommitted data is given.
pub(super) struct Aborted {
    pub(super) results: u64,
    pub(super) state_changes: u64,
}

impl Aborted {
    /// For when the nodes have stopped.
    pub(super) fn count(site: &Site, job: &Job) -> Result<Aborted> {
        let sink = job.sink();
        let topics = [site.changelogs(job.name)?, vec![sink.clone()]].concat();
        let count = |isolation| -> Result<(u64, u64)> {
            let (mut results, mut state_changes) = (0, 0);
            site.follow(&topics, isolation)?.read_to_end(|record| {
                if record.topic() == sink {
                    results += 1;
                } else {
                    // Any other key of a changelog is a checkpoint's.
                    state_changes +=
                        u64::from(record.key().is_some_and(|key| key.starts_with(&[1])));
                }
                Ok(())
            })?;
            Ok((results, state_changes))
        };
        let (all, committed) = (count(Isolation::Uncommitted)?, count(Isolation::Committed)?);
        Ok(Aborted {
            results: all.0.saturating_sub(committed.0),
            state_changes: all.1.saturating_sub(committed.1),
        })
    }
}

/// What one job's workers said in all the nodes' logs.
#[derive(Default)]
pub(super) struct Recoveries {
    pub(super) aborts: u64,
    /// Those after which the worker was still a member, and so went on from rolled-back state.
    pub(super) aborts_in_group: u64,
    pub(super) new_sessions: u64,
}

impl Recoveries {
    /// Fails if a log has a panic or a failure, even one that a restart has since covered up.
    pub(super) fn read(site: &Site, job: &Job) -> Result<Recoveries> {
        let (mut recoveries, span) = (Recoveries::default(), format!("pipeline={:?}", job.name));
        for file in site.logs.read_dir()? {
            let path = file?.path();
            for line in String::from_utf8_lossy(&fs::read(&path)?).lines() {
                let is_fault = line.contains("panicked at") || line.contains("pipeline has failed");
                ensure!(!is_fault, "{}: {line}", path.display());
                if !line.contains(&span) {
                    continue;
                }
                if let Some((_, cause)) = line.split_once("transaction aborted: ") {
                    recoveries.aborts += 1;
                    recoveries.aborts_in_group += u64::from(cause.contains("illegal generation"));
                }
                recoveries.new_sessions += u64::from(line.contains("starting again: "));
            }
        }
        Ok(recoveries)
    }
}
