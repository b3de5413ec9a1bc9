//! What `serve` and `dev` have in common: a node in this process, its flags and its log.

use std::io::{self, IsTerminal};
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;

use anyhow::Context;
use brooklet_control::Secrets;
use brooklet_control::schemas::Schemas;
use brooklet_kafka::{Cluster, Replication};
use brooklet_plan::definition::check_topic_name;
use brooklet_record::text::parse_size;
use brooklet_server::{Node, NodeConfig, Tokens};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Runtime;
use tracing_subscriber::EnvFilter;

use crate::output::WrongUsage;

pub(super) const DEFAULT_ADDRESS: &str = "127.0.0.1:7070";

#[derive(clap::Args)]
pub(super) struct NodeArgs {
    // Checked after parsing, because clap would repeat a value that it refuses.
    /// The secret that callers of the API must show. Needed to listen beyond loopback
    #[arg(long, env = "BROOKLET_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    token: Option<String>,
    /// A second secret, which can read everything and change nothing
    #[arg(long, value_name = "TOKEN", requires = "token", allow_hyphen_values = true)]
    #[arg(env = "BROOKLET_READ_TOKEN", hide_env_values = true)]
    read_token: Option<String>,
    /// The most cores that one pipeline uses on this node [default: all]
    #[arg(long, value_name = "N", env = "BROOKLET_THREADS", hide_env_values = true)]
    threads: Option<NonZeroUsize>,
    /// A folder with a file for each ${secret:NAME} that has no BROOKLET_SECRET_NAME
    #[arg(long, value_name = "DIR", value_parser = folder, env = "BROOKLET_SECRETS_DIR", hide_env_values = true)]
    secrets_dir: Option<PathBuf>,
    /// The memory that all functions share [default: half of the machine's, or of its cgroup's]
    #[arg(long, value_name = "SIZE", value_parser = memory, env = "BROOKLET_FUNCTION_BUDGET", hide_env_values = true)]
    function_budget: Option<usize>,
    /// The memory in which all tasks together keep state. The rest is on disk
    #[arg(long, value_name = "SIZE", value_parser = memory, default_value = "192MiB")]
    #[arg(env = "BROOKLET_STATE_CACHE", hide_env_values = true)]
    state_cache: usize,
    /// Begins the name of every group, transactional id and topic that Brooklet invents
    #[arg(long, default_value = "", hide_default_value = true, value_parser = prefix)]
    #[arg(env = "BROOKLET_PREFIX", hide_env_values = true)]
    pub(super) prefix: String,
    /// Replicas of each topic that Brooklet creates [default: the cluster's, and at least 3 where
    /// there are brokers for that]
    #[arg(long, value_name = "N", env = "BROOKLET_REPLICATION_FACTOR", hide_env_values = true)]
    replication_factor: Option<NonZeroU16>,
    /// The min.insync.replicas of those topics [default: the cluster's, and at least 2 of 3]
    #[arg(long, value_name = "N", env = "BROOKLET_MIN_INSYNC_REPLICAS", hide_env_values = true)]
    min_insync_replicas: Option<NonZeroU16>,
    /// What to log: a level such as `debug`, or a filter such as `info,brooklet_kafka=debug`
    #[arg(long, value_name = "FILTER", value_parser = log_filter)]
    #[arg(env = "BROOKLET_LOG", hide_env_values = true)]
    log: Option<String>,
    /// How to write the log, which goes to stderr
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t = LogFormat::Text)]
    #[arg(env = "BROOKLET_LOG_FORMAT", hide_env_values = true)]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn prefix(text: &str) -> Result<String, String> {
    match text.len() {
        0..=50 if check_topic_name(&format!("{text}topic")).is_ok() => Ok(text.into()),
        _ => Err("use up to 50 ASCII letters, digits, '.', '_' and '-'".into()),
    }
}

fn folder(text: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(text)).filter(|path| path.is_dir()).ok_or("there is no such folder")
}

fn memory(text: &str) -> Result<usize, String> {
    Some(parse_size(text)?)
        .filter(|bytes| *bytes >= 16 << 20)
        .ok_or("it must be at least 16MiB".into())
}

fn log_filter(text: &str) -> Result<String, String> {
    EnvFilter::try_new(text).map(|_| text.into()).map_err(|error| error.to_string())
}

/// Reads the value of `--listen`.
pub(super) fn address(text: &str) -> Result<SocketAddr, String> {
    let first = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    first.ok_or_else(|| format!("write an address and a port, such as {DEFAULT_ADDRESS}"))
}

impl NodeArgs {
    pub(super) fn start_logging(&self, default_filter: &str) {
        let log = tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::new(self.log.as_deref().unwrap_or(default_filter)))
            .with_writer(io::stderr)
            .log_internal_errors(false);
        match self.log_format {
            LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).init(),
            LogFormat::Json => log.json().init(),
        }
    }

    /// A node whose data directory will not last, so it keeps compiled modules in the user's cache.
    pub(super) fn start(
        &self,
        services: (Cluster, Schemas),
        database: String,
        listen: SocketAddr,
        data_dir: PathBuf,
    ) -> anyhow::Result<RunningNode> {
        let config = self.config(services, database, listen, data_dir)?;
        RunningNode::start(NodeConfig { module_cache: brooklet_sandbox::user_cache(), ..config })
    }

    pub(super) fn config(
        &self,
        (cluster, schemas): (Cluster, Schemas),
        database: String,
        listen: SocketAddr,
        data_dir: PathBuf,
    ) -> anyhow::Result<NodeConfig> {
        let threads = self.threads.or_else(|| std::thread::available_parallelism().ok());
        let tokens =
            self.token.as_ref().map(|token| Tokens::new(token, self.read_token.as_deref()));
        let [replicas, min_in_sync] = [self.replication_factor, self.min_insync_replicas]
            .map(|count| count.map(|count| count.get().into()));
        let cluster = cluster.with_replication(Replication { replicas, min_in_sync });
        Ok(NodeConfig {
            cluster: cluster.map_err(|error| WrongUsage(error.to_string()))?,
            schemas,
            database,
            listen,
            advertise: None,
            tokens: tokens.transpose().map_err(|error| WrongUsage(error.to_string()))?,
            tls: None,
            secrets: Secrets { dir: self.secrets_dir.clone() },
            function_budget: self.function_budget,
            state_cache_bytes: self.state_cache,
            data_dir,
            module_cache: None,
            threads: threads.map_or(1, NonZeroUsize::get),
            prefix: self.prefix.clone(),
        })
    }
}

/// Each worker has several connections to each broker, so the usual 1,024 suits few pipelines.
fn raise_open_files_limit() {
    /// For where the hard limit is "unlimited", which macOS does not accept as the soft one.
    const PLENTY: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(PLENTY);
    if current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    {
        tracing::warn!("the limit on open files cannot be raised: {error}");
    }
}

pub(super) struct RunningNode {
    runtime: Runtime,
    node: Node,
    tokens: Option<Tokens>,
}

impl RunningNode {
    pub(super) fn start(config: NodeConfig) -> anyhow::Result<RunningNode> {
        raise_open_files_limit();
        // These threads only serve the API. Records are handled by the workers' own.
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()
            .context("cannot start the node's threads")?;
        let tokens = config.tokens.clone();
        let node = runtime.block_on(Node::start(config))?;
        Ok(RunningNode { runtime, node, tokens })
    }

    /// What a client of this node must show.
    pub(super) fn token(&self) -> Option<String> {
        self.tokens.as_ref().map(|tokens| tokens.write_token().into())
    }

    pub(super) fn url(&self) -> String {
        self.node.url()
    }

    /// Commits, and hands this node's tasks over to the others.
    pub(super) fn stop(self) {
        self.runtime.block_on(self.node.stop());
        // What may still run is a request that nobody waits for.
        self.runtime.shutdown_background();
    }
}
