//! What a team's own pipelines, modules and windows may reach.

use brooklet_sandbox::stock::FAULTY;
use serde_json::json;

use super::Team;
use crate::harness::{World, eventually, stock};

#[test]
fn a_file_that_reaches_beyond_the_scope_is_neither_deployed_nor_previewed() {
    let world = World::new();
    let node = world.start_guarded("a");
    let (risk, ads) = (Team::new(&world, &node, "risk"), Team::new(&world, &node, "ads"));
    ads.deploy_copy(&ads.copying()).expect(201);
    ads.ask("PUT", "/v1/modules/ads", FAULTY).expect(201);
    ads.ask("PUT", "/v1/windows/ads", r#"{"tumbling": "1s"}"#).expect(201);
    risk.ask("PUT", "/v1/modules/risk", FAULTY).expect(201);
    world.put_secret("ads_salt", "pepper");
    let (public, own, foreign) = (world.topic("public"), risk.topic("more"), ads.topic("in"));
    node.put(&format!("/v1/topics/{public}"), r#"{"partitions": 1}"#).expect(201);
    let file = risk.copying();
    risk.deploy_copy(&file).expect(201);
    risk.deploy_copy(&format!("\u{feff}{}", file.replace('\n', "\r\n"))).expect(200);

    let source = |topic: &str| {
        format!("sources.more.topic = '{topic}'\nsinks.more = {{ from = 'more', topic = '{own}' }}")
    };
    let sink = |topic: &str, rest: &str| {
        format!("sinks.more = {{ from = 'events', topic = '{topic}'{rest} }}")
    };
    let step = |keys: &str| {
        format!(
            "steps.more = {{ from = 'events', {keys} }}\nsinks.more = {{ from = 'more', topic = '{own}' }}"
        )
    };
    let rejects = format!("{}-ads-copy.dead-letters", world.id);
    for (addition, words) in [
        (source(&foreign), "may not read the topic"),
        (source(&rejects), "may not read the topic"),
        (sink(&foreign, ""), "may not create or write the topic"),
        (sink(&public, ""), "may not create or write the topic"),
        (sink(&rejects, ""), "may not create or write the topic"),
        (format!("topics.'{}'.partitions = 1", ads.topic("new")), "may not create or write"),
        (
            sink(&own, &format!(", format = 'avro', subject = '{foreign}-value'")),
            "may not use the subject",
        ),
        (step("map = 'risk/blab', params.word = '${secret:ads_salt}'"), "may not use the secret"),
        (step("map = 'ads/identity'"), "module"),
        (step("aggregate = 'toolkit/count', window = 'ads'"), "window"),
    ] {
        for (method, route) in [("PUT", ""), ("POST", "/preview")] {
            let reply = risk.ask(
                method,
                &format!("/v1/pipelines/risk-copy{route}"),
                file.clone() + &addition,
            );
            assert!(matches!(reply.status, 403 | 422), "{addition}: {reply:?}");
            assert!(
                reply.body["errors"][0]["message"].to_string().contains(words),
                "{addition}: {reply:?}"
            );
        }
    }
    risk.ask("PUT", "/v1/pipelines/ads-copy", ads.copying()).problem(403, "change the pipeline");
    assert_eq!(risk.deploy_copy(&(file.clone() + &source(&public))).expect(201)["revision"], 2);
    assert!(!world.cluster.topics().unwrap().contains_key(&ads.topic("new")));

    // What an operator makes it read is not the team's to see, nor to come back to.
    node.put("/v1/pipelines/risk-copy?reset=true", file.clone() + &source(&foreign)).expect(201);
    for route in ["tail/more", "dead-letters", "logs"] {
        risk.ask("GET", &format!("/v1/pipelines/risk-copy/{route}"), "")
            .problem(403, "read the topic");
    }
    node.put("/v1/pipelines/risk-copy?reset=true", &file).expect(201);
    let rollback = risk.ask("POST", "/v1/pipelines/risk-copy/rollback?reset=true", "");
    assert!(rollback.body.to_string().contains("may not read the topic"), "{rollback:?}");
}

#[test]
fn a_pattern_matches_only_the_teams_topics_then_and_later() {
    let world = World::new();
    let node = world.start_guarded("a");
    let (risk, ads) = (Team::new(&world, &node, "risk"), Team::new(&world, &node, "ads"));
    let write = |topic: String, value: &str| {
        node.put(&format!("/v1/topics/{topic}"), r#"{"partitions": 1}"#).expect(201);
        node.send(&topic, [json!({ "value": value })]);
    };
    let await_copies = |expected: &[&str]| {
        let copies = || {
            let records =
                node.get(&format!("/v1/topics/{}/records", risk.topic("out"))).expect(200);
            Vec::from_iter(
                records["items"].as_array().unwrap().iter().map(|it| it["value"].clone()),
            )
        };
        assert_eq!(eventually(copies, |it| it.len() >= expected.len()), expected);
        let status = node.await_status("risk-copy", |it| {
            it["lag"] == 0 && it["counters"]["read"].as_u64() >= Some(expected.len() as u64)
        });
        assert_eq!(status["counters"]["read"], expected.len());
    };
    write(ads.topic("in-1"), "theirs");
    let named = format!("topic = '{}'", risk.topic("in"));
    let file = risk.copying().replace(&named, &format!("pattern = '{}.*in-[0-9]'", world.id));
    risk.deploy_copy(&file).expect(201);
    node.await_status("risk-copy", |it| {
        it["notices"].to_string().contains("matches no topic in its token's scope")
    });
    write(risk.topic("in-1"), "first");
    await_copies(&["first"]);

    node.put("/v1/pipelines/risk-copy", file + "# An operator's edit keeps the bounds.")
        .expect(201);
    write(ads.topic("in-2"), "theirs");
    write(risk.topic("in-2"), "later");
    await_copies(&["first", "later"]);
    assert!(!risk.ask("GET", "/v1/topics", "").expect(200).to_string().contains(".ads."));
}

#[test]
fn what_other_teams_use_cannot_be_replaced() {
    let world = World::new();
    let node = world.start_guarded("a");
    let (risk, ads) = (Team::new(&world, &node, "risk"), Team::new(&world, &node, "ads"));
    let things = [
        ("/v1/modules/common", FAULTY, stock("toolkit")),
        ("/v1/windows/common", br#"{"tumbling": "1s"}"#, br#"{"tumbling": "2s"}"#),
    ];
    for (path, first, second) in things {
        node.put(path, first).expect(201);
        risk.ask("PUT", path, second).problem(403, "someone else has that name");
    }
    for team in [&risk, &ads] {
        let steps = "steps.same = { from = 'events', map = 'common/identity' }\n\
                     steps.count = { from = 'same', aggregate = 'toolkit/count', window = 'common' }";
        let file = team.copying().replace("from = 'events'", "from = 'count'") + steps;
        team.deploy_copy(&file).expect(201);
    }
    for (path, _, second) in things {
        for (method, body) in [("PUT", second), ("DELETE", b"")] {
            let refusal =
                risk.ask(method, path, body).problem(403, "pipelines beyond its scope use it");
            assert!(!refusal.to_string().contains("ads"));
        }
    }
    let versions = risk.ask("GET", "/v1/modules/common/versions", "").expect(200);
    assert_eq!(versions["items"][0]["used_by"], json!(["risk-copy"]));

    ads.ask("DELETE", "/v1/pipelines/ads-copy", "").expect(204);
    assert_eq!(risk.ask("PUT", things[0].0, things[0].2).expect(201)["version"], 2);
}

#[test]
fn a_token_is_checked_as_it_is_made_and_its_name_is_free_once_it_is_revoked() {
    let world = World::new();
    let (node, open) = (world.start_guarded("a"), world.start("b"));
    let plain = json!({"scope": {"pipelines": ["a*"]}});
    for (name, request, words) in [
        ("admin", plain.clone(), "choose another name"),
        ("a", json!({"scope": {"pipelines": ["risk-.*"]}}), "matches nothing"),
        ("a", json!({"scope": {}}), "would allow nothing"),
        ("a", json!({"scope": {"topics": ["risk.(a|b)"]}}), "* stands for any text"),
        (
            "a",
            json!({"scope": {"topics": ["a"], "status_only": true}}),
            "neither topics nor secrets",
        ),
        ("a", json!({"scope": {"pipelines": ["a"]}, "expires": "soon"}), "expires"),
    ] {
        node.put(&format!("/v1/tokens/{name}"), request.to_string()).problem(422, words);
    }
    node.put("/v1/tokens/a", r#"{"scope": {"pipelines": ["a"], "readonly": true}}"#)
        .problem(400, "readonly");
    open.put("/v1/tokens/a", plain.to_string()).problem(409, "start it with --token");

    let first = node.make_token("a", plain.clone());
    node.put("/v1/tokens/a", plain.to_string()).problem(409, "revoke it first");
    node.delete("/v1/tokens/a").expect(204);
    let second = node.make_token("a", plain);
    let statuses =
        [&first, &second].map(|it| node.call_as(Some(it), "GET", "/v1/nodes", b"").status);
    assert_eq!(statuses, [401, 200]);
    assert!(!node.get("/v1/tokens").expect(200).to_string().contains("brk_"));
}
