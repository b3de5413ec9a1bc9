//! What a test needs to run nodes and to look at Kafka from outside.
//!
//! A test makes a [`Site`], starts [`Node`]s on it, and waits for conditions. When it fails, the
//! output of every process that it started is shown.

mod gateway;
mod java;
mod kafka;
mod node;
mod process;
mod relay;
mod schemas;
mod services;
mod summaries;

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub(crate) use gateway::Gateway;
pub(crate) use kafka::{Outgoing, Stored, record};
pub(crate) use node::Node;
pub(crate) use process::{Process, brooklet, run};
pub(crate) use relay::Relay;
pub(crate) use schemas::{framed, registry, turn_at_registry};
pub(crate) use services::Services;
pub(crate) use summaries::{Reading, assert_summaries};

/// One test's share of the services: a database, a folder, and a name to begin its topics with.
pub(crate) struct Site {
    /// Also the name of its pipeline.
    pub(crate) name: String,
    pub(crate) brokers: String,
    pub(crate) database: String,
    folder: tempfile::TempDir,
}

impl Site {
    pub(crate) fn new(label: &str) -> Site {
        let name = format!("{label}_{:08x}", fastrand::u32(..));
        let admin = setting("BROOKLET_TEST_POSTGRES");
        run(Command::new("psql").args([&admin, "-Xc", &format!("create database \"{name}\"")]), "");
        let (server, _) = admin.rsplit_once('/').unwrap();
        Site {
            brokers: setting("BROOKLET_TEST_BROKERS"),
            database: format!("{server}/{name}"),
            folder: tempfile::tempdir().unwrap(),
            name,
        }
    }

    /// The full name of one of its topics. The harness's own methods take the short one.
    pub(crate) fn topic(&self, short: &str) -> String {
        format!("{}.{short}", self.name)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file in its folder, and returns the path.
    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name).to_str().unwrap().into()
    }

    /// A whole pipeline file. `body` names topics as `${site}.SHORT`.
    pub(crate) fn pipeline(&self, body: &str) -> String {
        format!("name = {0:?}\nvars.site = {0:?}\n{body}", self.name)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let statement = format!("drop database \"{}\" with (force)", self.name);
        Command::new("psql")
            .args([&setting("BROOKLET_TEST_POSTGRES"), "-Xc", &statement])
            .output()
            .ok();
    }
}

pub(crate) fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| {
        panic!("{name} is not set; use scripts/test, or first `eval` what scripts/services prints")
    })
}

pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A file of public data. Where there is none, says that the test is skipped.
pub(crate) fn public_data(name: &str) -> Option<String> {
    let path = repository().join("../shared/data").join(name);
    if !path.exists() {
        // Past the test runner's capture, which would hide it.
        let notice = format!("skipped: this test needs ../shared/data/{name}\n");
        std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
        return None;
    }
    Some(std::fs::read_to_string(path).unwrap())
}

/// A whole minute about an hour ago: within any retention, and never ahead of the present.
pub(crate) fn an_hour_ago() -> i64 {
    (jiff::Timestamp::now().as_millisecond() / 60_000 - 60) * 60_000
}

/// Looks again and again until what it sees is right, and returns that.
#[track_caller]
pub(crate) fn wait_for<T: Debug>(
    what: &str,
    mut look: impl FnMut() -> T,
    mut is_right: impl FnMut(&T) -> bool,
) -> T {
    // Only a broken test ever waits this long.
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        let seen = look();
        if is_right(&seen) {
            return seen;
        }
        assert!(
            Instant::now() < deadline,
            "gave up waiting for {what}; last saw {:.4000}",
            format!("{seen:?}")
        );
        std::thread::sleep(Duration::from_millis(50));
    }
}
