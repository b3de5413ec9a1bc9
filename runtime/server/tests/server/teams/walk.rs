//! Every route and page, asked about one team's things with tokens that must not reach them.

use std::collections::BTreeSet;

use brooklet_sandbox::stock::FAULTY;
use serde_json::{Value, json};

use super::{Team, scope_of};
use crate::harness::{Reply, TestNode, World, eventually, start_time, stock};

/// In the name of everything that the team has.
const TEAM: &str = "covert";
/// In each of its records, variables and log lines.
const CONTENT: &str = "classified";
const PIPELINES: [&str; 2] = ["covert-counts", "covert-halted"];

fn file(team: &Team, name: &str) -> String {
    let (input, output) = (team.topic("in"), team.topic("out"));
    let on_error = if name.ends_with("halted") { "on_error = 'halt'" } else { "" };
    format!(
        r#"name = "{name}"
           vars.note = "{CONTENT}"
           {on_error}
           sources.events = {{ topic = "{input}", grace = "0s" }}
           steps.clean = {{ from = "events", map = "covert/obey" }}
           steps.count = {{ from = "clean", aggregate = "toolkit/count", window = "covert" }}
           sinks.out = {{ from = "count", topic = "{output}" }}"#
    )
}

/// A pipeline with state, results, a log, a dead letter and a late record, and one that has halted.
fn set_up(team: &Team) {
    let input = team.topic("in");
    team.ask("PUT", "/v1/modules/covert", FAULTY).expect(201);
    team.ask("PUT", "/v1/windows/covert", r#"{"tumbling": "10s"}"#).expect(201);
    team.ask("PUT", &format!("/v1/topics/{input}"), r#"{"partitions": 1}"#).expect(201);
    let records = [(0, "print"), (1, CONTENT), (60, "print"), (2, "print")].map(|(second, act)| {
        json!({"key": CONTENT, "time": start_time() + second * 1000, "value": {"do": act, "text": CONTENT}})
    });
    team.node.send(&input, records);
    for name in PIPELINES {
        team.ask("PUT", &format!("/v1/pipelines/{name}"), file(team, name)).expect(201);
    }
    team.node.await_status(PIPELINES[0], |it| it["counters"]["late"] == 1 && it["lag"] == 0);
    team.node.await_status(PIPELINES[1], |it| it["state"] == "failed");
}

struct Request {
    /// As in `GET /v1/pipelines/{name}`.
    route: String,
    path: String,
    body: Vec<u8>,
}

impl Request {
    fn ask(&self, node: &TestNode, token: &str) -> Reply {
        node.call_as(Some(token), self.route.split(' ').next().unwrap(), &self.path, &self.body)
    }
}

/// For each route, requests that would show or change something of the team's.
fn requests(team: &Team) -> Vec<Request> {
    let mut requests = Vec::new();
    for (method, route) in team.node.routes() {
        let rejects = format!("{}-{}.dead-letters", team.world.id, PIPELINES[0]);
        let kind = route.trim_start_matches("/v1").split('/').nth(1).unwrap();
        let names = match kind {
            "healthz" | "readyz" | "sign-in" | "assets" => continue,
            "pipelines" | "editor" => PIPELINES.map(String::from).into(),
            "topics" => vec![team.topic("in"), team.topic("out"), rejects],
            _ => vec![TEAM.into()],
        };
        for name in names {
            let body = match (kind, route.rsplit('/').next().unwrap()) {
                (_, "records") => r#"{"value": 1}"#.into(),
                ("pipelines" | "editor", "{name}" | "preview" | "check") => {
                    (file(team, &name) + "\n# changed").into()
                }
                ("modules", _) => stock("toolkit").to_vec(),
                ("windows", _) => r#"{"tumbling": "1s"}"#.into(),
                ("topics", _) => r#"{"partitions": 2}"#.into(),
                ("tokens", _) => r#"{"scope": {"pipelines": ["*"]}}"#.into(),
                _ => Vec::new(),
            };
            let query = match route.rsplit('/').next().unwrap() {
                "replay" => "?offset=0&partition=0".into(),
                "check" | "preview" if kind == "editor" => format!("?pipeline={name}&base=0"),
                _ => String::new(),
            };
            let path = route.replace("{name}", &name).replace("{step}", "count") + &query;
            requests.push(Request { route: format!("{method} {route}"), path, body });
        }
    }
    requests
}

/// All that a change would leave its mark on.
fn inventory(team: &Team) -> Vec<Value> {
    let mut paths = Vec::from(["modules", "windows", "topics", "tokens"].map(String::from));
    paths.extend(["in", "out"].map(|it| format!("topics/{}/records", team.topic(it))));
    paths.extend(PIPELINES.map(|it| format!("pipelines/{it}/revisions")));
    paths.push(format!("pipelines/{}/dead-letters", PIPELINES[0]));
    let get = |path: String| team.node.get(&format!("/v1/{path}")).expect(200);
    let states = PIPELINES.map(|it| get(format!("pipelines/{it}"))["state"].take());
    paths.into_iter().map(get).chain(states).collect()
}

#[test]
fn no_route_or_page_shows_or_changes_anything_beyond_a_scope() {
    let world = World::new();
    let node = world.start_guarded("a");
    let (team, other) = (Team::new(&world, &node, TEAM), Team::new(&world, &node, "other"));
    let own_scope = scope_of(&world, TEAM);
    let watcher = node
        .make_token("watcher", json!({"scope": {"pipelines": ["covert-*"], "status_only": true}}));
    let mut reading = own_scope.clone();
    reading["read_only"] = true.into();
    let reader = node.make_token("colleague", json!({ "scope": reading }));
    let expired = node.make_token("expired", json!({"scope": own_scope, "expires": "1s"}));
    let revoked = node.make_token("revoked", json!({ "scope": own_scope }));
    node.delete("/v1/tokens/revoked").expect(204);
    set_up(&team);
    eventually(|| node.call_as(Some(&expired), "GET", "/v1/nodes", b"").status, |it| *it == 401);
    let (requests, before) = (requests(&team), inventory(&team));

    let (mut shown_to_watcher, mut with_content) = (BTreeSet::new(), BTreeSet::new());
    for request in &requests {
        let Request { route, path, .. } = request;
        eprintln!("{route}: {path}");
        let shows = |reply: &Reply, word: &str| reply.body.to_string().contains(word);

        request.ask(&node, &expired).problem(401, "is expired");
        request.ask(&node, &revoked).problem(401, "is revoked");

        let reply = request.ask(&node, &other.token);
        assert!(!shows(&reply, CONTENT), "{}", reply.body);
        if path.contains(TEAM) || path.contains("/tokens") {
            reply.problem(403, "may not");
        } else {
            // Its own refusals are in its audit trail, with the names that it gave.
            assert!(!shows(&reply, TEAM) || route.ends_with("/audit"), "{}", reply.body);
            reply.expect(200);
        }

        let reply = request.ask(&node, &watcher);
        assert!(!shows(&reply, CONTENT), "{}", reply.body);
        if reply.status == 200 {
            shown_to_watcher.insert(route.as_str());
        } else {
            reply.problem(403, "may not");
        }

        if !route.starts_with("GET") {
            request.ask(&node, &reader).problem(403, "may not change anything");
        } else if !route.ends_with("/tail/{step}") && shows(&request.ask(&node, &reader), CONTENT) {
            with_content.insert(route.as_str());
        }
    }

    let overviews =
        "/ /metrics /openapi.json /pipelines/{name} /v1/nodes /v1/pipelines /v1/pipelines/{name}";
    let overviews = Vec::from_iter(overviews.split(' ').map(|it| format!("GET {it}")));
    assert_eq!(Vec::from_iter(shown_to_watcher), overviews);
    // The same requests do show it to those who may see it.
    for route in [
        "/",
        "/pipelines/{name}",
        "/topics/{name}",
        "/v1/pipelines",
        "/v1/pipelines/{name}/logs",
        "/v1/pipelines/{name}/late",
        "/v1/pipelines/{name}/state/{step}",
        "/v1/pipelines/{name}/dead-letters",
        "/v1/topics/{name}/records",
    ] {
        assert!(with_content.contains(&*format!("GET {route}")), "{route}: {with_content:?}");
    }
    assert_eq!(inventory(&team), before);
    assert!(team.ask("GET", "/metrics", "").expect(200).to_string().contains(PIPELINES[0]));
}
