//! Starting and stopping a node.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brooklet_catalog::Catalog;
use brooklet_control::blocking::blocking;
use brooklet_control::data_dir::{DataDir, DataDirError};
use brooklet_control::library::Library;
use brooklet_control::node_pass::NodePasses;
use brooklet_control::schemas::Schemas;
use brooklet_control::{Control, Secrets, audit, heartbeat, retire, supervisor};
use brooklet_crew::Cores;
use brooklet_kafka::Cluster;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::timeout;

use crate::access::{Access, Tokens};
use crate::app::App;
use crate::listener::{Listener, Remote, Tls};
use crate::{advertise, api, dashboard};

/// How long a node waits at its start for a database that is starting too.
const DATABASE_PATIENCE: Duration = Duration::from_secs(60);
const DATABASE_RETRY: Duration = Duration::from_secs(2);
/// How long a stop waits for open requests, and then for the database.
const STOP_PATIENCE: Duration = Duration::from_secs(3);
/// Guessing is slowed down only for each address.
const SAFE_TOKEN_CHARACTERS: usize = 16;

/// It is not `Debug`, because the database's URL may hold a password.
#[derive(Clone)]
pub struct NodeConfig {
    pub cluster: Cluster,
    pub schemas: Schemas,
    /// `postgres://…` or `sqlite://FILE`.
    pub database: String,
    /// A loopback address, unless there are tokens. Port 0 takes a free one.
    pub listen: SocketAddr,
    /// `HOST:PORT`, where other nodes reach this one. By default it follows from `listen`.
    pub advertise: Option<String>,
    /// With none, whoever reaches the node may do everything.
    pub tokens: Option<Tokens>,
    /// With none, it serves plain HTTP.
    pub tls: Option<Tls>,
    pub secrets: Secrets,
    /// The memory that all functions share. By default, half of what the process may have.
    pub function_budget: Option<usize>,
    /// What the state of all tasks together may keep in memory.
    pub state_cache_bytes: usize,
    pub data_dir: PathBuf,
    /// Where compiled modules are kept. By default, in the data directory.
    pub module_cache: Option<PathBuf>,
    /// The most cores that one pipeline uses on this node.
    pub threads: usize,
    /// Begins the name of every group, transactional id and topic that Brooklet invents.
    pub prefix: String,
}

/// Why a node could not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0} is not a loopback address, so the API needs a token; \
         set --token or BROOKLET_TOKEN, or listen on 127.0.0.1"
    )]
    NotLoopback(SocketAddr),
    #[error("cannot listen on {address}: {cause}; choose another address with --listen")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot start the node's threads: {0}; lower --threads")]
    Threads(io::Error),
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error(transparent)]
    Catalog(#[from] brooklet_catalog::Error),
    #[error(transparent)]
    Sandbox(#[from] brooklet_sandbox::Error),
}

/// A running node. Dropping it begins a stop, but only [`Node::stop`] waits for one.
pub struct Node {
    app: Arc<App>,
    listening: SocketAddr,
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
        let NodeConfig { cluster, database, listen, tokens, data_dir, .. } = config;
        check_exposure(listen, tokens.as_ref())?;
        let module_cache = config.module_cache.unwrap_or_else(|| data_dir.join("compiled"));
        let data_dir = blocking(move || DataDir::open(data_dir, config.state_cache_bytes)).await?;
        let cannot_listen = |cause| Error::Listen { address: listen, cause };
        let listener = TcpListener::bind(listen).await.map_err(cannot_listen)?;
        let listening = listener.local_addr().map_err(cannot_listen)?;
        let catalog = open_catalog(&database).await?;
        let address = match config.advertise {
            Some(address) => address,
            None => default_address(listening, database, cluster.brokers().into()).await,
        };
        let library = Library::open(module_cache, catalog.clone(), config.secrets).await?;
        config
            .function_budget
            .into_iter()
            .for_each(|bytes| library.sandbox().set_memory_budget(bytes));
        let control = Arc::new(Control {
            library,
            catalog,
            cluster,
            schemas: config.schemas,
            pools: Default::default(),
            inspection: Default::default(),
            last_known: Default::default(),
            data_dir,
            address,
            certificate: config.tls.as_ref().map(|tls| tls.fingerprint.clone()),
            node_passes: tokens.as_ref().map(|tokens| NodePasses::new(tokens.write_token())),
            cores: Cores::new(config.threads.max(1)).map_err(Error::Threads)?,
            prefix: config.prefix,
            started_at: jiff::Timestamp::now().as_millisecond(),
        });
        let (access, listener) = (Access::new(tokens), Listener::new(listener, config.tls));
        let (history, latest_results, readiness) = Default::default();
        let app =
            Arc::new(App { control: control.clone(), access, history, latest_results, readiness });

        let mut chores = JoinSet::new();
        chores.spawn(heartbeat::keep_beating(control.clone()));
        chores.spawn(retire::keep_sweeping(control.clone()));
        chores.spawn(dashboard::keep_history(control.clone(), app.history.clone()));
        chores.spawn(app.readiness.clone().keep_checking(control.clone()));
        chores.spawn(audit::keep_pruning(control.clone()));
        let tidied = control.clone();
        chores.spawn(async move { tidied.data_dir.keep_tidy().await });
        chores.spawn(register_stock_modules(app.clone()));
        let supervisor = Stoppable::spawn(|stop| supervisor::follow_catalog(control, stop));
        let server = Stoppable::spawn(|stop| serve(app.clone(), listener, stop));
        tracing::info!(node = app.control.data_dir.node_id, %listening, advertised = app.control.address, "node started");
        Ok(Node { app, listening, server, supervisor, chores })
    }

    /// Where a client on this machine reaches it.
    pub fn address(&self) -> SocketAddr {
        advertise::on_this_machine(self.listening)
    }

    /// The same, with its scheme.
    pub fn url(&self) -> String {
        format!("{}://{}", self.app.control.scheme(), self.address())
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
        let Control { catalog, data_dir, .. } = &*self.app.control;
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

fn check_exposure(listen: SocketAddr, tokens: Option<&Tokens>) -> Result<(), Error> {
    match tokens {
        _ if listen.ip().is_loopback() => {}
        None => return Err(Error::NotLoopback(listen)),
        Some(tokens) if tokens.shortest() < SAFE_TOKEN_CHARACTERS => tracing::warn!(
            "a token of under {SAFE_TOKEN_CHARACTERS} characters can be guessed; \
             `openssl rand -hex 32` makes a good one"
        ),
        Some(_) => {}
    }
    Ok(())
}

async fn default_address(listening: SocketAddr, database: String, brokers: String) -> String {
    let address =
        blocking(move || advertise::default_address(listening, &database, &brokers)).await;
    if address.ip().is_loopback() && !listening.ip().is_loopback() {
        tracing::warn!("nodes on other machines cannot reach {address}; set --advertise for them");
    }
    address.to_string()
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
    if let Err(error) = app.control.library.register_stock(|_| true).await {
        tracing::warn!("the stock modules will be registered when first used: {error}");
    }
}

async fn serve(app: Arc<App>, listener: Listener, stop: oneshot::Receiver<()>) {
    let server = axum::serve(
        listener,
        api::router(app.clone()).into_make_service_with_connect_info::<Remote>(),
    );
    let stopping = async move {
        drop(stop.await);
        // A tail never ends by itself.
        app.control.inspection.close();
    };
    if let Err(error) = server.with_graceful_shutdown(stopping).await {
        tracing::error!("the server failed: {error}");
    }
}
