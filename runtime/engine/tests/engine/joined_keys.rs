//! Going on with state of format 1, where a key of several fields was its parts joined by spaces.
//!
//! A pipeline that is keyed by one field with that text leaves just such state.

use brooklet_plan::Heritage;
use brooklet_record::Record;
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use crate::harness::{Run, pipeline, plan, plan_after, record, seeded};

const TUPLES: [(&str, &str); 4] =
    [("New York", "1"), ("Los Angeles", "2 b"), ("Paris", "1"), ("New", "York 1")];

fn sale(tuple: usize, time: i64) -> Record {
    let (town, shop) = TUPLES[tuple];
    record(
        "",
        time,
        json!({ "town": town, "shop": shop, "joined": format!("{town} {shop}"), "set": time + 7 }),
    )
}

fn file(key: &str, step: &str) -> String {
    let step = step.replace("KEY", key);
    pipeline("grace = '0s'", &format!("[steps.out]\nfrom = 'in'\nkey = {key}\n{step}"))
}

fn upgrade(run: &mut Run, step: &str) {
    let stages = plan(&file("'joined'", step)).unwrap().stages.into_iter().map(|stage| stage.name);
    run.revise(plan_after(&Heritage::of_unplanned(stages), &file("['town', 'shop']", step)));
}

/// Without the keys, whose spelling changes at the upgrade.
fn results(run: &mut Run) -> Vec<String> {
    let written = run.finish().seen.written.iter();
    let mut results: Vec<_> = written.map(|it| format!("{:?} {}", it.window, it.value)).collect();
    results.sort_unstable();
    results
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn every_kind_of_state_is_carried_on(
        before in vec(0_usize..3, 1..12),
        after in vec(0_usize..4, 0..12),
    ) {
        // The tuples that the state stems from come first, and so are the ones to adopt it.
        let after: Vec<_> = [0, 1, 2].into_iter().chain(after).collect();
        let sales: Vec<_> = (1..).zip(before.iter().chain(&after)).map(|(time, it)| sale(*it, time)).collect();
        for step in [
            "aggregate = 't/collect'\nwindow = { tumbling = '10ms' }",
            "aggregate = 't/collect'\nwindow = { hopping = '12ms', every = '4ms' }",
            "aggregate = 't/collect'\nwindow = { sliding = '6ms' }",
            "aggregate = 't/collect'\nwindow = { session = '4ms' }\nclock = 'key'\nttl = '1s'",
            "join = 't/pair'\nwith = 'in'\nwith_key = KEY\nwithin = '5ms'",
            "process = 't/remind'\nordered = true",
        ] {
            let mut straight = Run::spread(&file("['town', 'shop']", step), 3, 1);
            straight.feed(0, sales.clone());
            let mut upgraded = Run::spread(&file("'joined'", step), 3, 1);
            upgrade(upgraded.feed(0, sales[..before.len()].to_vec()), step);
            upgraded.local.interrupt_often();
            for sale in &sales[before.len()..] {
                upgraded.feed(0, [sale.clone()]).restart();
            }
            prop_assert_eq!(results(&mut upgraded), results(&mut straight), "{}", step);
        }
    }
}

#[test]
fn a_total_moves_to_its_new_key_and_a_rival_tuple_starts_its_own() {
    let step = "aggregate = 't/collect'";
    let mut run = Run::spread(&file("'joined'", step), 3, 1);
    upgrade(run.feed(0, [sale(0, 1), sale(0, 2), sale(1, 3), sale(2, 4)]), step);
    run.feed(0, [sale(0, 5), sale(3, 6), sale(2, 7), sale(0, 8)]).commit();
    let counts: Vec<_> = run
        .table()
        .into_iter()
        .map(|(key, sales)| (key, sales.as_array().unwrap().len()))
        .collect();
    let expected = [
        ("Los Angeles 2 b", 1),
        ("Paris 1", 2),
        (r#"["New York", "1"]"#, 4),
        (r#"["New", "York 1"]"#, 1),
    ];
    assert_eq!(counts, expected.map(|(key, count)| (key.to_owned(), count)));
}
