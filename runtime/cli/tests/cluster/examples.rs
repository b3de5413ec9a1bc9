//! The example pipelines, through Kafka.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::harness::{Node, Site, Stored, an_hour_ago, public_data, record, repository, wait_for};

/// Deploys an example as it is, but for its names: each topic is the site's, and is called after
/// its sink, or `in` for the source's.
fn deploy(site: &Site, example: &str, partitions: i32) -> Node {
    let path = repository().join("examples").join(example).join("pipeline.toml");
    let mut file: toml::Table = std::fs::read_to_string(path).unwrap().parse().unwrap();
    file["name"] = site.name.clone().into();
    file.remove("topics");
    for section in ["sources", "sinks"] {
        for (name, entry) in file[section].as_table_mut().unwrap() {
            let short = if section == "sources" { "in" } else { name };
            entry["topic"] = site.topic(short).into();
            if !site.topics().contains(short) {
                // The pollution alerts are dated 2016.
                site.create_topic(short, partitions, &[("retention.ms", "-1")]);
            }
        }
    }
    let node = site.start_node();
    node.deploy(&file.to_string());
    node
}

#[test]
fn pollution_alerts_when_a_window_closes() {
    let Some(lines) = public_data("pollution_readings.csv") else { return };
    let site = Site::new("pollution");
    let node = deploy(&site, "pollution", 1);
    let alerts = |count| -> Vec<_> {
        let alerts = site.wait_for_records("alerts", count).into_iter().map(|alert| alert.json());
        alerts.map(|a| json!([a["windowEnd"], a["mean"].as_f64(), a["count"]])).collect()
    };
    let expected = json!([
        [1_464_749_170_000_i64, 76.0, 5],
        [1_464_749_180_000_i64, 84.0, 5],
        [1_464_749_190_000_i64, 80.0, 2]
    ]);
    let expected = expected.as_array().unwrap();

    site.kcat("in", &["-P"], &lines);
    node.wait_until_read(12);
    assert_eq!(alerts(2), expected[..2]);
    site.kcat("in", &["-P"], "2016-06-01T02:46:32Z,0\n");
    assert_eq!(&alerts(3), expected);
}

#[test]
fn alibi_on_one_partition() {
    alibi(1);
}

#[test]
fn alibi_on_four_partitions() {
    alibi(4);
}

fn alibi(partitions: i32) {
    let (site, start) = (Site::new("alibi"), an_hour_ago());
    let node = deploy(&site, "alibi", partitions);
    let enter = |lines: &str, second: fn(i64) -> i64| {
        let records = lines.split(' ').zip(0..).map(|(line, index)| {
            record(line.split(':').next().unwrap(), start + second(index) * 1000, line)
        });
        site.produce("in", records);
    };
    let expect = |read: usize, occupied: Value, suspects: &[&str]| {
        node.wait_until_read(read);
        let look = || {
            let rooms = site.read_table("occupancy").into_iter();
            let counts: BTreeMap<_, _> =
                rooms.map(|(room, row)| (room, row["count"].clone())).collect();
            (json!(counts), site.read_table("no-alibi").into_keys().collect::<Vec<_>>())
        };
        let what = format!("{occupied} and {suspects:?}");
        wait_for(&what, look, |(counts, alone)| *counts == occupied && alone == suspects);
    };

    enter(
        "Kitchen:Scarlet Conservatory:Plum Dining:Peacock Billiard:Green Library:Mustard Lounge:White",
        |_| 0,
    );
    let rooms = json!({"Kitchen": 1, "Conservatory": 1, "Dining": 1, "Billiard": 1, "Library": 1, "Lounge": 1});
    expect(6, rooms, &["Green", "Mustard", "Peacock", "Plum", "Scarlet", "White"]);

    enter(
        "Library:Plum Conservatory:Mustard Library:Scarlet Conservatory:Peacock Conservatory:Green Kitchen:White",
        |index| 60 + index,
    );
    let mut rooms = json!({"Kitchen": 1, "Conservatory": 3, "Dining": 0, "Billiard": 0, "Library": 2, "Lounge": 0});
    expect(12, rooms.clone(), &["White"]);

    // Scarlet does not move, and is left behind.
    enter("Hall:Plum", |_| 66);
    (rooms["Hall"], rooms["Library"]) = (json!(1), json!(1));
    expect(13, rooms, &["Scarlet", "White"]);

    let mut met = BTreeSet::new();
    for (room, people) in
        [("Library", &["Plum", "Scarlet"][..]), ("Conservatory", &["Mustard", "Peacock", "Green"])]
    {
        for (person, other) in people.iter().flat_map(|a| people.iter().map(move |b| (a, b))) {
            if person != other {
                met.insert(json!({"room": room, "person": person, "other": other}).to_string());
            }
        }
    }
    let pairs = site.wait_for_records("pairs", 8);
    assert_eq!(pairs.len(), 8, "{pairs:?}");
    assert_eq!(
        pairs.iter().map(Stored::json).map(|pair| pair.to_string()).collect::<BTreeSet<_>>(),
        met
    );
    let counters = &node.status()["counters"];
    assert_eq!((&counters["late"], &counters["failed"]), (&json!(0), &json!(0)));
}
