//! From a faulty function to exact results, through the command line alone.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{Process, Site, an_hour_ago, brooklet, record, wait_for};

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

#[test]
fn a_failure_is_seen_reproduced_fixed_and_redriven_once() {
    let (site, start) = (Site::new("repairs"), an_hour_ago());
    let (node, name) = (site.start_node(), site.name.as_str());
    let begin =
        |args: &[&str]| Process::start(brooklet(args).env("BROOKLET_SERVER", &node.url), "");
    // Gives stdout and then stderr.
    let exits = |code: i32, args: &[&str]| {
        let mut process = begin(args);
        assert_eq!(process.wait().code(), Some(code), "{args:?}");
        process.stdout() + &process.stderr()
    };
    let json_of = |args: &[&str]| -> Value {
        let mut process = begin(&[args, &["--json"]].concat());
        process.wait();
        serde_json::from_str(&process.stdout()).unwrap()
    };
    let file = |file: &str, aggregate: &str| {
        let body = format!(
            r#"modules.mine = "mine.wasm"
               topics."{name}.in".partitions = 2
               sources.sales.topic = "{name}.in"
               steps.totals = {{ from = "sales", key = "shop", {aggregate} }}
               sinks.out = {{ from = "totals", topic = "{name}.out" }}"#
        );
        site.write(file, site.pipeline(&body))
    };
    let await_totals = |expected: [u64; 2]| {
        let totals = || -> BTreeMap<_, _> {
            site.read_table("out")
                .into_iter()
                .map(|(shop, it)| (shop, it["count"].clone()))
                .collect()
        };
        let expected =
            BTreeMap::from([("a".into(), json!(expected[0])), ("b".into(), json!(expected[1]))]);
        wait_for("the totals", totals, |totals| *totals == expected);
    };
    site.write("mine.wasm", brooklet_sandbox::stock::FAULTY);
    let faulty = file("faulty.toml", r#"aggregate = "mine/tally""#);
    let fixed = file("fixed.toml", r#"aggregate = "toolkit/count""#);

    // Three of six sales meet a fault.
    exits(0, &["deploy", &faulty]);
    let mut tail = begin(&["tail", name, "sales", "-n", "6"]);
    tail.wait_until_it_says("Following sales");
    let sales = [
        json!({"shop": "a"}),
        json!({"shop": "a", "do": "panic"}),
        json!({"shop": "b", "do": "print", "text": "\u{1b}[2Jsold"}),
        json!({"shop": "a", "do": "error"}),
        json!({"shop": "b", "do": "error"}),
        json!({"shop": "a"}),
    ];
    let sale = |(at, sale): (i64, &Value)| {
        record("\u{1b}[2J", start + at, sale.to_string()).on_partition(0)
    };
    site.produce("in", (0..).zip(&sales).map(sale));
    await_totals([2, 1]);
    assert!(tail.wait().success());
    assert_has(&tail.stdout(), &[r#"\u{1b}[2J  {"shop":"a","do":"panic"}"#]);
    assert_has(
        &exits(0, &["state", name, "totals", "--key", "a"]),
        &["accumulator", r#"{"count":2}"#],
    );
    assert_has(&exits(0, &["logs", name]), &[r"info   totals  log \u{1b}[2Jsold"]);

    let letters = wait_for(
        "dead letters",
        || json_of(&["dead-letters", "list", name]),
        |it| !it[2].is_null(),
    );
    let origin = |letter: &Value| letter["rejection"]["origin"]["offset"].as_i64().unwrap();
    let panicked = letters.as_array().unwrap().iter().find(|letter| origin(letter) == 1).unwrap();
    let rejection = &panicked["rejection"];
    assert_eq!(
        (&rejection["step"], &rejection["function"]),
        (&json!("totals"), &json!("mine/tally"))
    );
    assert_eq!((&panicked["module"], &panicked["revision"]), (&json!("mine@1"), &json!(1)));
    assert_eq!(rejection["record"], json!({"key": "a", "time": start + 1, "value": sales[1]}));
    assert_has(&rejection["backtrace"].to_string(), &["faulty::act"]);
    assert_has(
        &exits(0, &["dead-letters", "list", name]),
        &["asked to panic", "redrive  possible"],
    );

    // It is reproduced, also by a module that is only on this machine.
    let offset = panicked["offset"].to_string();
    let replay = ["dead-letters", "replay", name, "--offset", &offset];
    assert_has(&exits(1, &replay), &["asked to panic", "at faulty::act", "it failed again"]);
    let mut edited = brooklet_sandbox::stock::FAULTY.to_vec();
    let words = edited.windows(14).position(|bytes| bytes == b"asked to panic").unwrap();
    edited[words..words + 5].copy_from_slice(b"tried");
    let edited = site.write("edited.wasm", edited);
    assert_has(&exits(1, &[&replay[..], &["--module", &edited]].concat()), &["tried to panic"]);
    assert_eq!(node.get("modules/mine")["version"], 1);

    // One fix could not read the totals. The other differs just where the fault was.
    let unfit = file("unfit.toml", r#"aggregate = "toolkit/stats", params.field = "n""#);
    for command in ["preview", "deploy"] {
        assert_has(
            &exits(1, &[command, &unfit]),
            &["step \"totals\"", "cannot read the state of key"],
        );
    }
    let preview = json_of(&["preview", &fixed]);
    assert_eq!(
        (&preview["current"]["failed"], &preview["candidate"]["failed"]),
        (&json!(3), &json!(0))
    );
    assert_eq!((&preview["input_records"], &preview["partial"]), (&json!(6), &json!(false)));
    // Of the four sales of shop "a", two count now and all would.
    let shown = ["0 the same, 2 changed", r#"{"key":"a","count":2}"#, r#"{"key":"a","count":4}"#];
    assert_has(&exits(0, &["preview", &fixed]), &shown);
    // A changed module is tried, and is not what the next deployment would take.
    let tried = std::fs::read_to_string(&fixed).unwrap().replace("mine.wasm", "edited.wasm");
    let tried = site.write("tried.toml", tried.replace("toolkit/count", "mine/tally"));
    assert_has(&exits(0, &["preview", &tried]), &["tried to panic"]);
    assert_eq!(node.get("modules/mine")["version"], 1);
    assert_has(&exits(1, &["deploy", &fixed, "--if-revision", "7"]), &["is at revision 1, not 7"]);
    assert_eq!(json_of(&["logs", name])["items"].as_array().unwrap().len(), 3);
    assert_eq!((site.read("dead-letters").len(), &node.status()["revision"]), (3, &json!(1)));

    exits(0, &["deploy", &fixed, "--if-revision", "1"]);
    assert_has(&exits(0, &replay), &["Sinks would get:", r#"{"key":"a","count":1}"#]);
    await_totals([2, 1]);
    for _ in 0..2 {
        assert_has(&exits(0, &["dead-letters", "redrive", name]), &["Every dead letter"]);
        let state = json_of(&["state", name, "totals", "--key", "a"]);
        assert_eq!(state["entries"][0]["record"]["value"], json!({"count": 4}));
    }
    site.produce("in", [record("", start + 9, r#"{"shop": "b"}"#)]);
    await_totals([4, 3]);
    let letters = json_of(&["dead-letters", "list", name]);
    let redrives: Vec<_> = letters.as_array().unwrap().iter().map(|it| &it["redrive"]).collect();
    assert_eq!(redrives, ["done"; 3]);
}

#[test]
fn an_owner_that_is_gone_is_named_and_tails_are_limited() {
    let site = Site::new("silent");
    let (asked, mut owner) =
        (site.start_node_on("asked", &["--limit", "tail-clients=1"]), site.start_node());
    site.create_topic("in", 2, &[]);
    asked.deploy(&site.pipeline(
        r#"sources.events.topic = "${site}.in"
           steps.count = { from = "events", aggregate = "toolkit/count" }
           sinks.out = { from = "count", topic = "${site}.out" }"#,
    ));
    asked.wait_for_owners(2);
    let begin = |command: &str| {
        Process::start(&mut brooklet(&[command, &site.name, "count", "--server", &asked.url]), "")
    };
    let mut tail = begin("tail");
    tail.wait_until_it_says("Following");
    let mut second = begin("tail");
    assert_eq!(second.wait().code(), Some(1));
    assert_has(&second.stderr(), &["past the limit of 1", "--limit tail-clients"]);

    owner.kill();
    let mut state = begin("state");
    assert_eq!(state.wait().code(), Some(1));
    assert_has(&state.stderr(), &["entries may be missing", "of stage \"events.keyed\": no"]);
    tail.wait_until_it_says("did not answer");
    drop(tail);
    let is_served = || {
        let tail = begin("tail");
        wait_for("an answer", || tail.stderr(), |said| !said.is_empty()).contains("Following")
    };
    wait_for("the tail's place to be free", is_served, |served| *served);
}
