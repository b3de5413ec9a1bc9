//! Starting and stopping a node.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brooklet_catalog::Catalog;
use brooklet_kafka::Cluster;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::timeout;

use crate::app::App;
use crate::blocking::blocking;
use crate::data_dir::DataDir;
use crate::library::Library;
use crate::{api, dashboard, heartbeat, retire, supervisor};

/// How long a node waits at its start for a database that is starting too.
const DATABASE_PATIENCE: Duration = Duration::from_secs(60);
const DATABASE_RETRY: Duration = Duration::from_secs(2);
/// How long a stop waits for open requests, and then for the database.
const STOP_PATIENCE: Duration = Duration::from_secs(3);

/// It is not `Debug`, because the database's URL may hold a password.
#[derive(Clone)]
pub struct NodeConfig {
    pub cluster: Cluster,
    /// `postgres://…` or `sqlite://FILE`.
    pub database: String,
    /// A loopback address. Port 0 takes a free one.
    pub listen: SocketAddr,
    pub data_dir: PathBuf,
    /// The most workers that one pipeline gets on this node.
    pub threads: usize,
    /// Begins the name of every group, transactional id and topic that Brooklet invents.
    pub prefix: String,
}

/// Why a node could not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0} is not a loopback address, and the API has no authentication; \
         listen on 127.0.0.1 or [::1]"
    )]
    NotLoopback(SocketAddr),
    #[error("cannot listen on {address}: {cause}; choose another address with --listen")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot use the data directory {}: {cause}", path.display())]
    DataDir { path: PathBuf, cause: io::Error },
    #[error(
        "another node is using the data directory {}; give each node its own with --data-dir",
        .0.display()
    )]
    DataDirInUse(PathBuf),
    #[error(transparent)]
    Catalog(#[from] brooklet_catalog::Error),
    #[error(transparent)]
    Sandbox(#[from] brooklet_sandbox::Error),
}

/// A running node. Dropping it begins a stop, but only [`Node::stop`] waits for one.
pub struct Node {
    app: Arc<App>,
    server: Stoppable,
    supervisor: Stoppable,
    chores: JoinSet<()>,
}

/// A task that ends in its own time once `signal` is dropped.
struct Stoppable {
    signal: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Stoppable {
    fn spawn<F: Future<Output = ()> + Send + 'static>(
        run: impl FnOnce(oneshot::Receiver<()>) -> F,
    ) -> Stoppable {
        let (signal, stop) = oneshot::channel();
        Stoppable { signal, task: tokio::spawn(run(stop)) }
    }

    fn stop(self) -> JoinHandle<()> {
        drop(self.signal);
        self.task
    }
}

impl Node {
    /// Returns once the API answers. It does not wait for Kafka.
    ///
    /// # Errors
    /// A database that cannot be reached is tried for a minute. All else fails at once.
    pub async fn start(config: NodeConfig) -> Result<Node, Error> {
        let NodeConfig { cluster, database, listen, data_dir, threads, prefix } = config;
        if !listen.ip().is_loopback() {
            return Err(Error::NotLoopback(listen));
        }
        let data_dir = blocking(move || DataDir::open(data_dir)).await?;
        let cannot_listen = |cause| Error::Listen { address: listen, cause };
        let listener = TcpListener::bind(listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let catalog = open_catalog(&database).await?;
        let app = Arc::new(App {
            library: Library::open(&data_dir, catalog.clone()).await?,
            catalog,
            cluster,
            runners: Default::default(),
            dashboard: Default::default(),
            inspection: Default::default(),
            data_dir,
            address,
            threads: threads.max(1),
            prefix,
            started_at: jiff::Timestamp::now().as_millisecond(),
        });

        let mut chores = JoinSet::new();
        chores.spawn(heartbeat::keep_beating(app.clone()));
        chores.spawn(retire::keep_sweeping(app.clone()));
        chores.spawn(dashboard::keep_history(app.clone()));
        let tidied = app.clone();
        chores.spawn(async move { tidied.data_dir.keep_tidy().await });
        chores.spawn(register_stock_modules(app.clone()));
        let supervisor = Stoppable::spawn(|stop| supervisor::follow_catalog(app.clone(), stop));
        let server = Stoppable::spawn(|stop| serve(app.clone(), listener, stop));
        tracing::info!(node = app.data_dir.node_id, %address, "node started");
        Ok(Node { app, server, supervisor, chores })
    }

    pub fn address(&self) -> SocketAddr {
        self.app.address
    }

    /// Finishes open requests, and lets every worker commit and leave its group.
    pub async fn stop(mut self) {
        let (server, supervisor) = (self.server.stop(), self.supervisor.stop());
        if timeout(STOP_PATIENCE, server).await.is_err() {
            tracing::warn!("stopping with requests still open");
        }
        if let Err(error) = supervisor.await {
            tracing::error!("the supervisor failed: {error}");
        }
        self.chores.shutdown().await;
        let App { catalog, data_dir, .. } = &*self.app;
        let leave = async {
            let left = catalog.remove_node(&data_dir.node_id).await;
            catalog.close().await;
            left
        };
        if !matches!(timeout(STOP_PATIENCE, leave).await, Ok(Ok(()))) {
            tracing::warn!("the database did not hear of this stop; the heartbeat will expire");
        }
        data_dir.release();
        tracing::info!(node = data_dir.node_id, "node stopped");
    }
}

async fn open_catalog(url: &str) -> Result<Catalog, brooklet_catalog::Error> {
    let started = Instant::now();
    let mut reported = String::new();
    loop {
        match Catalog::open(url).await {
            Err(error @ brooklet_catalog::Error::Unreachable { .. })
                if started.elapsed() < DATABASE_PATIENCE =>
            {
                if reported != error.to_string() {
                    reported = error.to_string();
                    let patience = DATABASE_PATIENCE.as_secs();
                    tracing::warn!("{error}; trying again for up to {patience} s");
                }
                tokio::time::sleep(DATABASE_RETRY).await;
            }
            outcome => return outcome,
        }
    }
}

/// Beside the start rather than before it. A request that needs one waits for that one.
async fn register_stock_modules(app: Arc<App>) {
    if let Err(error) = app.library.register_stock(|_| true).await {
        tracing::warn!("the stock modules will be registered when first used: {error}");
    }
}

async fn serve(app: Arc<App>, listener: TcpListener, stop: oneshot::Receiver<()>) {
    let server = axum::serve(listener, api::router(app));
    if let Err(error) = server.with_graceful_shutdown(async { drop(stop.await) }).await {
        tracing::error!("the server failed: {error}");
    }
}
