//! Programs on Kafka's own Java clients, for what librdkafka cannot do or should not judge.

use std::process::Command;

use super::{Site, run, setting};

impl Site {
    /// Runs a class of the folder `java` with the brokers and `args`, and returns what it printed.
    pub(crate) fn java(&self, class: &str, args: &[&str]) -> String {
        self.java_on(&setting("BROOKLET_TEST_KAFKA_LIBS"), class, args)
    }

    /// The same, with the jars in the folder `libs`.
    pub(crate) fn java_on(&self, libs: &str, class: &str, args: &[&str]) -> String {
        let classes = self.path("classes");
        if !classes.join(format!("{class}.class")).exists() {
            // The broker's own jars would add warnings about their manifests and annotation processors.
            let jars =
                std::fs::read_dir(libs).unwrap().map(|jar| jar.unwrap().path()).filter(|jar| {
                    let name = jar.file_name().unwrap().to_string_lossy();
                    let used =
                        ["kafka-clients-", "kafka-streams-", "connect-api-", "connect-json-"];
                    used.iter().any(|start| name.starts_with(start))
                });
            let mut javac = Command::new("javac");
            javac.args(["-Xlint:all", "-Werror", "-d"]).arg(&classes);
            javac.arg("-cp").arg(std::env::join_paths(jars).unwrap());
            run(
                javac
                    .arg(format!("{}/tests/cluster/java/{class}.java", env!("CARGO_MANIFEST_DIR"))),
                "",
            );
        }
        let mut java = Command::new("java");
        java.args(["-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", "-XX:TieredStopAtLevel=1"]);
        java.args(["-cp", &format!("{}:{libs}/*", classes.display()), class, &self.brokers]);
        run(java.args(args), "")
    }
}
