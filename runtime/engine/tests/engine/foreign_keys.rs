//! Joins by a foreign key, against a model that looks each row's partner up at the end.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::harness::{Run, plan, record, seeded};

fn file(sources: &str, keys: &str) -> String {
    format!(
        "name = 'p'\nsources.orders = {{ topic = 'orders', table = true{sources} }}
         sources.customers = {{ topic = 'customers', table = true{sources} }}
         sinks.out = {{ from = 'view', topic = 'out' }}
         [steps.view]\nfrom = 'orders'\nwith = 'customers'\nforeign_key = 'customer'
         select = 'orders.at AS o, customers.at AS c'\n{keys}"
    )
}

/// Its side, key and partition; its foreign key, unless it deletes; and what happens after it.
type Change = (usize, u8, usize, Option<Option<u8>>, u8);

fn changes() -> impl Strategy<Value = Vec<Change>> {
    let row = prop::option::weighted(0.8, prop::option::weighted(0.85, 0_u8..4));
    vec((0_usize..2, 0_u8..4, 0_usize..3, row, 0_u8..12), 1..60)
}

proptest! {
    #![proptest_config(seeded(300))]

    /// Runs of changes come as one batch, so that several questions of a key are on their way.
    #[test]
    fn the_view_ends_as_the_model_does(changes in changes(), is_left in any::<bool>(), tasks in 1_u32..5, in_pieces in any::<bool>()) {
        let text = file("", if is_left { "kind = 'left'" } else { "" });
        let (mut run, mut tables) = (Run::spread(&text, tasks, 3), [BTreeMap::new(), BTreeMap::new()]);
        if in_pieces {
            run.local.interrupt_often();
        }
        let mut batches = BTreeMap::<usize, Vec<_>>::new();
        for (at, (side, key, partition, row, then)) in (1_i64..).zip(changes) {
            let value = row.map(|customer| json!({ "customer": customer, "at": at }));
            batches.entry(3 * side + partition).or_default().push(record(&key.to_string(), at, value));
            tables[side].insert(key, row.map(|customer| (customer, at)));
            if then < 4 && let Some((feed, batch)) = batches.remove_entry(&(3 * side + partition)) {
                run.feed(feed, batch);
            }
            match then {
                0 => _ = run.restart(),
                1 if at % 4 == 0 => run = run.moved(&text, 1 + at as u32 % 5, &[]).unwrap(),
                _ => {}
            }
        }
        batches.into_iter().for_each(|(feed, batch)| _ = run.feed(feed, batch));

        let expected = tables[0].iter().filter_map(|(key, row)| {
            let (customer, at) = (*row)?;
            let partner = customer.and_then(|it| *tables[1].get(&it)?).map(|(_, at)| at);
            (is_left || partner.is_some()).then(|| (key.to_string(), json!({ "o": at, "c": partner })))
        });
        prop_assert_eq!(run.finish().table(), expected.collect());
        prop_assert!(run.seen.failed.is_empty() && run.seen.late.is_empty());
    }

    /// With one partition a table, each key's rows are in order however the answers travel.
    #[test]
    fn a_stale_answer_never_replaces_a_newer_one_and_nothing_is_left_behind(changes in changes(), tasks in 2_u32..6) {
        let mut run = Run::spread(&file("", "kind = 'left'"), tasks, 1);
        let rows = (1_i64..).zip(&changes).map(|(at, (side, key, _, row, _))| {
            (*side, record(&key.to_string(), at, row.map(|customer| json!({ "customer": customer, "at": at }))))
        });
        for batch in Vec::from_iter(rows).chunk_by(|a, b| a.0 == b.0) {
            run.feed(batch[0].0, batch.iter().map(|(_, row)| row.clone()));
        }
        let mut last = BTreeMap::new();
        for written in &run.commit().seen.written {
            let (newest, is_deleted) = last.entry(&written.key).or_insert((0, true));
            let own = written.value["o"].as_i64();
            prop_assert!(own.map_or(!*is_deleted, |own| own > *newest || (own == *newest && !*is_deleted)));
            (*newest, *is_deleted) = (own.unwrap_or(*newest), own.is_none());
        }
        (0..2).for_each(|side| _ = run.feed(side, (0..4).map(|key| record(&key.to_string(), 99, ()))));
        prop_assert!(run.table().is_empty() && run.wait_until(99 * 86_400_000).local.state_entries() <= 3 * tasks as usize);
    }
}

#[test]
fn a_row_with_many_referrers_is_handled_in_pieces() {
    let mut run = Run::spread(&file("", ""), 2, 1);
    run.feed(0, (0..30_000).map(|id| record(&id.to_string(), 1, json!({ "customer": 7 }))));
    run.feed(1, [1, 2].map(|at| record("7", at, json!({ "at": at })))).restart();
    assert_eq!(run.finish().seen.written.len(), 60_000);
    assert!(run.seen.largest_output < 10_000 && run.table().values().all(|row| row["c"] == 2));
}

#[test]
fn debeziums_tables_join_by_their_primary_key() {
    let mut run = Run::spread(&file(", envelope = 'debezium'", ""), 2, 1);
    let event = |id: u8, after: Value| {
        [record(&json!({ "id": id }).to_string(), 1, json!({ "op": "c", "after": after }))]
    };
    run.feed(0, event(1, json!({ "at": 1, "customer": 7 }))).feed(1, event(7, json!({ "at": 2 })));
    assert_eq!(run.finish().take(), [r#"{"id":1} {"o":1,"c":2}"#]);
}

#[test]
fn what_it_cannot_do_or_go_on_with_is_refused() {
    let text = file("", "");
    for (wrong, words) in [
        (file("", "kind = 'outer'"), "\"inner\" or \"left\""),
        (file("", "key = 'k'"), "no meaning beside"),
        (text.replacen("table = true", "table = false", 1), "joins two tables"),
        (file(", key = ['a', 'b']", ""), "has 2"),
    ] {
        assert!(plan(&wrong).unwrap_err().to_string().contains(words), "{words}");
    }
    for (later, words) in [
        (text.replace("'customer'", "'payer'"), "\"payer\""),
        (file("", "kind = 'left'"), "(left)"),
    ] {
        let refusal = Run::new(&text).moved(&later, 1, &[]).err().unwrap();
        assert!(refusal.contains(words), "{refusal}");
    }
}
