//! Makes this node run what the catalog says.
//!
//! One loop follows the catalog and hands each pipeline's revision and orders to a task of that
//! pipeline's own, so a slow compilation or stop holds up no other. While the database is down
//! nothing new is heard, and what runs runs on.

mod pipeline;
mod pools;

use std::collections::BTreeMap;
use std::sync::Arc;

use brooklet_catalog::DesiredState;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use crate::Control;

pub use self::pools::{Pools, RevisionReport};

/// The task that keeps one pipeline running, until `wanted` is dropped.
struct PipelineSupervisor {
    wanted: watch::Sender<DesiredState>,
    task: JoinHandle<()>,
}

struct Supervisor {
    control: Arc<Control>,
    supervised: BTreeMap<String, PipelineSupervisor>,
    /// Those of deleted pipelines. One of the same name must wait for its predecessor.
    leaving: BTreeMap<String, JoinHandle<()>>,
    followed_to: Option<i64>,
}

/// Returns once `stop` has fired and every worker has stopped.
pub async fn follow_catalog(control: Arc<Control>, stop: oneshot::Receiver<()>) {
    let mut supervisor = Supervisor {
        control,
        supervised: BTreeMap::new(),
        leaving: BTreeMap::new(),
        followed_to: None,
    };
    tokio::select! {
        () = supervisor.follow() => {}
        _ = stop => {}
    }
    supervisor.assign(BTreeMap::new());
    for (pipeline, task) in supervisor.leaving {
        if let Err(error) = task.await {
            tracing::error!(pipeline, "the pipeline did not stop cleanly: {error}");
        }
    }
}

impl Supervisor {
    async fn follow(&mut self) {
        let mut changes = self.control.catalog.changes();
        loop {
            if let Err(error) = self.catch_up().await {
                tracing::debug!("cannot follow the catalog: {error}");
            }
            self.leaving.retain(|_, task| !task.is_finished());
            self.control.library.drop_unused(&self.control.pools.modules_in_use());
            changes.wait().await;
        }
    }

    async fn catch_up(&mut self) -> Result<(), brooklet_catalog::Error> {
        let counter = Some(self.control.catalog.change_counter().await?);
        if counter != self.followed_to {
            let desired_states = self.control.catalog.desired_states().await?;
            self.assign(desired_states);
            self.followed_to = counter;
        }
        Ok(())
    }

    fn assign(&mut self, desired_states: BTreeMap<String, DesiredState>) {
        let deleted = self.supervised.extract_if(.., |name, _| !desired_states.contains_key(name));
        self.leaving.extend(deleted.map(|(name, supervisor)| (name, supervisor.task)));
        for (name, desired) in desired_states {
            if let Some(supervisor) = self.supervised.get(&name) {
                if *supervisor.wanted.borrow() != desired {
                    supervisor.wanted.send_replace(desired);
                }
                continue;
            }
            let (wanted, receiver) = watch::channel(desired);
            let predecessor = self.leaving.remove(&name);
            let keep =
                pipeline::supervise(self.control.clone(), name.clone(), receiver, predecessor);
            self.supervised.insert(name, PipelineSupervisor { wanted, task: tokio::spawn(keep) });
        }
    }
}
