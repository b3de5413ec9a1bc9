//! Pipelines that release 0.1.0 left running, under keys that are now spelled otherwise.

use serde_json::{Value, json};

use super::topics::Topics;
use super::{catalog, deploy, text_for};
use crate::harness::{Site, repository, wait_for};

/// Each ride's town, stand and cents. The sample's own were 1 and 2 in New York, 4 in Los Angeles
/// and 8 in Paris. Returns the totals and the first minute's takings by key, and the notices.
fn carry_on(sample: &str, rides: &[(&str, Value, u32)]) -> [Value; 3] {
    let (mut site, sample) =
        (Site::new("released"), repository().join("fixtures/0.1.0-keys").join(sample));
    catalog::use_sqlite(&mut site);
    Topics::from_json(&text_for(&site, &sample, "topics.json")).put_back(&site);
    catalog::load(&site, &sample);
    let node = site.start_node();
    let send = |(town, stand, cents): &(&str, Value, u32), at: i64| {
        let ride = json!({ "town": town, "stand": stand, "at": at, "cents": cents });
        site.kcat("rides", &["-P"], &ride.to_string());
    };
    for (index, ride) in rides.iter().enumerate() {
        send(ride, 1_700_000_050_000);
        node.wait_until_read(5 + index);
        // A new revision must go on with the same keys.
        deploy(&site, &sample, &node.url, &["--var", &format!("round={index}")]);
    }
    send(&("Rome", json!(1), 0), 1_700_000_200_000);
    let cents = |sink| {
        let rows = site.read_table(sink).into_iter().filter(|(key, _)| key != "Rome 1");
        rows.map(|(key, takings)| (key, takings["cents"].as_u64().unwrap())).collect::<Vec<_>>()
    };
    let all = 15 + rides.iter().map(|ride| u64::from(ride.2)).sum::<u64>();
    let [totals, minutes] = ["totals", "minutes"].map(|sink| {
        let is_whole = |rows: &Vec<(String, u64)>| rows.iter().map(|row| row.1).sum::<u64>() == all;
        wait_for("every ride to count once", || cents(sink), is_whole).into_iter().collect()
    });
    [totals, minutes, node.status()["notices"].clone()]
}

#[test]
fn totals_and_open_windows_under_joined_keys_carry_on() {
    let rides = [
        ("New York", json!(1), 16),
        ("New", json!("York 1"), 32),
        ("New York", json!(1.0), 64),
        ("Paris", json!("1"), 128),
    ];
    let expected = json!({
        r#"["New York", "1"]"#: 83, r#"["New", "York 1"]"#: 32, "Los Angeles 1": 4, "Paris 1": 136,
    });
    assert_eq!(carry_on("joined", &rides), [expected.clone(), expected, json!([])]);
}

#[test]
fn keys_that_would_be_respelled_stay_as_they_were_written() {
    let [totals, minutes, notices] =
        carry_on("as-written", &[("New York", json!(1.0), 16), ("Paris", json!(1.0), 32)]);
    let expected = json!({ r#"["New York", "1.0"]"#: 19, "Los Angeles 1.0": 4, "Paris 1.0": 40 });
    assert_eq!([&totals, &minutes], [&expected; 2]);
    assert!(notices[0].as_str().unwrap().contains("keys such as 42.0"), "{notices}");
}
