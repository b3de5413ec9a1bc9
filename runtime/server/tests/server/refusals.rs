//! Requests that are wrong, and what they are told.

use std::io::{Read, Write};
use std::net::TcpStream;

use brooklet_record::limits::{MODULE_BYTES, PIPELINE_FILE_BYTES, POSTED_BYTES};
use serde_json::Value;

use crate::harness::{TEN_SECONDS, TestNode, World, call, stock};

#[test]
fn a_file_that_is_no_module_is_told_why() {
    let world = World::new();
    let node = world.start("a");
    let toolkit = stock("toolkit");
    for (bytes, cause) in [
        (&b""[..], "not WebAssembly"),
        (b"fn main() {}", "not WebAssembly"),
        (b"\0asm\x01\0\0\0", "wasm32-wasip2"),
        (b"\0asm\x0d\0\x01\0", "does not implement brooklet:function"),
        (&toolkit[..toolkit.len() / 2], "damaged"),
    ] {
        node.put("/v1/modules/mine", bytes).problem(422, cause);
    }
    node.get("/v1/modules/mine").problem(404, "no module");
}

#[test]
fn a_pipeline_is_told_all_its_mistakes_at_once() {
    let world = World::new();
    let node = world.start("a");
    node.put("/v1/windows/daily", r#"{"tumbling": "1d"}"#).expect(201);
    let lines = [
        (r#"name = "other""#, "the route's \"counts\""),
        ("[modules]", ""),
        (r#"mine = "mine.wasm""#, "has not been uploaded"),
        ("[sources.events]", ""),
        (r#"topic = "in""#, "Kafka has no topic"),
        (r#"grace = "1s""#, ""),
        (r#"idel = "1s""#, "did you mean \"idle\""),
        ("[steps]", ""),
        (r#"a = { from = "events", filter = "tolkit/where" }"#, "did you mean \"toolkit\""),
        (r#"b = { from = "events", aggregate = "toolkit/cuont" }"#, "did you mean \"count\""),
        (r#"c = { from = "events", aggregate = "toolkit/stats" }"#, "the parameter \"field\""),
        (r#"d = { from = "events", aggregate = "toolkit/count@9" }"#, "no version 9"),
        (r#"e = { from = "events", aggregate = "toolkit/count", window = "dayly" }"#, "\"daily\""),
        ("[sinks]", ""),
        (r#"out = { from = ["a", "b", "c", "d", "e"], topic = "out" }"#, ""),
    ];
    let file = lines.map(|(line, _)| line).join("\n");
    let problem = node.put("/v1/pipelines/counts", file).problem(422, "9 mistakes");
    let mistaken = (1..).zip(lines).filter(|(_, (_, cause))| !cause.is_empty());
    for (error, (line, (_, cause))) in problem["errors"].as_array().unwrap().iter().zip(mistaken) {
        assert_eq!(error["line"], line, "{problem}");
        assert!(error["message"].as_str().unwrap().contains(cause), "{problem}");
    }

    let good = world.counting(TEN_SECONDS);
    let unread = good.replace(&format!("{{ topic = \"{}", world.id), "{ topic = \"absent");
    let problem = node.put("/v1/pipelines/counts", unread).problem(422, "a mistake");
    assert!(problem["errors"][0]["message"].as_str().unwrap().contains("absent.in"));
    node.put("/v1/pipelines/counts?pin=toolkit@9", &good).problem(422, "toolkit@9");
    node.put("/v1/pipelines/counts?rest=true", &good).problem(400, "did you mean \"reset\"");
    node.put("/v1/pipelines/counts?var=x", &good).problem(400, "NAME=VALUE");
    node.put("/v1/pipelines/counts", b"name = \"\xff\"").problem(400, "not UTF-8");
    node.get("/v1/pipelines/counts").problem(404, "no pipeline");
    assert_eq!(world.internal_topics(), [""; 0]);
}

/// Sends the start of a request, and reads the answer without ever sending the rest.
fn answer_to_unfinished(node: &TestNode, route: &str, framing: &str, body: &[u8]) -> String {
    let mut stream = TcpStream::connect(node.address).unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
    write!(stream, "{route} HTTP/1.1\r\nHost: localhost\r\n{framing}\r\n\r\n").unwrap();
    stream.write_all(body).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 413") && answer.contains("problem+json"), "{answer}");
    answer
}

#[test]
fn too_much_is_refused_before_it_is_read() {
    let world = World::new();
    let node = world.start("a");
    for (route, mebibytes, remedy) in [
        ("PUT /v1/modules/m", 128, MODULE_BYTES.flag()),
        ("PUT /v1/pipelines/p", 1, PIPELINE_FILE_BYTES.flag()),
        ("PUT /v1/windows/w", 1, "send only its settings".into()),
        ("POST /v1/topics/t/records", 32, POSTED_BYTES.flag()),
    ] {
        let length = (mebibytes << 20) + 1;
        let answer = answer_to_unfinished(&node, route, &format!("Content-Length: {length}"), b"");
        assert!(answer.contains(&format!("{length} bytes, past the limit of {mebibytes} MiB")));
        assert!(answer.contains(&remedy), "{answer}");
    }
    let chunk = [b"200000\r\n".to_vec(), vec![b'#'; (1 << 20) + 1]].concat();
    let chunked = "Transfer-Encoding: chunked";
    let answer = answer_to_unfinished(&node, "PUT /v1/pipelines/p", chunked, &chunk);
    assert!(answer.contains("past the limit of 1 MiB"));
    node.get("/v1/pipelines?limit=1001").problem(400, "the limit of 1000");
    node.get(&format!("/v1/modules/{}", "m".repeat(101))).problem(400, "the limit of 100");
}

#[test]
fn every_error_is_a_problem() {
    let world = World::new();
    let node = world.start("a");
    node.get("/v2/pipelines").problem(404, "no route");
    let wrong_method = node.post("/v1/windows/w", "");
    assert!(wrong_method.headers["allow"].to_str().unwrap().contains("PUT"));
    wrong_method.problem(405, "POST");
    node.post("/", "").problem(405, "POST");
    node.get("/v1/windows/%FF").problem(400, "not UTF-8");
    node.get("/v1/windows/a%00b").problem(400, "is not a name");
    node.get("/v1/windows?after=%00").problem(400, "\"after\"");
    node.put("/v1/windows/w", "{").problem(422, "mistake");
}

#[test]
fn other_sites_are_refused() {
    let world = World::new();
    let node = world.start("a");
    let put = |header, value: &str| {
        call("PUT", &node.url("/v1/windows/w"), &[(header, value)], br#"{"tumbling": "1s"}"#)
    };
    for origin in ["http://site.example", "null", "http://127.0.0.1:1"] {
        put("Origin", origin).problem(403, "Origin");
    }
    for host in ["site.example", "localhost.site.example", "127.0.0.1.site.example:7070"] {
        put("Host", host).problem(403, "Host");
    }
    node.get("/v1/windows/w").problem(404, "no registered window");
    put("Origin", &node.url("")).expect(201);
    put("Host", "localhost:8080").expect(200);
    put("Host", "[::1]:7070").expect(200);
}

fn references(json: &Value) -> Vec<&str> {
    match json {
        Value::Array(items) => items.iter().flat_map(references).collect(),
        Value::Object(fields) => {
            fields.values().flat_map(references).chain(json["$ref"].as_str()).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn the_description_covers_the_routes_and_their_errors() {
    let world = World::new();
    let description = world.start("a").get("/openapi.json").expect(200);
    let paths = description["paths"].as_object().unwrap();
    let operations: Vec<_> =
        paths.values().flat_map(|it| it.as_object().unwrap().values()).collect();
    assert!(paths.contains_key("/v1/pipelines/{name}/state/{step}"));
    let manual = include_str!("../../../../docs/api.md");
    for path in paths.keys() {
        let route = path.trim_start_matches("/v1/");
        assert!(manual.contains(&format!("`{route}`")), "docs/api.md lacks {path}");
    }
    for operation in operations {
        let content = &operation["responses"]["default"]["content"];
        assert!(content["application/problem+json"].is_object(), "{operation}");
    }
    for reference in references(&description) {
        assert!(description.pointer(&reference[1..]).is_some(), "{reference}");
    }
}
