//! Tokens, the dashboard's cookie, and other sites.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use brooklet_server::{NodeConfig, Tokens};

use crate::harness::{READ_TOKEN, Reply, TEN_SECONDS, TOKEN, TestNode, World, call, eventually};

const WINDOW: &[u8] = br#"{"tumbling": "1s"}"#;

fn header<'a>(reply: &'a Reply, name: &str) -> &'a str {
    reply.headers.get(name).map_or("", |value| value.to_str().unwrap())
}

#[test]
fn every_route_demands_a_token() {
    let world = World::new();
    let node = world.start_guarded("a");
    let description = node.get("/openapi.json").expect(200);
    for (path, operations) in description["paths"].as_object().unwrap() {
        for operation in operations.as_object().unwrap().values() {
            assert_eq!(operation["security"].is_array(), path.starts_with("/v1/"), "{path}");
        }
    }

    let mut open = Vec::new();
    for (method, route) in &node.routes() {
        eprintln!("{method} {route}");
        if route == "/assets/{name}" {
            continue;
        }
        let path = route.replace(['{', '}'], "").replace("name", &world.id);
        let ask = |token: Option<&str>| node.call_as(token, method, &path, b"");
        let unknown = ask(None);
        match unknown.status {
            200 => {
                open.push(route.clone());
                continue;
            }
            303 => assert!(header(&unknown, "location").starts_with("/sign-in?next=")),
            _ => {
                assert!(header(&unknown, "www-authenticate").starts_with("Bearer"));
                unknown.problem(401, "needs a token");
            }
        }
        ask(Some(&TOKEN[1..])).problem(401, "does not know that token");
        if method == "GET" {
            assert!(matches!(ask(Some(READ_TOKEN)).status, 200 | 400 | 404));
        } else {
            ask(Some(READ_TOKEN)).problem(403, "the read token cannot change anything");
        }
    }
    open.sort();
    assert_eq!(open, ["/healthz", "/readyz", "/sign-in"]);
    assert_eq!(node.get("/v1/topics").expect(200)["items"], serde_json::json!([]));

    node.call_as(Some(&format!("{TOKEN}0")), "GET", "/v1/nodes", b"").problem(401, "does not know");
    node.call_as(None, "GET", "/assets/logo.svg", b"").expect(200);
    node.call_as(None, "GET", "/assets/../v1/nodes", b"").expect(303);
    node.call_as(None, "GET", "/v1/no-such-route", b"").problem(401, "needs a token");
    node.put("/v1/pipelines/counts", world.counting(TEN_SECONDS)).expect(201);
}

#[test]
fn a_flood_of_guesses_is_turned_away_and_shuts_nobody_out() {
    let world = World::new();
    let node = world.start_guarded("a");
    let team = node.make_token("team", serde_json::json!({"scope": {"pipelines": ["*"]}}));
    let ask = |token: &str| node.call_as(Some(token), "GET", "/v1/nodes", b"").status;
    let statuses = std::thread::scope(|scope| {
        let guesses =
            Vec::from_iter((0..100).map(|it| scope.spawn(move || ask(&format!("guess{it}")))));
        assert_eq!([ask(TOKEN), ask(&team)], [200, 200]);
        BTreeSet::from_iter(guesses.into_iter().map(|it| it.join().unwrap()))
    });
    assert_eq!(statuses, [401, 429].into());
}

#[test]
fn a_node_shows_another_only_a_pass_for_one_question() {
    let (world, eavesdropper) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let first = world.start_guarded("a");
    let second = TestNode::start(NodeConfig {
        tokens: Some(Tokens::new(TOKEN, None).unwrap()),
        advertise: Some(eavesdropper.local_addr().unwrap().to_string()),
        ..world.config("b")
    });
    let team = first
        .make_token("team", serde_json::json!({"scope": {"pipelines": ["*"], "topics": ["*"]}}));
    first.put("/v1/pipelines/counts", world.counting(TEN_SECONDS)).expect(201);
    eventually(|| first.get("/v1/nodes").body, |nodes| nodes["items"][1].is_object());

    let overheard = std::thread::spawn(move || {
        let lines = BufReader::new(eavesdropper.accept().unwrap().0).lines().map(Result::unwrap);
        Vec::from_iter(lines.take_while(|line| !line.is_empty()))
    });
    first.call_as(Some(&team), "GET", "/v1/pipelines/counts/logs", b"");
    let head = overheard.join().unwrap();
    assert!(!head.iter().any(|line| line.contains(TOKEN) || line.contains(&team)), "{head:?}");

    let target = head[0].split(' ').nth(1).unwrap();
    let pass = head.iter().find_map(|line| line.strip_prefix("authorization: ")).unwrap();
    let ask = |node: &TestNode, path| call("GET", &node.url(path), &[("Authorization", pass)], b"");
    ask(&second, target).expect(200);
    ask(&second, "/v1/pipelines/counts/state/count").problem(401, "does not take that pass");
    ask(&first, target).problem(401, "does not take that pass");
}

fn sign_in(node: &TestNode, token: &str, next: &str, headers: &[(&str, &str)]) -> Reply {
    let form = format!("token={}&next={next}", token.replace('+', "%2B").replace('/', "%2F"));
    let reply = call("POST", &node.url("/sign-in"), headers, form.as_bytes());
    assert_eq!(reply.status, 303, "{}", reply.body);
    reply
}

fn cookie(reply: &Reply) -> &str {
    header(reply, "set-cookie").split(';').next().unwrap()
}

#[test]
fn a_sign_in_holds_on_every_node() {
    let world = World::new();
    let (first, second) = (world.start_guarded("a"), world.start_guarded("b"));
    let turned_away = first.call_as(None, "GET", "/pipelines/p?tab=logs", b"");
    let page = header(&turned_away, "location");
    let next = page.strip_prefix("/sign-in?next=").unwrap();

    let wrong = sign_in(&first, "guess", next, &[]);
    assert_eq!((header(&wrong, "location"), cookie(&wrong)), (&*format!("{page}&failed=true"), ""));
    let writer = sign_in(&first, TOKEN, next, &[]);
    assert_eq!(header(&writer, "location"), "/pipelines/p?tab=logs");
    assert!(header(&writer, "set-cookie").contains("; HttpOnly; SameSite=Strict; Path=/;"));
    assert!(!cookie(&writer).contains(TOKEN));
    let reader = sign_in(&first, READ_TOKEN, "", &[]);

    let (window, url) = (second.url("/v1/windows/w"), second.url(""));
    let put =
        |cookie, origin| call("PUT", &window, &[("Cookie", cookie), ("Origin", origin)], WINDOW);
    put(cookie(&reader), &url).problem(403, "the read token");
    put(cookie(&writer), "http://127.0.0.1:1").problem(403, "Origin");
    put(cookie(&writer), &url).expect(201);
    // A proxy in front may have a password of its own.
    let headers = [("Cookie", cookie(&reader)), ("Authorization", "Basic cHJveHk6")];
    call("GET", &window, &headers, b"").expect(200);
    call("GET", &url, &headers, b"").expect(200);

    let out = call("POST", &second.url("/sign-out"), &headers, b"");
    assert_eq!((out.status, header(&out, "location")), (303, "/sign-in"));
    assert!(header(&out, "set-cookie").ends_with("; Path=/; Max-Age=0"));

    for elsewhere in
        ["//site.example", "/%5Csite.example", "/%09/site.example", "https://site.example"]
    {
        assert_eq!(header(&sign_in(&first, TOKEN, elsewhere, &[]), "location"), "/");
    }
}

#[test]
fn other_sites_are_refused_behind_a_proxy_too() {
    const OWN: (&str, &str) = ("Origin", "https://brooklet.example");
    const OTHER: (&str, &str) = ("Origin", "https://site.example");
    const KEPT_HOST: (&str, &str) = ("Host", "brooklet.example");
    const FORWARDED_HOST: (&str, &str) = ("X-Forwarded-Host", "brooklet.example");
    const SAME_ORIGIN: (&str, &str) = ("Sec-Fetch-Site", "same-origin");
    let world = World::new();
    let (guarded, open) = (world.start_guarded("a"), world.start("b"));
    let bearer = format!("Bearer {TOKEN}");
    let get = |node: &TestNode, headers: &[(&str, &str)]| {
        let headers = [headers, &[("Authorization", &bearer)]].concat();
        call("GET", &node.url("/v1/windows"), &headers, b"")
    };
    for passed_on in [KEPT_HOST, ("Host", "Brooklet.example:443"), FORWARDED_HOST, SAME_ORIGIN] {
        get(&guarded, &[OWN, passed_on]).expect(200);
        assert_eq!(get(&open, &[OWN, passed_on]).status, 403);
    }
    for headers in [
        &[OTHER, KEPT_HOST][..],
        &[OTHER, FORWARDED_HOST],
        &[("Origin", "https://brooklet.example:8443"), KEPT_HOST],
        &[("Origin", "http://brooklet.example"), KEPT_HOST, ("Sec-Fetch-Site", "cross-site")],
    ] {
        get(&guarded, headers).problem(403, "Origin");
    }
    let signed_in = sign_in(&guarded, TOKEN, "", &[OWN, KEPT_HOST]);
    assert!(header(&signed_in, "set-cookie").contains("; Secure;"));
}
