//! A schema registry that is down, lacks an id, wants credentials or refuses a schema.

use std::net::TcpListener;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{
    Gateway, Node, Outgoing, Process, Site, an_hour_ago, brooklet, framed, record, registry, run,
    turn_at_registry, wait_for,
};

const COPY: &str = "sources.in = { topic = '${site}.in', format = 'avro' }
                    sinks.out = { from = 'in', topic = '${site}.out' }";

/// A record of one `long`. The registry gives equal schemas one id, so each has a name of its own.
fn schema(site: &Site, field: &str) -> Value {
    json!({ "type": "record", "name": site.name, "fields": [{ "name": field, "type": "long" }] })
}

fn one(id: u32) -> Outgoing {
    record("k", an_hour_ago(), framed(id, &[2]))
}

fn behind_gateway(label: &str, partitions: i32) -> (Site, Gateway, Node) {
    let (site, gateway) = (Site::new(label), Gateway::open());
    site.create_topic("in", partitions, &[]);
    let node = site.start_node_for(&gateway.url());
    (site, gateway, node)
}

#[track_caller]
fn refusal(command: &mut Command) -> String {
    let mut process = Process::start(command, "");
    assert!(!process.wait().success());
    process.stderr()
}

#[test]
fn a_minute_without_the_registry_loses_nothing_and_makes_no_dead_letter() {
    let (site, gateway, mut node) = behind_gateway("outage", 2);
    let [old, new] = ["old", "new"].map(|field| {
        let _turn = turn_at_registry();
        site.register("in", "value", &schema(&site, field))
    });
    node.deploy(&site.pipeline(
        "sources.in = { topic = '${site}.in', format = 'avro', grace = '0s', idle = '1s' }
         steps.count = { from = 'in', aggregate = 'toolkit/count', window = { tumbling = '1m' } }
         sinks.out = { from = 'count', topic = '${site}.out' }",
    ));
    let start = an_hour_ago();
    let at = |time, id, partition| {
        Outgoing { time: Some(start + time), ..one(id) }.on_partition(partition)
    };
    site.produce("in", [at(0, old, 0), at(0, old, 1)]);
    node.wait_until_read(2);

    gateway.conduct().is_down = true;
    site.produce("in", [at(1, new, 0), at(2, old, 0), at(3, old, 1), at(60_000, old, 1)]);
    node.wait_for_notice(&format!("schema {new} is needed, and the schema registry at"));
    node.kill();
    let node = site.start_node_for(&gateway.url());
    // A pipeline is stalled once it has waited for a minute.
    let status = node.wait_for_status("a stall", |status| status["state"] == "stalled");
    assert!(status["cause"].as_str().unwrap().contains("schema registry"), "{status}");
    assert!(gateway.conduct().requests < 500);

    gateway.conduct().is_down = false;
    let counters = node.wait_until_read(6);
    assert_eq!(site.wait_for_records("out", 1)[0].json()["count"], 5);
    assert_eq!((&counters["late"], &counters["failed"]), (&json!(0), &json!(0)));
}

#[test]
fn unknown_ids_and_damage_are_dead_letters_that_can_be_redriven_and_do_not_flood_the_registry() {
    const FLOOD: u32 = 5000;
    let _turn = turn_at_registry();
    let (site, gateway, node) = behind_gateway("unknown", 1);
    let [old, new] =
        ["old", "new"].map(|field| site.register("in", "value", &schema(&site, field)));
    node.deploy(&site.pipeline(&format!("max_errors = 'none'\n{COPY}")));
    let damaged = record("k", an_hour_ago(), framed(old, &[0x80]));
    site.produce("in", [one(old), one(9_000_000), damaged]);
    let letters = site.wait_for_records("dead-letters", 2);
    assert_eq!(letters[0].value, one(9_000_000).value);
    assert!(letters[0].headers["brooklet-reason"].contains("names schema 9000000"));
    assert!(letters[1].headers["brooklet-reason"].contains(r#"the field "old" is damaged"#));

    let flood =
        (0..FLOOD).map(|number| one(if number == FLOOD / 2 { new } else { 1_000_000 + number }));
    site.produce("in", flood);
    assert_eq!(site.wait_for_records("out", 2)[1].json(), json!({ "new": 1 }));
    node.wait_for_status("the flood to pass", |status| status["counters"]["failed"] == FLOOD + 1);
    assert!(gateway.conduct().requests < 200, "{}", gateway.conduct().requests);

    // As when a schema is imported from another registry under its id.
    gateway.conduct().alias = Some(("ids/9000000".into(), format!("ids/{old}")));
    let redrive = || {
        run(&mut brooklet(&["dead-letters", "redrive", &site.name, "--server", &node.url]), "");
        site.read("out").len()
    };
    wait_for("the letter to go through", redrive, |written| *written == 3);
}

#[test]
fn a_guid_in_a_header_names_the_schema() {
    let _turn = turn_at_registry();
    let (site, gateway, node) = behind_gateway("guid", 1);
    let id = site.register("in", "value", &schema(&site, "n"));
    gateway.conduct().alias =
        Some(("guids/61616161-6161-6161-6161-616161616161".into(), format!("ids/{id}")));
    node.deploy(&site.pipeline(COPY));
    for letter in ["a", "b"] {
        site.kcat(
            "in",
            &["-P", "-H", &format!("__value_schema_id=\u{1}{}", letter.repeat(16))],
            "\u{4}\n",
        );
    }
    let result = site.wait_for_records("out", 1).remove(0);
    assert_eq!((result.json(), result.headers.len()), (json!({ "n": 2 }), 0));
    assert!(
        site.wait_for_records("dead-letters", 1)[0].headers["brooklet-reason"]
            .contains("62626262-")
    );
}

#[test]
fn a_sinks_schema_is_checked_registered_and_pinned() {
    let _turn = turn_at_registry();
    let site = Site::new("pinned");
    site.create_topic("in", 1, &[]);
    let node = site.start_node_for(&registry());
    let sink = "sources.in.topic = '${site}.in'\n[sinks.out]\nfrom = 'in'\ntopic = '${site}.out'\nformat = 'avro'\n";
    let deploy = |more: &str| {
        node.deploy_command(&site.write("pipeline.toml", site.pipeline(&format!("{sink}{more}"))))
    };
    assert!(
        refusal(&mut deploy(""))
            .contains(r#"pipeline.toml:7: sink "out": format: the schema registry has no subject"#)
    );

    let with_file = |schema: &Value| {
        site.write("out.avsc", schema.to_string());
        deploy("schema = 'out.avsc'")
    };
    let subject = format!("{}-value", site.topic("out"));
    let versions = || {
        ureq::get(format!("{}/subjects/{subject}/versions", registry()))
            .call()
            .unwrap()
            .body_mut()
            .read_to_string()
            .unwrap()
    };
    let mut wider = schema(&site, "n");
    wider["fields"]
        .as_array_mut()
        .unwrap()
        .push(json!({ "name": "m", "type": "long", "default": 5 }));
    run(&mut with_file(&schema(&site, "n")), "");
    ureq::put(format!("{}/config/{subject}", registry()))
        .send_json(json!({ "compatibility": "BACKWARD" }))
        .unwrap();
    assert!(
        refusal(&mut with_file(&schema(&site, "other")))
            .contains("not compatible with the subject")
    );
    site.write("out.avsc", wider.to_string());
    run(
        &mut brooklet(&[
            "preview",
            site.path("pipeline.toml").to_str().unwrap(),
            "--server",
            &node.url,
        ]),
        "",
    );
    assert_eq!(versions(), "[1]");

    let write = |count| {
        site.produce("in", [record("k", an_hour_ago(), r#"{"n": 1}"#)]);
        site.wait_for_records("out", count);
        site.consume("out").pop().unwrap()["value"].take()
    };
    run(&mut with_file(&wider), "");
    run(&mut with_file(&wider), "");
    assert_eq!(
        (write(1), &node.status()["revision"], &*versions()),
        (json!({ "n": 1, "m": 5 }), &json!(2), "[1,2]")
    );
    run(&mut brooklet(&["rollback", &site.name, "--server", &node.url]), "");
    assert_eq!(write(2), json!({ "n": 1 }));
    run(&mut deploy(""), "");
    assert_eq!(write(3), json!({ "n": 1, "m": 5 }));
}

#[test]
fn produce_and_the_api_write_a_topics_formats() {
    let _turn = turn_at_registry();
    let site = Site::new("produce");
    site.create_topic("in", 1, &[]);
    let file = site.write("in.avsc", schema(&site, "n").to_string());
    let flags = ["--format", "avro", "--schema", &file, "--key-format", "long", "--key", "n"];
    let mut produce = Process::start(
        site.command(&["produce", &site.topic("in"), "-"]).args(flags),
        "{\"n\": 1}\n{\"n\": 1.5}\n",
    );
    assert!(
        !produce.wait().success()
            && produce.stderr().contains("stdin, line 2: the key \"1.5\" does not fit")
    );

    let node = site.start_node_for(&registry());
    node.deploy(&site.pipeline(&COPY.replace("format =", "key_format = 'long', format =")));
    let url = format!("{}/v1/topics/{}/records", node.url, site.topic("in"));
    ureq::post(url).send(r#"{"key": "2", "value": {"n": 2}}"#).unwrap();
    let id = site.register("in", "value", &schema(&site, "n"));
    let stored = site.read("in").into_iter().map(|it| (it.key.unwrap(), it.value.unwrap()));
    assert!(
        stored.eq([1, 2].map(|n: u8| (i64::from(n).to_be_bytes().into(), framed(id, &[2 * n]))))
    );
    assert_eq!(
        Vec::from_iter(site.wait_for_records("out", 2).iter().map(|it| it.key_text())),
        ["1", "2"]
    );
    let page = ureq::get(format!("{}/topics/{}", node.url, site.topic("in")));
    assert!(page.call().unwrap().body_mut().read_to_string().unwrap().contains(">n<"));
}

#[test]
fn tls_and_credentials_come_from_flags_or_from_kafkas_settings() {
    let _turn = turn_at_registry();
    let (site, gateway) = (Site::new("signin"), Gateway::open());
    site.register("in", "value", &schema(&site, "n"));
    let [key, certificate] = ["key.pem", "certificate.pem"].map(|name| site.write(name, ""));
    let new = "req -x509 -days 2 -nodes -newkey rsa:2048 -subj /CN=registry -addext subjectAltName=IP:127.0.0.1";
    run(
        Command::new("openssl").args(new.split(' ')).args(["-keyout", &key, "-out", &certificate]),
        "",
    );
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let listen = format!(
        "OPENSSL-LISTEN:{port},bind=127.0.0.1,reuseaddr,fork,key={key},cert={certificate},cafile={certificate}"
    );
    let mut tls = Process::start(
        Command::new("socat").args(["-d", "-d", &listen, &format!("TCP:{}", gateway.address)]),
        "",
    );
    tls.wait_until_it_says("listening on");

    let ask = |settings: &str, flags: &[&str]| {
        let subject = format!("{}-value", site.topic("in"));
        let mut command = brooklet(&[
            "schema",
            &subject,
            "--kafka-config",
            &site.write("kafka.properties", settings),
        ]);
        let mut process = Process::start(command.args(flags), "");
        process.wait();
        assert!(!process.stderr().contains("secret"));
        process.stdout() + &process.stderr()
    };
    let url = format!("schema.registry.url=https://127.0.0.1:{port}\n");
    let identity = format!(
        "schema.registry.ssl.certificate.location={certificate}\nschema.registry.ssl.key.location={key}\n"
    );
    let trust = format!("schema.registry.ssl.truststore.location={certificate}\n");
    assert!(ask(&format!("{url}{identity}"), &[]).contains("certificate verify failed"));
    assert!(ask(&format!("{url}{trust}"), &[]).contains("cannot be reached"));
    let secure = format!("{url}{identity}{trust}");

    let jaas = r#"sasl.jaas.config=x.PlainLoginModule required username="me" password="a/secret";"#;
    let with_user = format!("http://127.0.0.1:1,http://me:a%2Fsecret@{}", gateway.address);
    let (basic, bearer) = ("Basic bWU6YS9zZWNyZXQ=", "Bearer a-secret");
    for (demanded, settings, flags) in [
        (
            basic,
            "basic.auth.credentials.source=USER_INFO\nbasic.auth.user.info=me:a/secret",
            &[][..],
        ),
        (basic, &format!("basic.auth.credentials.source=SASL_INHERIT\n{jaas}"), &[]),
        (basic, "", &["--schema-registry", &with_user]),
        (bearer, "bearer.auth.token=a-secret", &[]),
        (
            bearer,
            "bearer.auth.credentials.source=SASL_OAUTHBEARER_INHERIT\nsasl.oauthbearer.token.command=echo a-secret",
            &[],
        ),
        (bearer, "", &["--schema-registry-token", "a-secret"]),
    ] {
        gateway.conduct().demanded = Some(format!("authorization: {demanded}"));
        assert!(ask(&format!("{secure}{settings}"), flags).contains("pub n: i64"), "{settings}");
        gateway.conduct().demanded = Some("authorization: other".into());
        assert!(ask(&format!("{secure}{settings}"), flags).contains("refuses the credentials"));
    }
    let no_path = registry().replace("/apis/ccompat/v6", "/apis");
    assert!(ask("", &["--schema-registry", &no_path]).contains("check the URL"));
}
