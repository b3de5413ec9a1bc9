//! The flags of `brooklet dev`.

use std::net::SocketAddr;
use std::path::PathBuf;

use super::super::brokers::RegistryArgs;
use super::super::node::{self, NodeArgs};
use super::super::simulate::Simulation;
use crate::offline::input::InputArgs;
use crate::output::OutputFormat;
use crate::project::VarArgs;

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("schema_registry", |flag| flag.env(None).requires("brokers")))]
pub(crate) struct Args {
    /// A pipeline file, or a folder that holds pipeline.toml
    #[arg(default_value = ".")]
    pub(super) pipeline: PathBuf,
    /// Write a file, or - for stdin, to a source's topic. May be repeated
    #[arg(long, value_name = "[SOURCE=]FILE")]
    pub(super) input: Vec<String>,
    /// Write made-up readings to the source's topic
    #[arg(long, value_enum, value_name = "WHAT")]
    pub(super) simulate: Option<Simulation>,
    // No variable: one that is set for production must not turn an experiment loose there.
    /// Use these brokers, and not the embedded one
    #[arg(long, value_name = "HOST:PORT")]
    pub(super) brokers: Option<String>,
    /// A file of librdkafka properties, for TLS and SASL
    #[arg(long, value_name = "FILE", requires = "brokers")]
    pub(super) kafka_config: Option<PathBuf>,
    /// Where to serve the dashboard [default: 127.0.0.1:7070, or a free port if that is taken]
    #[arg(long, value_name = "ADDR", value_parser = node::address)]
    #[arg(env = "BROOKLET_LISTEN", hide_env_values = true)]
    pub(super) listen: Option<SocketAddr>,
    /// Print each result's value alone, or whole records
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "values")]
    pub(super) output_format: OutputFormat,
    #[command(flatten)]
    pub(super) registry: RegistryArgs,
    #[command(flatten)]
    pub(super) vars: VarArgs,
    #[command(flatten)]
    pub(super) node: NodeArgs,
    #[command(flatten)]
    pub(super) format: InputArgs,
}
