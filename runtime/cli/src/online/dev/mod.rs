//! `brooklet dev`: a node, its services, one pipeline and its input, in one process.

mod args;
mod background;
mod feed;
mod results;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{SocketAddr, TcpListener};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, bail};
use brooklet_control::schemas::Schemas;
use brooklet_control::types::{PipelineState, PipelineStatus};
use brooklet_kafka::Cluster;

use self::background::Background;
use self::feed::Feed;
use self::results::Results;
use self::watch::Watch;
use super::client::Client;
use super::stop::Stop;
use super::{brokers, deploy, node, wait};
use crate::output::{note, printable};
use crate::project::PipelineFile;

pub(crate) use self::args::Args;

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    args.node.start_logging(&format!("warn,{}=info", brooklet_sandbox::LOG_TARGET));
    let file = PipelineFile::load(&args.pipeline, &args.vars.vars)?;
    let watch = Watch::new(&file);
    let modules = file.build_modules()?;
    let (cluster, schemas) = match &args.brokers {
        Some(brokers) => {
            let (cluster, registry) =
                brokers::connect(brokers, args.kafka_config.as_deref(), &args.registry)?;
            (cluster, Schemas::Encoded(registry))
        }
        None => (Cluster::embedded()?, Schemas::Unencoded),
    };
    // Fails at once, and in plain words, if no broker answers.
    cluster.topics()?;

    let stop = Stop::on_signals()?;
    let folder = tempfile::Builder::new().prefix("brooklet-dev-").tempdir();
    let folder = folder.context("cannot make a temporary folder; check TMPDIR")?;
    let database = format!("sqlite://{}", folder.path().join("catalog.db").display());
    let listen = args.listen.map_or_else(default_or_free_address, Ok)?;
    let node = args.node.start(
        (cluster.clone(), schemas.clone()),
        database,
        listen,
        folder.path().join("node"),
    )?;
    let (failures, first_failure) = mpsc::channel();
    let background = Background { stop, failures };
    let mut session = Session {
        args,
        client: Client::new(node.url(), node.token()),
        results: Results::new(
            cluster.clone(),
            schemas.payloads(),
            args.output_format,
            background.clone(),
        ),
        cluster,
        schemas,
        background,
        deployed: None,
        remarks: BTreeSet::new(),
    };
    let outcome = session.start(&file, &modules).and_then(|()| session.follow_changes(watch));
    session.end();
    node.stop();
    first_failure.try_recv().map_or(outcome, Err)
}

fn default_or_free_address() -> anyhow::Result<SocketAddr> {
    let mut address: SocketAddr = node::DEFAULT_ADDRESS.parse()?;
    if TcpListener::bind(address).is_err() {
        address.set_port(0);
    }
    Ok(address)
}

struct Session<'a> {
    args: &'a Args,
    cluster: Cluster,
    schemas: Schemas,
    client: Client,
    results: Results,
    background: Background,
    /// The pipeline's name and revision.
    deployed: Option<(String, u64)>,
    /// The failure and the notices that were last shown.
    remarks: BTreeSet<String>,
}

impl Session<'_> {
    fn start(
        &mut self,
        file: &PipelineFile,
        modules: &BTreeMap<String, Vec<u8>>,
    ) -> anyhow::Result<()> {
        let is_embedded = self.args.brokers.is_none();
        // A broken file is about to be refused, with all its mistakes.
        let is_readable = file.draft.problems.is_empty();
        let feed = if is_readable {
            Feed::choose(self.args, file, &self.schemas)?
        } else {
            Feed::default()
        };
        if is_embedded {
            feed.create_topics(&self.cluster)?;
        }
        let status = self.deploy(file, &deploy::upload(&self.client, modules)?, false)?;
        note(format_args!("Dashboard  {}", self.client.url()));
        note(format_args!("Broker     {}", self.cluster.brokers()));
        if is_embedded {
            note(
                "The embedded broker is for trying things: it keeps 5 MiB a partition, in memory, \
                 and promises nothing about delivery.",
            );
        }
        self.wait_until_running(&status)?;
        feed.start(&self.cluster, &self.client, &status.name, is_embedded, &self.background)
    }

    fn deploy(
        &mut self,
        file: &PipelineFile,
        pins: &[String],
        must_reset: bool,
    ) -> anyhow::Result<PipelineStatus> {
        self.results.skip_earlier(&file.draft.pipeline, &self.args.node.prefix)?;
        let reset = || ["reset", "force"].map(|flag| (flag, "true".to_owned()));
        let options = reset().into_iter().filter(|_| must_reset);
        let mut registered = deploy::register(&self.client, file, pins, options);
        if let Some(conflicts) = registered.as_ref().err().and_then(deploy::conflicts) {
            note(format_args!("Resetting, because this change cannot keep the state:{conflicts}"));
            registered = deploy::register(&self.client, file, pins, reset());
        }
        let status = registered.map_err(|error| deploy::explain(error, file))?;
        let earlier = self.deployed.replace((status.name.clone(), status.revision));
        if let Some((renamed, _)) = earlier.filter(|(name, _)| *name != status.name) {
            self.client.delete(&format!("pipelines/{renamed}"))?;
        }
        self.results.follow(&file.draft.pipeline, &status)?;
        Ok(status)
    }

    fn wait_until_running(&self, registered: &PipelineStatus) -> anyhow::Result<()> {
        let status = wait::settle(&self.client, registered, Duration::MAX, &self.background.stop)?;
        if status.state == PipelineState::Failed {
            bail!("{} failed{}", status.name, wait::cause(&status));
        }
        if status.settled {
            note(format_args!("{}.", wait::headline(&status)));
        }
        Ok(())
    }

    fn follow_changes(&mut self, mut watch: Watch) -> anyhow::Result<()> {
        while !self.background.stop.comes_within(Duration::from_millis(300)) {
            if let Some(path) = watch.settled_change() {
                note(format_args!("{} changed.", path.display()));
                if let Err(error) = self.redeploy(&mut watch) {
                    note(format_args!("error: {error:#}\nWaiting for another change."));
                }
            }
            if let Err(error) = self.show_remarks() {
                tracing::warn!("{error}");
            }
        }
        Ok(())
    }

    fn redeploy(&mut self, watch: &mut Watch) -> anyhow::Result<()> {
        let file = PipelineFile::load(&self.args.pipeline, &self.args.vars.vars)?;
        *watch = Watch::new(&file);
        let pins = deploy::upload(&self.client, &file.build_modules()?)?;
        let status = self.deploy(&file, &pins, false)?;
        match self.wait_until_running(&status) {
            // The embedded broker may have dropped part of a changelog.
            Err(error) if error.is::<wait::MoveFailed>() => {
                note("Resetting, because the state could not be moved.");
                let status = self.deploy(&file, &pins, true)?;
                self.wait_until_running(&status)
            }
            outcome => outcome,
        }
    }

    fn show_remarks(&mut self) -> anyhow::Result<()> {
        let Some((name, revision)) = &self.deployed else { return Ok(()) };
        let status = self.client.pipeline(name)?;
        let failure = (status.state == PipelineState::Failed)
            .then(|| format!("revision {revision} of {name} failed{}", wait::cause(&status)));
        let notices = status.notices.iter().map(|notice| format!("note: {}", printable(notice)));
        let remarks: BTreeSet<_> = notices.chain(failure).collect();
        for remark in remarks.difference(&self.remarks) {
            note(remark);
        }
        self.remarks = remarks;
        Ok(())
    }

    fn end(self) {
        self.background.stop.request();
        self.results.join();
        // The catalog is about to go, and with it all that knows of the internal topics.
        if let Some((name, _)) = self.deployed.filter(|_| self.args.brokers.is_some())
            && let Err(error) = self.client.delete(&format!("pipelines/{name}"))
        {
            note(format_args!("note: the internal topics of {name} remain: {error}"));
        }
    }
}
