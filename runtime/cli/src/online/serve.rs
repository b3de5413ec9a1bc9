//! `brooklet serve`

use std::net::SocketAddr;
use std::path::PathBuf;

use brooklet_control::schemas::Schemas;
use brooklet_server::{NodeConfig, Tls};
use ureq::http::uri::Authority;

use super::brokers::BrokerArgs;
use super::node::{self, NodeArgs, RunningNode};
use super::stop::Stop;
use crate::output::WrongUsage;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    #[command(flatten)]
    brokers: BrokerArgs,
    /// The catalog: postgres://USER@HOST/DATABASE, or sqlite://FILE for a single node
    #[arg(long, value_name = "URL", env = "BROOKLET_DATABASE", hide_env_values = true)]
    database: String,
    /// Where to serve the API and the dashboard; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = node::DEFAULT_ADDRESS, value_parser = node::address)]
    #[arg(env = "BROOKLET_LISTEN", hide_env_values = true)]
    listen: SocketAddr,
    /// Where other nodes reach this one [default: --listen; for 0.0.0.0, this machine's address on
    /// the way to the database]
    #[arg(long, value_name = "HOST:PORT", value_parser = advertised)]
    #[arg(env = "BROOKLET_ADVERTISE", hide_env_values = true)]
    advertise: Option<String>,
    /// Serve HTTPS with this certificate, in PEM and followed by any intermediate ones
    #[arg(
        long,
        value_name = "FILE",
        requires = "tls_key",
        env = "BROOKLET_TLS_CERT",
        hide_env_values = true
    )]
    tls_cert: Option<PathBuf>,
    /// That certificate's private key, in PEM
    #[arg(
        long,
        value_name = "FILE",
        requires = "tls_cert",
        env = "BROOKLET_TLS_KEY",
        hide_env_values = true
    )]
    tls_key: Option<PathBuf>,
    /// This node's own folder. All that matters in it can be restored from Kafka
    #[arg(long, value_name = "DIR", default_value = ".brooklet/data")]
    #[arg(env = "BROOKLET_DATA_DIR", hide_env_values = true)]
    data_dir: PathBuf,
    #[command(flatten)]
    node: NodeArgs,
}

/// The name is not looked up: it need only mean something to the other nodes.
fn advertised(text: &str) -> Result<String, &'static str> {
    let is_everywhere = text.parse().is_ok_and(|address: SocketAddr| address.ip().is_unspecified());
    let is_whole = text.parse().is_ok_and(|address: Authority| {
        !address.host().is_empty() && address.port_u16().is_some_and(|port| port > 0)
    });
    if is_whole && !is_everywhere && !text.contains('@') {
        Ok(text.into())
    } else {
        Err("write a name or address that other nodes can call, and a port, such as node-1:7070")
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    args.node.start_logging(&format!("warn,brooklet=info,{}=info", brooklet_sandbox::LOG_TARGET));
    let (cluster, registry) = args.brokers.connect()?;
    let config = args.node.config(
        (cluster.clone(), Schemas::Encoded(registry)),
        args.database,
        args.listen,
        args.data_dir,
    )?;
    let tls = args
        .tls_cert
        .zip(args.tls_key)
        .map(|(certificates, key)| Tls::from_files(&certificates, &key));
    let tls = tls.transpose().map_err(WrongUsage)?;
    let node = RunningNode::start(NodeConfig { advertise: args.advertise, tls, ..config })?;
    // Only now: while it waits for its database there is nothing to hand over.
    let stop = Stop::on_signals()?;
    tracing::info!("the dashboard and the API are at {}", node.url());
    // Brokers may come up after the node, so this is no reason to stop.
    std::thread::spawn(move || {
        if let Err(error) = cluster.topics() {
            tracing::warn!("{error}. The node keeps trying");
        }
    });
    stop.wait();
    tracing::info!("stopping; a second signal ends the process at once");
    node.stop();
    Ok(())
}
