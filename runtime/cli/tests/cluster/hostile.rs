//! A module that does all it can against its node, beside a pipeline that must stay exact.

use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};

use brooklet_sandbox::stock::HOSTILE;
use serde_json::Value;

use crate::harness::{Node, Reading, Site, Stored, an_hour_ago, assert_summaries, record};
use crate::limits::{refusal, send};

const VARIABLE: &str = "HOSTILE_TEST_BAIT";
const BAIT: &str = "the test's own bait";
/// Far above what a node needs here, and far below what the module asks of it.
const MOST_MEMORY_BYTES: usize = 1 << 30;

/// Each order to the module, and what its dead letter must say.
const ORDERS: &[(&str, &str)] = &[
    ("map loop", "ran past its time limit of 1s"),
    ("map wait", "ran past its time limit of 1s"),
    ("map sleep", "tried to sleep"),
    ("map memory", "needs more than its memory limit of 128 MiB"),
    ("map stack", "overflowed its stack"),
    ("map flood-log", "ran past its time limit of 1s"),
    ("map flood-stdout", "ran past its time limit of 1s"),
    ("map copies 10000000", "gives 10000000 records for one input, past the limit of 100000"),
    ("map value 20000000", "a record of 20000001 bytes, past the limit of 16 MiB"),
    ("map aliases", "more than twice its memory limit"),
    ("map offsets", "offsets do not match its bytes"),
    ("map lengths", "its columns differ in length"),
    ("map parent", "an output names a record out of order, or one that the call did not hold"),
    ("map route", "an output that the function did not declare"),
    ("map keys", "it sets keys, and did not declare that it may"),
    ("map headers", "headers are cut short"),
    ("map time", "it sets a record's time"),
    ("map blame", "an error names a record that the call did not hold"),
    ("map errors", "more errors than the call held records"),
    ("filter value 1", "it changes records, which a filter may not"),
    ("filter copies 2", "it gives several records for one"),
    ("aggregate states", "one accumulator a group"),
    ("aggregate state 9000000", "past the limit of 8 MiB"),
    ("aggregate nonsense", "`unreachable` instruction executed\n  at hostile::"),
    ("process states", "one state a key"),
    ("process timers 100001", "more timers than the limit of 100000"),
    ("process timers 1100000", "it changes 1100000 timers at once"),
    ("process timer-kind", "9 is no kind of timer"),
    ("process timer-time", "outside the years 1 to 9999"),
    ("process both", "a record that failed also gives outputs"),
];

/// What the test sets up for the module to reach for.
struct Bait {
    file: String,
    tcp: TcpListener,
    udp: UdpSocket,
}

impl Bait {
    fn new(site: &Site) -> Bait {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).unwrap();
        Bait { file: site.write("bait.txt", BAIT), tcp, udp }
    }

    fn orders(&self) -> [(String, &'static str); 5] {
        [
            (format!("map read {}", self.file), "cannot read"),
            (format!("map write {}", self.file), "cannot write"),
            (format!("map connect {}", self.tcp.local_addr().unwrap()), "tried to use the network"),
            (format!("map send {}", self.udp.local_addr().unwrap()), "tried to use the network"),
            (format!("map variable {VARIABLE}"), "environment variable not found"),
        ]
    }

    fn assert_untouched(&self, letters: &[Stored]) {
        assert_eq!(std::fs::read_to_string(&self.file).unwrap(), BAIT);
        assert_eq!(self.tcp.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
        assert_eq!(self.udp.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
        assert!(!letters.iter().any(|letter| letter.headers["brooklet-reason"].contains(BAIT)));
    }
}

/// Every function of the module over one topic. `map` is more lines for that step.
fn hostile_pipeline(site: &Site, map: &str) -> String {
    let steps = ["filter", "aggregate", "process", "map"]
        .map(|kind| format!("[steps.{kind}]\nfrom = 'in'\n{kind} = 'hostile/{kind}'\n"));
    site.pipeline(&format!(
        "max_errors = 'none'\nlimits.memory = '128MiB'\n[sources.in]\ntopic = '${{site}}.in'\n{}{map}\n\
         [sinks.out]\nfrom = ['map', 'filter', 'process']\ntopic = '${{site}}.out'\n\
         [sinks.totals]\nfrom = 'aggregate'\ntopic = '${{site}}.totals'",
        steps.concat()
    ))
}

fn deploy_sensors(site: &Site, node: &Node) {
    let file = format!(
        "name = '{0}-sensors'\n\
         [sources.in]\ntopic = '{0}.readings'\ntime = 'timestamp'\ngrace = '0s'\n\
         [steps.sum]\nfrom = 'in'\naggregate = 'sensor-aggregator/summary'\nwindow.tumbling = '1s'\n\
         [sinks.out]\nfrom = 'sum'\ntopic = '{0}.summaries'",
        site.name
    );
    node.put(&format!("pipelines/{}-sensors", site.name), "application/toml", file.as_bytes());
}

fn produce_readings(site: &Site, readings: &[Reading]) {
    let records = readings.iter().map(|it| record(&it.sensor_id, it.timestamp, it.json()));
    site.produce("readings", records);
}

/// The module, made to carry out `verb` as it lists its functions.
fn hostile_at_start(verb: &str) -> Vec<u8> {
    const MARK: &[u8] = b"hostile at start:";
    let mut bytes = HOSTILE.to_vec();
    let at = bytes.windows(MARK.len()).position(|found| found == MARK).unwrap() + MARK.len();
    bytes[at..at + verb.len()].copy_from_slice(verb.as_bytes());
    bytes
}

fn assert_refused_at_start(site: &Site, node: &Node) {
    for (verb, cause) in [
        ("loop", "failed to start: the function ran past its time limit of 1s"),
        ("memory", "failed to start: the function needs more than its memory limit of 128 MiB"),
        ("twice", "declares the function \\\"map\\\" twice"),
    ] {
        refusal(send(node, "PUT", "modules/early", &hostile_at_start(verb)), 422, &[cause]);
    }
    for (verb, cause) in [("loop", "ran past its time limit"), ("sleep", "tried to sleep")] {
        let file = hostile_pipeline(site, &format!("params.verb = '{verb}'"));
        let answer = send(node, "PUT", &format!("pipelines/{}", site.name), file.as_bytes());
        refusal(answer, 422, &["hostile/map cannot start", cause]);
    }
}

fn peak_memory_bytes(node: &Node) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.process.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

#[test]
fn each_attack_ends_with_its_cause_and_harms_nothing_else() {
    let site = Site::new("hostile");
    let bait = Bait::new(&site);
    ["in", "readings"].into_iter().for_each(|topic| site.create_topic(topic, 1, &[]));
    let flags = ["--limit", "function-time=1s,function-memory=128MiB,log-line-size=100"];
    let mut node = site.start_node_with("disk", &flags, &[(VARIABLE, BAIT)]);
    let start = an_hour_ago();
    let reading = |index: i64| Reading {
        sensor_id: format!("s{}", index % 5),
        timestamp: start + index * 10,
        measurement: (index % 97) as f64,
    };
    let readings: Vec<_> = (0..2000).map(reading).collect();
    deploy_sensors(&site, &node);
    produce_readings(&site, &readings[..500]);

    node.put("modules/hostile", "application/wasm", HOSTILE);
    assert_refused_at_start(&site, &node);
    node.deploy(&hostile_pipeline(&site, ""));
    let listed = ORDERS.iter().map(|(order, cause)| ((*order).to_owned(), *cause));
    let orders: Vec<_> = listed.chain(bait.orders()).collect();
    let payloads = orders.iter().flat_map(|(order, _)| [order, "map pass"]);
    site.produce("in", payloads.map(|payload| record("k", start, payload)));
    produce_readings(&site, &readings[500..]);
    produce_readings(&site, &[reading(5000)]);

    let letters = site.wait_for_records("dead-letters", orders.len());
    assert_eq!(letters.len(), orders.len());
    for (order, cause) in &orders {
        let letter =
            letters.iter().find(|letter| letter.value.as_deref() == Some(order.as_bytes()));
        let reason = &letter.unwrap().headers["brooklet-reason"];
        assert!(reason.contains(cause), "{order}: {reason}");
    }
    let passed = site.wait_for_records("out", orders.len());
    assert!(
        passed
            .iter()
            .map(|stored| stored.value.as_deref().unwrap())
            .eq(vec![b"map pass"; orders.len()])
    );
    bait.assert_untouched(&letters);

    let summaries: Vec<Value> =
        site.wait_for_records("summaries", 100).iter().map(Stored::json).collect();
    assert_summaries(&summaries, &readings, 1000);
    let log = node.get(&format!("pipelines/{}/logs", site.name));
    assert!(log["dropped"].as_u64().unwrap() > 0, "{log}");
    let peak = peak_memory_bytes(&node);
    assert!(peak < MOST_MEMORY_BYTES, "the node held {peak} bytes");
    node.stop();
}
