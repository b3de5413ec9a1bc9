//! An Apache Kafka and a Postgres of this run's own, through `scripts/services`.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::process::cpu_seconds;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/services");

/// Stopped and deleted when dropped.
pub(crate) struct Services {
    folder: PathBuf,
    pub(crate) broker_count: usize,
    pub(crate) brokers: String,
    pub(crate) database: String,
}

impl Services {
    pub(crate) fn start(folder: PathBuf, broker_count: usize) -> Result<Services> {
        let mut services =
            Services { folder, broker_count, brokers: String::new(), database: String::new() };
        let printed = services.order(&["up"])?;
        services.brokers = variable(&printed, "BROOKLET_TEST_BROKERS")?;
        services.database = variable(&printed, "BROOKLET_TEST_POSTGRES")?;
        Ok(services)
    }

    /// Returns its URL.
    pub(crate) fn start_registry(&self) -> Result<String> {
        variable(&self.order(&["start", "registry"])?, "BROOKLET_TEST_REGISTRY")
    }

    /// Runs the script, and returns what it printed.
    pub(crate) fn order(&self, args: &[&str]) -> Result<String> {
        let mut command = Command::new(SCRIPT);
        command.args(args).env("BROOKLET_SERVICES_DIR", &self.folder).stdin(Stdio::null());
        command.env("BROOKLET_KAFKA_BROKERS", self.broker_count.to_string());
        for server in ["KAFKA", "CONTROLLER", "POSTGRES", "REGISTRY"] {
            command.env(format!("BROOKLET_{server}_PORT"), "free");
        }
        // Ctrl-C must not end it between starting a server and noting its id. `up` may have to
        // ask for a password to install something, and clears up after itself.
        if args != ["up"] {
            command.process_group(0);
        }
        let output = command.output().with_context(|| format!("cannot run {SCRIPT}"))?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "scripts/services {} failed:\n{said}", args.join(" "));
        Ok(String::from_utf8(output.stdout)?)
    }

    pub(crate) fn broker_cpu_seconds(&self) -> Result<f64> {
        cpu_seconds(fs::read_to_string(self.folder.join("kafka.pid"))?.trim().parse()?)
    }

    /// What a topic's records take on the broker's disk, compressed as they were sent.
    pub(crate) fn stored_bytes(&self, topic: &str, partitions: u32) -> Result<u64> {
        let mut bytes = 0;
        for partition in 0..partitions {
            for file in self.folder.join(format!("kafka/{topic}-{partition}")).read_dir()? {
                let file = file?;
                if file.path().extension().is_some_and(|extension| extension == "log") {
                    bytes += file.metadata()?.len();
                }
            }
        }
        Ok(bytes)
    }

    pub(crate) fn copy_logs_to(&self, folder: &Path) -> Result<()> {
        for file in self.folder.read_dir()? {
            let file = file?;
            if file.path().extension().is_some_and(|extension| extension == "log") {
                fs::copy(file.path(), folder.join(file.file_name()))?;
            }
        }
        Ok(())
    }
}

fn variable(printed: &str, name: &str) -> Result<String> {
    let prefix = format!("export {name}=");
    let value = printed.lines().find_map(|line| line.strip_prefix(&prefix));
    // The shell's quoting puts a backslash before each comma.
    value.map(|it| it.replace('\\', "")).with_context(|| format!("scripts/services gave no {name}"))
}

impl Drop for Services {
    fn drop(&mut self) {
        if let Err(error) = self.order(&["down"]) {
            eprintln!("{error:#}");
        }
    }
}
