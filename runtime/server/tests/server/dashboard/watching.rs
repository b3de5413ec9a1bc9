//! Leaving a page open.

use brooklet_server::NodeConfig;
use serde_json::{Value, json};

use super::{HOSTILE, NO_COMPLAINTS, assert_shown_as_text};
use crate::browser::Browser;
use crate::harness::{TEN_SECONDS, TestNode, World, eventually, start_time};

fn sensors(world: &World) -> String {
    let (input, output) = (world.topic("readings"), world.topic("metrics"));
    format!(
        r#"name = "sensors"
           topics."{input}".partitions = 2
           sources.readings = {{ topic = "{input}", time = "timestamp", grace = "2s" }}
           sinks.metrics = {{ from = "per_second", topic = "{output}" }}
           [steps.per_second]
           from = "readings"
           aggregate = "sensor-aggregator/summary"
           window = {{ tumbling = "1s" }}"#
    )
}

/// Sensor n measures n + ¼ and n + ¾ in each of these seconds.
fn readings(seconds: std::ops::Range<i64>) -> Vec<Value> {
    let mut records = Vec::new();
    for half in seconds.start * 2..seconds.end * 2 {
        for n in 20..24 {
            let (sensor, time) = (format!("sensor-{n}"), start_time() + half * 500);
            let measurement = (n * 4 + 1 + half % 2 * 2) as f64 / 4.0;
            let value = json!({"sensorId": sensor, "timestamp": time, "measurement": measurement});
            records.push(json!({"key": sensor, "partition": n % 2, "value": value}));
        }
    }
    records
}

#[test]
fn results_appear_live_without_disturbing_the_reader() {
    let browser = Browser::start();
    let world = World::new();
    let node = world.start("a");
    browser.open(&node.url("/"));
    browser.await_text("main", "No pipelines yet");
    browser.screenshot("overview-empty");

    node.put("/v1/pipelines/sensors", sensors(&world)).expect(201);
    browser.await_text("#pipeline-sensors", "Running");
    browser.run("document.querySelector('#pipeline-sensors a').focus()");
    node.put("/v1/pipelines/counts", world.counting(TEN_SECONDS)).expect(201);
    browser.await_text("#pipelines tbody tr:first-child", "counts");
    assert_eq!(browser.run("return document.activeElement.textContent"), "sensors");
    browser.await_text("#nodes", "this node");
    browser.gallery("overview");

    browser.press_enter_on("#pipeline-sensors a");
    browser.await_text("#sink-metrics", "Nothing has been read");
    browser.await_text("#waiting", "No window can close yet");
    browser.screenshot("pipeline-empty");
    node.send(&world.topic("readings"), readings(0..4));
    let table = browser.await_text("#sink-metrics", "sensor-23\t2\t47\t23.25\t23.75\t23.5");
    assert!(table.contains("count\tsum\tmin\tmax\tavg"), "{table}");
    browser.await_text("#waiting", ":01.500 UTC. The next window closes when it reaches");
    browser.await_text("#waiting", &format!("of {}", world.topic("readings")));
    let boxes = "return [...document.querySelectorAll('#graph .box')]
                     .sort((a, b) => a.getBoundingClientRect().x - b.getBoundingClientRect().x)
                     .map((box) => box.querySelector('strong').innerText)";
    assert_eq!(browser.run(boxes), json!(["readings", "per_second", "metrics"]));
    let moments = || browser.count("#charts .chart:first-child .moment").as_u64().unwrap();
    eventually(moments, |moments| *moments > 1);

    browser.emulate(390, 700, "dark");
    let position = "const table = document.querySelector('#sink-metrics .scroll');
                    return [document.activeElement === table, table.scrollLeft, scrollY]";
    browser.run(
        "const table = document.querySelector('#sink-metrics .scroll');
         table.focus(); table.scrollLeft = 40; scrollTo(0, 30)",
    );
    node.send(&world.topic("readings"), readings(4..9));
    browser.await_text("#sink-metrics", ":05 – ");
    browser.await_text("#figures", "72 in all");
    assert_eq!(browser.run(position), json!([true, 40, 30]));
    let first_rate = || {
        node.send(&world.topic("readings"), readings(8..9));
        browser.await_text("#graph .label", "/s").trim_end_matches("/s").parse::<f64>().unwrap()
    };
    eventually(first_rate, |rate| *rate > 0.0);
    assert_eq!(browser.run("return document.documentElement.scrollWidth > innerWidth"), false);
    browser.run("document.activeElement.blur(); scrollTo(0, 0)");
    browser.gallery("pipeline");
    browser.press_enter_on("#live");
    browser.await_text("#live", "Held");
    browser.press_enter_on("#live");

    let page = "return getComputedStyle(document.body).backgroundColor";
    let light = browser.run(page);
    browser.press_enter_on("#theme");
    browser.follow("/pipelines/sensors/state");
    browser.await_text("#state", "when the watermark has moved");
    assert_ne!(browser.run(page), light, "the choice of colours should outlast the page");
    let late = json!({"sensorId": HOSTILE, "timestamp": start_time(), "measurement": 1});
    node.send(&world.topic("readings"), [json!({"key": HOSTILE, "partition": 0, "value": late})]);
    browser.follow("/pipelines/sensors/late");
    browser.press_enter_on(".letter summary");
    assert_shown_as_text(&browser, ".letter .facts");
    browser.follow("/pipelines/sensors/tasks");
    browser.await_text("#steps tbody tr:nth-child(2)", "sensor-aggregator/summary");
    assert_eq!(browser.count("#tasks tbody tr"), 4);
    browser.gallery("tasks");
    assert_eq!(browser.complaints(), NO_COMPLAINTS);

    let listen = node.address;
    drop(node);
    browser.await_text("#offline", "stopped answering");
    browser.screenshot("pipeline-offline");
    assert!(!browser.complaints().is_empty(), "the console should show the failed requests");
    let node = TestNode::start(NodeConfig { listen, ..world.config("a") });
    browser.await_text("#live", "Live");
    assert_eq!(browser.run("return document.getElementById('offline').hidden"), true);
    node.delete("/v1/pipelines/sensors").expect(204);
    browser.await_text("main", "There is no pipeline \"sensors\"");
}

#[test]
fn html_in_records_and_causes_is_shown_as_text() {
    let browser = Browser::start();
    let world = World::new();
    let node = world.start("a");
    let (input, output) = (world.topic("in"), world.topic("out"));
    let file = format!(
        r#"name = "copy"
           on_error = "halt"
           topics."{input}".partitions = 1
           sources.events = {{ topic = "{input}", time = "at" }}
           sinks.out = {{ from = "events", topic = "{output}" }}"#
    );
    node.put("/v1/pipelines/copy", file).expect(201);
    browser.open(&node.url("/pipelines/copy"));

    let (key, field) = ("<img src=x onerror=\"document.title='run'\">", "<i>field</i>");
    let text = "\"></td><script>document.title='run'</script>";
    node.send(&input, [json!({"key": key, "value": {"at": start_time(), field: text}})]);
    browser.await_text("#sink-out", key);
    node.send(&input, [json!({"key": "a", "value": {"at": "<b>noon</b>"}})]);
    browser.await_text("#alerts", "<b>noon</b>");
    assert_eq!(node.get("/v1/pipelines/copy").expect(200)["rates"]["read_per_second"], 0.0);
    browser.screenshot("pipeline-failed");
    // Once as the script patched it in, and once as the server sends it.
    for _ in 0..2 {
        let shown = browser.await_text("main", key);
        assert!(shown.contains(field) && shown.contains(text), "{shown}");
        assert_eq!(
            browser.run("return document.querySelector('main :is(img, script, i, b)')"),
            json!(null)
        );
        assert_eq!(browser.run("return document.title"), "copy · Brooklet");
        browser.open(&node.url("/pipelines/copy"));
    }
    assert_eq!(browser.complaints(), NO_COMPLAINTS);

    let absent = node.get("/pipelines/%3Cb%3E");
    assert!(
        absent.headers["content-security-policy"].to_str().unwrap().contains("script-src 'self';")
    );
    assert!(absent.expect(404).as_str().unwrap().contains("no pipeline &quot;&lt;b&gt;&quot;"));
}
