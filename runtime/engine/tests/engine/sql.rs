//! `where` and `select` in steps of each kind, and as a pipeline changes.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::harness::{Run, pipeline, plan, plan_after, record, seeded};

/// Every exact aggregate, of the field `id`.
pub(crate) const AGGREGATES: &str = "[count(*), sum(id), avg(id), min(id), max(id), stddev_samp(id), \
    arg_min(id, id % 5), arg_max(id, id % 5), count(DISTINCT id % 4), sum(id) FILTER (WHERE id % 2 = 0)]";

#[track_caller]
pub(crate) fn assert_aggregates(result: &Value, ids: &[i64]) {
    let (all, count) = (|| ids.iter().copied(), ids.len() as f64);
    let mean = all().sum::<i64>() as f64 / count;
    let squares: f64 = all().map(|id| (id as f64 - mean).powi(2)).sum();
    let expected = json!([
        count,
        all().sum::<i64>(),
        mean,
        all().min(),
        all().max(),
        (squares / (count - 1.0)).sqrt(),
        all().min_by_key(|id| (id % 5, *id)),
        all().max_by_key(|id| (id % 5, -id)),
        BTreeSet::from_iter(all().map(|id| id % 4)).len(),
        all().filter(|id| id % 2 == 0).reduce(|a, b| a + b),
    ]);
    let [result, expected] = [result, &expected].map(|list| {
        Vec::from_iter(
            list.as_array().unwrap().iter().map(|it| it.as_f64().map(|it| format!("{it:.8}"))),
        )
    });
    assert_eq!(result, expected, "{ids:?}");
}

fn step(source: &str, keys: &str) -> String {
    pipeline(source, &format!("[steps.out]\nfrom = 'in'\n{keys}"))
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn aggregates_follow_a_changing_table(
        changes in vec((0_u8..8, prop::option::weighted(0.8, (0_u8..3, 0_i64..30)), prop::bool::weighted(0.2)), 1..40),
        tasks in 1_u32..4,
    ) {
        let keys = format!("where = 'id <> 7'\nkey = 'g'\nselect = 'g, {AGGREGATES} AS exact'");
        let (mut run, mut rows) = (Run::spread(&step("table = true", &keys), tasks, 1), BTreeMap::new());
        for (key, row, restarts) in changes {
            run.feed(0, [record(&key.to_string(), 1, row.map(|(g, id)| json!({ "g": g, "id": id })))]);
            rows.insert(key, row);
            if restarts {
                run.restart();
            }
        }
        let mut groups = BTreeMap::<u8, Vec<i64>>::new();
        rows.into_values().flatten().filter(|(_, id)| *id != 7).for_each(|(g, id)| groups.entry(g).or_default().push(id));
        let table = run.finish().table();
        prop_assert_eq!(table.len(), groups.len());
        for (result, (g, ids)) in table.values().zip(groups) {
            prop_assert_eq!(&result["g"], g);
            assert_aggregates(&result["exact"], &ids);
        }
    }
}

#[test]
fn where_stands_alone_or_before_anything_and_lets_deletes_pass() {
    let input = || {
        [json!({ "n": 1 }), json!({ "n": 5 }), json!({}), Value::Null].map(|it| record("k", 1, it))
    };
    for (source, keys, expected) in [
        ("", "", &[r#"k {"n":5}"#, "k null"][..]),
        ("", "select = 'n * 2 AS m'", &[r#"k {"m":10}"#, "k null"]),
        ("", "aggregate = 't/collect'", &[r#"k [{"n":5}]"#]),
        ("table = true", "select = 'n'", &["k null", r#"k {"n":5}"#, "k null", "k null"]),
    ] {
        let mut run = Run::new(&step(source, &format!("where = 'n > 2'\n{keys}")));
        assert_eq!(run.feed(0, input()).finish().take(), expected, "{keys}");
    }
}

#[test]
fn a_join_names_its_sides_and_its_where_sees_the_pair() {
    let file = |keys: &str| {
        step(
            "",
            &format!(
                "with = 'people'\nkind = 'left'\nwhere = 'people.id IS DISTINCT FROM 2'\n{keys}"
            ),
        ) + "[sources.people]\ntopic = 'people'\ntable = true"
    };
    for (keys, expected) in [
        ("select = '*'", [r#"a {"id":9,"id_1":1}"#, r#"c {"id":9}"#]),
        (
            "select = 'people.id, left.id + 1 AS n'",
            [r#"a {"id":1,"n":10}"#, r#"c {"id":null,"n":10}"#],
        ),
        ("join = 't/pair'", [r#"a [{"id":9},{"id":1}]"#, r#"c [{"id":9},null]"#]),
    ] {
        let mut run = Run::new(&file(keys));
        run.feed(1, [record("a", 1, json!({ "id": 1 })), record("b", 1, json!({ "id": 2 }))]);
        assert_eq!(
            run.feed(0, ["a", "b", "c"].map(|key| record(key, 2, json!({ "id": 9 })))).take(),
            expected
        );
    }
    for (select, words) in
        [("id", "as in in.id or people.id"), ("peple.id", "did you mean \"people\"?")]
    {
        let problems = plan(&file(&format!("select = '{select}'"))).unwrap_err().to_string();
        assert!(problems.contains(words), "{problems}");
    }
}

#[test]
fn a_record_that_fails_counts_in_no_column() {
    let mut run = Run::new(&step("", "select = 'count(*) AS n, max(v) AS most, sum(v) AS total'"));
    run.feed(
        0,
        [json!("9"), json!("N/A"), json!(i64::MAX), json!("10")]
            .map(|v| record("k", 1, json!({ "v": v }))),
    );
    assert_eq!(
        run.finish().table()["k"],
        json!({ "n": 3, "most": i64::MAX, "total": i64::MAX as u64 + 19 })
    );
    assert!(matches!(&run.seen.failed[..], [it] if it.reason.contains("sum(v): the text \"N/A\"")));
}

#[test]
fn a_column_may_be_added_to_windows_and_needs_new_state_without() {
    let file = |window: &str, select: &str| {
        step("grace = '0s'", &format!("{window}\nselect = '{select}'"))
    };
    let (window, before, after) =
        ("window = { tumbling = '10ms' }", "count(*) AS n", "sum(v) AS s, COUNT(*) AS rows");
    let mut run = Run::new(&file(window, before));
    let later = plan_after(&run.plan.heritage(), &file(window, after));
    assert!(later.succession(&run.plan, &BTreeSet::new()).conflicts.is_empty());
    let at = |time| record("k", time, json!({ "v": 2 }));
    run.feed(0, [at(1)]).revise(later).feed(0, [at(2), at(11)]);
    assert_eq!(
        run.finish().take(),
        [r#"k 0..10 {"s":null,"rows":2}"#, r#"k 10..20 {"s":2,"rows":1}"#]
    );

    let change =
        |from, to: &str, dropped: &[&str]| Run::new(&file("", from)).moved(to, 1, dropped).err();
    assert!(change(before, &file("", after), &[]).unwrap().contains("its new sum(v) would lack"));
    assert_eq!(
        (change(before, &file("", after), &["out"]), change(after, &file("", before), &[])),
        (None, None)
    );
    let module = step("grace = '0s'", "aggregate = 't/collect'");
    assert!(change(before, &module, &[]).unwrap().contains("cannot read"));
}

#[test]
fn a_mistake_is_shown_at_its_line_and_column_in_the_file() {
    for (keys, problem) in [
        (
            "select = 'é, uper(a)'",
            "line 7: step \"out\": select, at column 14: there is no function",
        ),
        ("select = \"\"\"\n  a,\n    uper(a)\"\"\"", "line 9: step \"out\": select, at column 5:"),
        (
            "where = \"a = \\\"b\\\" AND\"",
            "line 7: step \"out\": where, at line 1 and column 12 of its text",
        ),
        ("where = 'b > 1'\nselect = 'a AS b'", "\"b\" is made by \"select\""),
        ("where = 'count(*) > 1'", "cannot stand in a \"where\""),
        ("select = 'a'\nmap = 't/same'", "exactly one of select"),
    ] {
        let problems = plan(&step("", keys)).unwrap_err().to_string();
        assert!(problems.contains(problem), "{problems}");
    }
}

#[test]
fn a_field_that_no_record_has_had_is_named_whatever_its_case() {
    let mut run = Run::new(&step("", "select = '* EXCLUDE (crad), amount AS paid'"));
    run.feed(0, [record("k", 1, json!({ "card": 1, "Amount": 2 }))]).commit();
    let notices = run.local.findings().notices(&BTreeMap::new());
    assert_eq!(
        Vec::from_iter(notices),
        [r#""out": no record has had the field "crad"; did you mean "card"?"#]
    );
}

#[test]
fn a_where_may_name_the_bounds_of_its_inputs_windows() {
    let steps = "[steps.counts]\nfrom = 'in'\nwindow = { tumbling = '10ms' }\nselect = 'count(*) AS n'\n\
                 [steps.out]\nfrom = 'counts'\nwhere = 'window_start > 0'\nselect = 'window_start, n'";
    let mut run = Run::new(&pipeline("grace = '0s'", steps));
    run.feed(0, [1, 11].map(|time| record("k", time, json!({}))));
    assert_eq!(run.finish().take(), [r#"k 10..20 {"window_start":10,"n":1}"#]);
}
