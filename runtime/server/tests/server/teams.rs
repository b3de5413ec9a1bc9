//! Teams that share a cluster, each with a token of its own.

mod audit;
mod confinement;
mod walk;

use serde_json::{Value, json};

use crate::harness::{Reply, TestNode, World};

/// Its pipelines are `NAME-*`, its topics `NAME.*` and its secrets `NAME_*`.
struct Team<'a> {
    name: &'a str,
    token: String,
    world: &'a World,
    node: &'a TestNode,
}

impl<'a> Team<'a> {
    fn new(world: &'a World, node: &'a TestNode, name: &'a str) -> Team<'a> {
        let token = node.make_token(name, json!({ "scope": scope_of(world, name) }));
        Team { name, token, world, node }
    }

    fn ask(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Reply {
        self.node.call_as(Some(&self.token), method, path, body.as_ref())
    }

    fn topic(&self, short: &str) -> String {
        self.world.topic(&format!("{}.{short}", self.name))
    }

    /// The pipeline `TEAM-copy`, which copies the team's `in` to its `out`.
    fn copying(&self) -> String {
        let (name, input, output) = (self.name, self.topic("in"), self.topic("out"));
        format!(
            "name = '{name}-copy'\ntopics.'{input}'.partitions = 1\n\
             sources.events = {{ topic = '{input}', grace = '0s' }}\n\
             sinks.out = {{ from = 'events', topic = '{output}' }}\n"
        )
    }

    fn deploy_copy(&self, file: &str) -> Reply {
        self.ask("PUT", &format!("/v1/pipelines/{}-copy", self.name), file)
    }
}

fn scope_of(world: &World, team: &str) -> Value {
    json!({
        "pipelines": [format!("{team}-*")],
        "topics": [world.topic(&format!("{team}.*"))],
        "read_topics": [world.topic("public")],
        "secrets": [format!("{team}_*")],
    })
}
