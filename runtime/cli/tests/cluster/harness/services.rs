//! A Kafka and a Postgres of one test's own, which it may set up differently or break. The server's
//! tests use this file too.

use std::path::Path;
use std::process::Command;

pub(crate) struct Services {
    pub(crate) brokers: String,
    pub(crate) postgres: String,
    script: &'static str,
    folder: tempfile::TempDir,
}

impl Services {
    /// They demand TLS and passwords.
    pub(crate) fn secured() -> Services {
        Services::start("scripts/secure-services", "1")
    }

    #[allow(dead_code, reason = "only the server's tests use it")]
    pub(crate) fn one_broker() -> Services {
        Services::start("scripts/services", "1")
    }

    pub(crate) fn three_brokers() -> Services {
        Services::start("scripts/services", "3")
    }

    fn start(script: &'static str, broker_count: &str) -> Services {
        let (brokers, postgres, folder) =
            (String::new(), String::new(), tempfile::tempdir().unwrap());
        let mut services = Services { brokers, postgres, script, folder };
        let said = run(services.command(&["up"]).env("BROOKLET_KAFKA_BROKERS", broker_count));
        // The shell's quoting puts a backslash before each comma.
        let setting =
            |name| said.split_once(name).unwrap().1.lines().next().unwrap().replace('\\', "");
        services.brokers = setting("BROOKLET_TEST_BROKERS=");
        services.postgres = setting("BROOKLET_TEST_POSTGRES=");
        services
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut script =
            Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(self.script));
        let ports = ["KAFKA", "CONTROLLER", "POSTGRES"];
        script.envs(ports.map(|service| (format!("BROOKLET_{service}_PORT"), "free")));
        script.env("BROOKLET_SERVICES_DIR", self.folder.path()).args(args);
        script
    }

    /// Such as `freeze` and `broker-2`.
    #[track_caller]
    pub(crate) fn order(&self, command: &str, server: &str) {
        run(&mut self.command(&[command, server]));
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().into()
    }

    /// Writes a file, and returns its path.
    pub(crate) fn write(&self, contents: &str) -> String {
        let path = self.path(&format!("file-{:08x}", fastrand::u32(..)));
        std::fs::write(&path, contents).unwrap();
        path
    }
}

#[track_caller]
fn run(script: &mut Command) -> String {
    let output = script.output().unwrap();
    assert!(output.status.success(), "{script:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Drop for Services {
    fn drop(&mut self) {
        self.command(&["down"]).status().ok();
    }
}
