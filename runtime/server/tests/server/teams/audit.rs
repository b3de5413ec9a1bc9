//! Who did what.

use serde_json::Value;

use super::Team;
use crate::harness::{READ_TOKEN, Reply, World};

fn lines(page: Reply) -> Vec<String> {
    let line = |entry: &Value| {
        let [who, action, name] =
            ["who", "action", "name"].map(|it| entry[it].as_str().unwrap_or("-"));
        format!("{who} {action} {name} {}", entry["status"])
    };
    page.expect(200)["items"].as_array().unwrap().iter().rev().map(line).collect()
}

#[test]
fn changes_and_refusals_are_recorded_and_a_team_sees_its_own() {
    const PIPELINE: &str = "/v1/pipelines/risk-copy";
    let world = World::new();
    let (node, second) = (world.start_guarded("a"), world.start_guarded("b"));
    let (risk, ads) = (Team::new(&world, &node, "risk"), Team::new(&world, &second, "ads"));
    let file = risk.copying() + "vars.note = ''\n";
    risk.ask("PUT", &format!("{PIPELINE}?var=note=private"), &file).expect(201);
    risk.ask("POST", &format!("{PIPELINE}/preview"), &file).expect(200);
    assert_eq!(risk.deploy_copy("name = ").status, 422);
    node.put(PIPELINE, file + "# edited").expect(201);
    risk.ask("POST", &format!("{PIPELINE}/rollback?to=1"), "").expect(200);
    ads.ask("DELETE", PIPELINE, "").problem(403, "may not");
    ads.ask("PUT", "/v1/windows/ads", r#"{"tumbling": "1s"}"#).expect(201);
    node.call_as(Some(READ_TOKEN), "POST", &format!("{PIPELINE}/pause"), b"").problem(403, "read");
    node.call_as(Some("guess"), "DELETE", "/v1/modules/a%00b", b"").problem(401, "token");

    let all = [
        "admin create risk 201",
        "admin create ads 201",
        "risk deploy risk-copy 201",
        "risk deploy risk-copy 422",
        "admin deploy risk-copy 201",
        "risk rollback (to=1) risk-copy 200",
        "ads delete risk-copy 403",
        "ads register ads 201",
        "reader pause risk-copy 403",
        "- delete a b 401",
    ];
    assert_eq!(lines(second.get("/v1/audit")), all);
    assert_eq!(lines(ads.ask("GET", "/v1/audit", "")), all[6..8]);
    assert_eq!(lines(risk.ask("GET", "/v1/audit", "")), [2, 3, 4, 5, 6, 8].map(|it| all[it]));
    assert_eq!(lines(node.get("/v1/audit?who=admin&name=risk-copy")), [all[4]]);
    let next = node.get("/v1/audit?limit=7").expect(200)["next"].take();
    assert_eq!(lines(node.get(&format!("/v1/audit?after={}", next.as_str().unwrap()))), all[..3]);

    let trail = node.get("/v1/audit").expect(200);
    assert_eq!(trail["items"][4]["detail"], "revision 3");
    for word in ["private", &risk.token, "guess"] {
        assert!(!trail.to_string().contains(word));
    }
    let revisions = node.get(&format!("{PIPELINE}/revisions")).expect(200);
    let authors = revisions["items"].as_array().unwrap().iter().map(|it| it["author"].clone());
    assert_eq!(Vec::from_iter(authors), ["risk", "admin", "risk"]);
}
