//! Makes this node run what the catalog says.
//!
//! One loop follows the catalog and hands each pipeline's revision and orders to a task of that
//! pipeline's own, so a slow compilation or stop holds up no other. While the database is down
//! nothing new is heard, and what runs runs on.

mod keeper;
mod runners;

use std::collections::BTreeMap;
use std::sync::Arc;

use brooklet_catalog::DesiredState;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

pub(crate) use self::runners::{RevisionReport, Runners};
use crate::app::App;

/// The task that keeps one pipeline running, until `wanted` is dropped.
struct Keeper {
    wanted: watch::Sender<DesiredState>,
    task: JoinHandle<()>,
}

struct Supervisor {
    app: Arc<App>,
    keepers: BTreeMap<String, Keeper>,
    /// Keepers of deleted pipelines. One of the same name must wait for its predecessor.
    leaving: BTreeMap<String, JoinHandle<()>>,
    followed_to: Option<i64>,
}

/// Returns once `stop` has fired and every worker has stopped.
pub(crate) async fn follow_catalog(app: Arc<App>, stop: oneshot::Receiver<()>) {
    let mut supervisor =
        Supervisor { app, keepers: BTreeMap::new(), leaving: BTreeMap::new(), followed_to: None };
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
        let mut changes = self.app.catalog.changes();
        loop {
            if let Err(error) = self.catch_up().await {
                tracing::debug!("cannot follow the catalog: {error}");
            }
            self.leaving.retain(|_, task| !task.is_finished());
            self.app.library.drop_unused(&self.app.runners.modules_in_use());
            changes.wait().await;
        }
    }

    async fn catch_up(&mut self) -> Result<(), brooklet_catalog::Error> {
        let counter = Some(self.app.catalog.change_counter().await?);
        if counter != self.followed_to {
            let desired_states = self.app.catalog.desired_states().await?;
            self.assign(desired_states);
            self.followed_to = counter;
        }
        Ok(())
    }

    fn assign(&mut self, desired_states: BTreeMap<String, DesiredState>) {
        let deleted = self.keepers.extract_if(.., |name, _| !desired_states.contains_key(name));
        self.leaving.extend(deleted.map(|(name, keeper)| (name, keeper.task)));
        for (name, desired) in desired_states {
            if let Some(keeper) = self.keepers.get(&name) {
                if *keeper.wanted.borrow() != desired {
                    keeper.wanted.send_replace(desired);
                }
                continue;
            }
            let (wanted, receiver) = watch::channel(desired);
            let predecessor = self.leaving.remove(&name);
            let keep = keeper::keep(self.app.clone(), name.clone(), receiver, predecessor);
            self.keepers.insert(name, Keeper { wanted, task: tokio::spawn(keep) });
        }
    }
}
