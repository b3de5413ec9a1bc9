//! Tables, routing and merging.

use serde_json::json;

use crate::harness::{NOW, Run, pipeline, record};

#[test]
fn a_row_that_stops_passing_a_filter_is_deleted() {
    let mut run =
        Run::new(&pipeline("table = true", "[steps.out]\nfrom = 'in'\nfilter = 't/positive'"));
    assert_eq!(
        run.feed(0, [record("a", 1, 5), record("a", 2, -5), record("a", 3, ())]).take(),
        ["a 5", "a null", "a null"]
    );
}

#[test]
fn an_envelopes_field_becomes_the_payload_and_null_there_deletes() {
    let text = pipeline(
        "table = true\nvalue = 'after'\nkey = '$key.id'\ntime = 'at'",
        "[steps.out]\nfrom = 'in'\nfilter = 't/positive'",
    );
    let mut run = Run::new(&text);
    let change = |value| record(r#"{"id":7}"#, NOW, value);
    run.feed(
        0,
        [
            change(json!({ "after": { "at": 5 } })),
            change(json!({ "after": null, "at": 6 })),
            change(json!(null)),
        ],
    );
    assert_eq!(run.seen.written.iter().map(|written| written.time).collect::<Vec<_>>(), [5, 6, 6]);
    assert_eq!(run.take(), [r#"7 {"at":5}"#, "7 null", "7 null"]);
}

#[test]
fn named_outputs_route_and_a_list_merges_them_in_their_order() {
    let text = "name = 'p'\n[sources.in]\ntopic = 'in'\n[steps.split]\nfrom = 'in'\nmap = 't/route'\n\
                [sinks.odd]\nfrom = 'split.odd'\ntopic = 'odd'\n[sinks.all]\nfrom = ['split.odd', 'split']\ntopic = 'all'";
    let mut run = Run::new(text);
    run.feed(0, (1..=4).map(|number| record("a", number, number)));
    let of_sink = |sink| {
        run.seen
            .written
            .iter()
            .filter(|written| written.sink == sink)
            .map(|written| written.time)
            .collect::<Vec<_>>()
    };
    assert_eq!([of_sink(0), of_sink(1)], [vec![1, 3], vec![1, 2, 3, 4]]);
}

#[test]
fn a_stream_joins_with_itself() {
    let mut run = Run::new(&pipeline(
        "grace = '0s'",
        "[steps.out]\nfrom = 'in'\nwith = 'in'\njoin = 't/pair'\nwithin = '5ms'",
    ));
    run.feed(0, [record("a", 0, 1), record("a", 5, 2)]);
    assert_eq!(run.take(), ["a [1,1]", "a [2,1]", "a [1,2]", "a [2,2]"]);
}

#[test]
fn an_unmatched_record_leaves_when_its_wait_ends_and_is_not_late_in_a_window() {
    let steps = "[sources.other]\ntopic = 'other'\ngrace = '0s'\n\
                 [steps.pairs]\nfrom = 'in'\nwith = 'other'\njoin = 't/pair'\nkind = 'left'\nwithin = '5ms'\n\
                 [steps.out]\nfrom = 'pairs'\naggregate = 't/collect'\nwindow = { tumbling = '1ms' }";
    let mut run = Run::new(&pipeline("grace = '0s'", steps));
    assert!(
        run.feed(0, [record("a", 0, 1), record("b", 90, 2)])
            .feed(1, [record("c", 5, 3)])
            .take()
            .is_empty()
    );
    assert_eq!(run.feed(1, [record("c", 80, 4), record("b", 90, 5)]).take(), ["a 5..6 [[1,null]]"]);
    assert!(run.seen.late.is_empty());
}

#[test]
fn a_function_that_changes_keys_is_followed_by_a_repartition() {
    let steps = "[steps.keys]\nfrom = 'in'\nmap = 't/rekey'\n[steps.out]\nfrom = 'keys'\naggregate = 't/collect'";
    let mut run = Run::spread(&pipeline("", steps), 3, 3);
    (0..3).for_each(|partition| drop(run.feed(partition, [record("x", 1, 7)]).take()));
    assert_eq!(run.commit().take(), ["7 [7,7,7]"]);
}
