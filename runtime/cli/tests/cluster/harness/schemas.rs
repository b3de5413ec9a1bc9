//! The schema registry, and the commands that use it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use std::process::Command;

use serde_json::{Value, json};

use super::{Node, Site, brooklet, run, setting};

pub(crate) fn registry() -> String {
    setting("BROOKLET_TEST_REGISTRY")
}

pub(crate) fn framed(id: u32, payload: &[u8]) -> Vec<u8> {
    [&[0], &id.to_be_bytes()[..], payload].concat()
}

impl Site {
    /// Registers an Avro schema for a topic's `key` or `value`, and returns its id.
    pub(crate) fn register(&self, short: &str, part: &str, schema: &Value) -> u32 {
        let url = format!("{}/subjects/{}-{part}/versions", registry(), self.topic(short));
        let answer = ureq::post(url).send_json(json!({ "schema": schema.to_string() }));
        let answer: Value = answer.unwrap().body_mut().read_json().unwrap();
        answer["id"].as_u64().unwrap().try_into().unwrap()
    }

    pub(crate) fn start_node_for(&self, registry: &str) -> Node {
        self.start_node_on(
            &format!("disk-{:08x}", fastrand::u32(..)),
            &["--schema-registry", registry],
        )
    }

    /// `brooklet`, with the brokers and the registry.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = brooklet(args);
        command
            .envs([("BROOKLET_BROKERS", &self.brokers), ("BROOKLET_SCHEMA_REGISTRY", &registry())]);
        command
    }

    /// The records of a topic, decoded.
    pub(crate) fn consume(&self, short: &str) -> Vec<Value> {
        let args = ["consume", &self.topic(short), "--output-format", "records"];
        let printed = run(&mut self.command(&args), "");
        printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Node {
    /// With the schema files beside `file`.
    pub(crate) fn deploy_command(&self, file: &str) -> Command {
        brooklet(&["deploy", file, "--server", &self.url])
    }
}

/// Held while a test registers schemas, since Apicurio fails when two are registered at once.
pub(crate) fn turn_at_registry() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}
