//! Who runs a job, in which shapes, and how the peers are built and started.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::jobs::Job;

pub(super) const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Family {
    Brooklet,
    KafkaStreams,
    Flink,
}

impl Family {
    pub(super) fn name(self) -> &'static str {
        match self {
            Family::Brooklet => "Brooklet",
            Family::KafkaStreams => "Kafka Streams",
            Family::Flink => "Flink",
        }
    }
}

pub(super) struct Entrant {
    pub(super) family: Family,
    pub(super) label: String,
    /// A peer's system properties.
    settings: Vec<(&'static str, String)>,
    /// Another build of Brooklet than the one that is measured.
    pub(super) binary: Option<PathBuf>,
}

/// Of a peer's shapes, the best counts for each figure.
pub(super) fn of(job: Job) -> Vec<Entrant> {
    let peer = |family: Family, label: &str, shape: &str, threads: u32, commit_ms: u32| Entrant {
        family,
        label: format!("{}, {label}", family.name()),
        settings: vec![
            ("shape", shape.into()),
            ("threads", threads.to_string()),
            ("commit.ms", commit_ms.to_string()),
        ],
        binary: None,
    };
    let dsl = peer(Family::KafkaStreams, "DSL", "dsl", 2, 1000);
    let by_hand = peer(Family::KafkaStreams, "Processor API", "processor", 2, 1000);
    let flink = |label, shape, threads| peer(Family::Flink, label, shape, threads, 1000);
    let key_by = flink("keyBy, parallelism 2", "key-by", 2);
    let local_1 = flink("no shuffle, parallelism 1", "local", 1);
    let local_2 = flink("no shuffle, parallelism 2", "local", 2);
    let peers = match job {
        Job::Sensors | Job::Keys => vec![dsl, by_hand, key_by, local_1, local_2],
        Job::Hopping => vec![by_hand, key_by, local_1, local_2],
        Job::Rekey => {
            vec![by_hand, key_by, local_1, flink("folds, then keyBy, parallelism 2", "local", 2)]
        }
        Job::Filter => vec![dsl, local_1, local_2],
        // Two sources do not promise to give partitions of one number to the same subtask.
        Job::Join => vec![dsl, key_by, local_1],
        Job::Latency => vec![
            peer(Family::KafkaStreams, "commits every 10 ms, 1 thread", "dsl", 1, 10),
            peer(Family::KafkaStreams, "commits every 10 ms, 2 threads", "dsl", 2, 10),
            peer(Family::Flink, "checkpoints every 100 ms", "local", 1, 100),
            peer(Family::Flink, "checkpoints every 10 ms", "local", 1, 10),
        ],
        Job::Tenfold => Vec::new(),
    };
    let family = Family::Brooklet;
    let brooklet =
        Entrant { family, label: family.name().into(), settings: Vec::new(), binary: None };
    std::iter::once(brooklet).chain(peers).collect()
}

pub(super) fn baseline(binary: PathBuf) -> Entrant {
    let (family, label) = (Family::Brooklet, "Baseline".into());
    Entrant { family, label, settings: Vec::new(), binary: Some(binary) }
}

pub(super) fn build_peers() -> Result<()> {
    eprintln!("Building the peers with Maven");
    let mut maven = Command::new("mvn");
    maven.args(["--quiet", "compile"]).current_dir(Path::new(CHECKOUT).join("bench/peers"));
    let output = maven.output().context("cannot run mvn")?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "the peers were not built:\n{said}");
    Ok(())
}

impl Entrant {
    pub(super) fn java(&self, job: Job, settings: &[(&str, String)]) -> Result<Command> {
        let job = match job {
            Job::Sensors | Job::Keys | Job::Tenfold => "tumbling".into(),
            Job::Latency => "filter".into(),
            _ => job.to_string(),
        };
        java(self.family, "Main", "1g", &[settings, &self.settings, &[("job", job)]].concat())
    }
}

/// The command that runs a peer. `Setup.java` explains the settings.
pub(super) fn java(
    family: Family,
    class: &str,
    heap: &str,
    settings: &[(&str, String)],
) -> Result<Command> {
    let (module, package) = match family {
        Family::Flink => ("flink", "flink"),
        _ => ("kafka-streams", "streams"),
    };
    let built = format!("{CHECKOUT}/target/peers/{module}");
    let libraries = fs::read_to_string(format!("{built}/class-path"))
        .with_context(|| format!("Maven left no class path in {built}"))?;
    let mut java = Command::new("java");
    java.args(["-XX:+UseParallelGC", &format!("-Xmx{heap}"), "-XX:+ExitOnOutOfMemoryError"]);
    // Nothing reads the peer's standard output.
    java.arg("-XX:+DisplayVMOutputToStderr");
    java.args(["-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]);
    for (name, value) in settings {
        java.arg(format!("-Dpeer.{name}={value}"));
    }
    java.args(["-cp", &format!("{built}/classes:{}", libraries.trim())]);
    java.arg(format!("brooklet.peers.{package}.{class}"));
    Ok(java)
}
