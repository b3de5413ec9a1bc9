//! The limits that only a node has, each at its boundary; and a node's cache of compiled modules.

use std::io::BufReader;
use std::time::Duration;

use brooklet_control::types::inspect::TailEvent;
use brooklet_record::text::size;
use brooklet_sandbox::stock::HOSTILE;
use ureq::Body;
use ureq::http::{Request, Response};

use crate::harness::{Node, Site, an_hour_ago, record};

/// Makes a request that may be refused. `path` follows `/v1/`.
pub(crate) fn send(node: &Node, method: &str, path: &str, body: &[u8]) -> Response<Body> {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    let agent = ureq::Agent::from(config.timeout_global(Some(Duration::from_secs(120))).build());
    let mut request = Request::builder().method(method).uri(format!("{}/v1/{path}", node.url));
    if path.starts_with("pipelines/") {
        request = request.header("content-type", "application/toml");
    }
    match body {
        [] => agent.run(request.body(()).unwrap()),
        _ => agent.run(request.header("expect", "100-continue").body(body).unwrap()),
    }
    .unwrap()
}

#[track_caller]
pub(crate) fn refusal(mut answer: Response<Body>, status: u16, words: &[&str]) {
    let body = answer.body_mut().read_to_string().unwrap();
    assert_eq!(answer.status(), status, "{body}");
    assert!(words.iter().all(|word| body.contains(word)), "{words:?} are not all in {body}");
}

#[track_caller]
fn accepted(mut answer: Response<Body>) {
    assert!(answer.status().is_success(), "{}", answer.body_mut().read_to_string().unwrap());
}

fn padded(text: &str, bytes: usize) -> Vec<u8> {
    format!("{text:bytes$}").into_bytes()
}

fn pipeline(site: &Site, pattern: &str) -> String {
    site.pipeline(&format!(
        "[sources.in]\npattern = '${{site}}.{pattern}'\n[steps.map]\nfrom = 'in'\nmap = 'hostile/map'\n\
         [sinks.out]\nfrom = 'map'\ntopic = '${{site}}.out'\n"
    ))
}

/// With room for one tail, of five events a second.
fn assert_tail_limits(site: &Site, node: &Node) {
    let path = format!("pipelines/{}/tail/map", site.name);
    let body = BufReader::new(send(node, "GET", &path, &[]).into_body().into_reader());
    let mut events = TailEvent::read_all(body).filter_map(Result::unwrap);
    assert!(matches!(events.next(), Some(TailEvent::Ready)));
    refusal(send(node, "GET", &path, &[]), 429, &["limit of 1", "--limit tail-clients"]);

    site.produce("in1", [record("k", an_hour_ago(), "map copies 6")]);
    let (mut shown, mut dropped) = (0, 0);
    while shown + dropped < 6 {
        match events.next().unwrap() {
            TailEvent::Record(_) => shown += 1,
            TailEvent::Dropped(count) => dropped += count,
            other => panic!("{other:?}"),
        }
    }
    assert_eq!((shown, dropped), (5, 1));
}

#[test]
fn exactly_a_limit_is_accepted_and_a_restart_compiles_nothing() {
    let site = Site::new("limits");
    ["in1", "in2", "in3"].into_iter().for_each(|topic| site.create_topic(topic, 1, &[]));
    let limits = format!(
        "module-size={},pipeline-size=2000,post-size=3000,record-size=2000,page-items=2,\
         pattern-topics=2,tail-clients=1,tail-events=5",
        HOSTILE.len()
    );
    let mut node = site.start_node_on("disk", &["--limit", &limits]);

    let (deployed, file) = (format!("pipelines/{}", site.name), pipeline(&site, "in[12]"));
    let records = format!("topics/{}/records", site.topic("in3"));
    let line = r#"{"value":1}"#;
    let two_lines = [&padded(line, 1499)[..], b"\n", &padded(line, 1500)].concat();
    for (limit, method, path, body, status) in [
        ("module-size", "PUT", "modules/hostile", HOSTILE.to_vec(), 413),
        ("pipeline-size", "PUT", &deployed, padded(&file, 2000), 413),
        ("post-size", "POST", &records, two_lines, 413),
        ("record-size", "POST", &records, padded(line, 2000), 422),
    ] {
        accepted(send(&node, method, path, &body));
        let words = [format!("limit of {}", size(body.len())), format!("--limit {limit}")];
        let one_more = [b" ", &body[..]].concat();
        refusal(send(&node, method, path, &one_more), status, &[&words[0], &words[1]]);
    }
    let three_topics =
        send(&node, "PUT", &format!("{deployed}?reset=true"), pipeline(&site, "in.").as_bytes());
    refusal(three_topics, 422, &["limit of 2", "--limit pattern-topics"]);
    for path in ["modules", "modules?limit=2"] {
        assert_eq!(node.get(path)["items"].as_array().unwrap().len(), 2);
    }
    refusal(send(&node, "GET", "modules?limit=3", &[]), 400, &["limit of 2", "--limit page-items"]);
    node.wait_for_owners(1);
    assert_tail_limits(&site, &node);

    node.stop();
    let node = site.start_node_on("disk", &["--limit", "compile-time=1ms"]);
    site.produce("in2", [record("k", an_hour_ago(), "map pass")]);
    assert_eq!(site.wait_for_records("out", 7).len(), 7);
    let another = [HOSTILE, b"\0\x02\x01x"].concat();
    refusal(send(&node, "PUT", "modules/another", &another), 422, &["--limit compile-time"]);
}
