//! `test`: above all, that a wrong test fails and says why.

use serde_json::Value;

use crate::binary::{COUNTS, Folder, Ran};

const FEED: &str = r#"[[action]]
feed = "events"
values = [{ k = "a", t = 1000 }, { k = "a", t = 2000 }, { k = "b", t = 15000 }]
"#;

const EXPECT: &str = r#"[[action]]
expect = "counts"
values = [{ key = "a", windowStart = 0, windowEnd = 10000, count = 2 }]
"#;

fn play(actions: &[&str]) -> Ran {
    Folder::with(&[("pipeline.toml", COUNTS), ("tests/it.toml", &actions.concat())]).run(&["test"])
}

#[test]
fn a_failing_test_shows_the_difference() {
    play(&[FEED, EXPECT]).exits(0).prints("ok      it\n1 passed, 0 failed");
    play(&[FEED, &EXPECT.replace("count = 2", "count = 3")])
        .exits(1)
        .prints("FAILED  it\n./tests/it.toml:5: sink \"counts\": expected 1, got 1")
        .prints(r#"  - {"value":{"key":"a","windowStart":0,"windowEnd":10000,"count":3}}"#)
        .prints(r#"  + {"value":{"key":"a","windowStart":0,"windowEnd":10000,"count":2}}"#)
        .prints("\"count\": expected 3, got 2");
}

#[test]
fn every_kind_of_expectation_can_fail() {
    for (action, message) in [
        ("expect_silence = true", "expected 0, got 1"),
        ("expect_silence = 'counts'", "expected 0, got 1"),
        ("expect_late = [{ key = 'a' }]", "late records: expected 1, got 0"),
        ("expect_dead_letters = [{}]", "dead letters: expected 1, got 0"),
        ("expect_table = 'counts'\nrows = {}", "the table in sink"),
        ("expect = 'counts'\nrecords = [{ key = 'b' }]", "0 matched"),
        ("expect = 'counts'\nrecords = [{ delete = true }]", "0 matched"),
        ("expect = 'counts'\nrecords = [{ time = 10000 }]", "0 matched"),
        ("expect = 'counts'\nrecords = [{ window = { end = 5 } }]", "0 matched"),
        ("expect = 'counts'\nrecords = [{ headers = { h = 'x' } }]", "0 matched"),
    ] {
        play(&[FEED, "[[action]]\n", action]).exits(1).prints(message);
    }
}

#[test]
fn rejected_records_must_be_expected() {
    let feed = "[[action]]\nfeed = 'events'\nvalues = ['junk', { k = 'a', t = 5 }]\n";
    play(&[FEED, feed, EXPECT])
        .exits(1)
        .prints("unexpected dead letters")
        .prints("unexpected late");
    let late = "[[action]]\nexpect_late = [{ key = 'a', step = 'count' }]\n";
    let failed = "[[action]]\nexpect_dead_letters = [{ text = 'junk', reason = 'junk' }]\n";
    play(&[FEED, feed, EXPECT, late, failed]).exits(0);
}

#[test]
fn a_silent_partition_holds_a_window_open_until_it_is_idle() {
    let (silence, wait) = ("[[action]]\nexpect_silence = true\n", "[[action]]\nwait = '31s'\n");
    play(&[FEED, "partition = 1\n", silence, wait, EXPECT]).exits(0);
}

#[test]
fn mistakes_in_a_test_file_are_named() {
    for (text, message) in [
        ("[[actions]]", "unknown field `actions`"),
        ("[[action]]\nrestrat = true", "did you mean \"restart\"?"),
        ("[[action]]\nend = true\npartition = 1", "unknown key \"partition\""),
        ("[[action]]\nend = true\nrestart = true", "exactly one of"),
        ("[[action]]\nwait = '5'", "is not a duration"),
        ("[[action]]\nexpect = 'counts'\nrecords = [{ vaule = 1 }]", "unknown field `vaule`"),
        ("[[action]]\nexpect_silence = 'count'", "did you mean \"counts\"?"),
        ("[[action]]\nexpect = 'counts'", "\"records\" and \"values\""),
        (
            "[[action]]\nend = true\n[[action]]\nwait = '1s'\n[[action]]\nexpect_late = []",
            "has ended",
        ),
        ("", "expects nothing"),
    ] {
        play(&[FEED, text]).exits(1).prints("./tests/it.toml:").prints(message);
    }
}

#[test]
fn a_pipeline_without_tests_fails() {
    let folder = Folder::with(&[("pipeline.toml", COUNTS)]);
    folder.run(&["test"]).exits(1).says("there are no tests");
    folder.write("tests/good.toml", [FEED, EXPECT].concat());
    folder.write("tests/wrong.toml", EXPECT);
    folder.run(&["test", "--filter", "good"]).exits(0);
    folder.run(&["test", "--filter", "absent"]).exits(1).says("no test");
    let report: Value = folder.run(&["test", "--json"]).exits(1).stdout.parse().unwrap();
    assert_eq!([&report["passed"], &report["failed"]], [1, 1]);
    assert_eq!(report["tests"][1]["name"], "wrong");
}
