//! Clocks, idleness and odd times, one behaviour a test. Times are milliseconds.

use std::sync::Arc;

use brooklet_engine::state::MemoryState;
use brooklet_engine::{Announcer, Checkpoint, Output, Resources, Task};
use brooklet_plan::Placement;
use brooklet_record::Record;
use brooklet_record::time::Time;
use serde_json::json;

use crate::harness::{NOW, Run, pipeline, plan, record, setup_of};

/// Tumbling windows of 10 s with no grace.
fn windows(source: &str, step: &str) -> String {
    pipeline(
        &format!("grace = '0s'\n{source}"),
        &format!(
            "[steps.out]\nfrom = 'in'\naggregate = 't/collect'\nwindow = {{ tumbling = '10s' }}\n{step}"
        ),
    )
}

/// Records of one key whose values are their times in seconds.
fn at(key: &str, seconds: impl IntoIterator<Item = i64>) -> Vec<Record> {
    seconds.into_iter().map(|second| record(key, second * 1000, second)).collect()
}

#[test]
fn a_time_far_ahead_is_a_dead_letter_and_moves_no_clock() {
    let start = NOW - 10_000;
    for outlier in [start + 86_400_000, (start + 1000) * 1000] {
        let times =
            [start + 1000, outlier].into_iter().chain((2..=9).map(|second| start + second * 1000));
        let mut run = Run::new(&windows("time = 't'", ""));
        run.feed(0, times.map(|time| record("a", NOW, json!({ "t": time })))).finish();
        assert_eq!(run.seen.written.len(), 1);
        assert_eq!(run.seen.written[0].value.as_array().unwrap().len(), 9);
        assert_eq!((run.seen.failed.len(), run.seen.late.len()), (1, 0));
        assert_eq!(run.seen.failed[0].origin.as_ref().unwrap().offset, 1);
    }
}

#[test]
fn ahead_is_measured_from_the_kafka_timestamp_so_a_replay_agrees() {
    let mut run = Run::new(&windows("time = 't'\nmax_ahead = '1m'", ""));
    run.feed(0, [60_000, 60_001].map(|time| record("a", 0, json!({ "t": time }))));
    assert_eq!(run.seen.failed.len(), 1);
    assert!(run.seen.failed[0].reason.contains("1m1ms ahead"), "{}", run.seen.failed[0].reason);
}

#[test]
fn negative_times_have_windows_and_extreme_ones_are_dead_letters() {
    let mut run = Run::new(&windows("time = 't'", ""));
    run.feed(
        0,
        [-15_000, i64::MIN, -1_000, i64::MAX, 0].map(|time| record("a", NOW, json!({ "t": time }))),
    )
    .finish();
    let starts: Vec<_> =
        run.seen.written.iter().map(|written| written.window.unwrap().start.0).collect();
    assert_eq!(starts, [-20_000, -10_000, 0]);
    assert_eq!(
        run.seen.failed.iter().filter(|failed| failed.reason.contains("years 1 to 9999")).count(),
        2
    );
}

#[test]
fn a_key_that_comes_back_is_late_unless_it_has_its_own_clock() {
    let input = || [at("a", [100]), at("b", 1..=9)].concat();
    let mut run = Run::new(&windows("", ""));
    assert_eq!(run.feed(0, input()).finish().take(), ["a 100000..110000 [100]"]);
    assert_eq!(run.late_offsets(), (1..=9).collect::<Vec<_>>());

    let mut run = Run::new(&windows("", "clock = 'key'"));
    assert_eq!(
        run.feed(0, input()).feed(0, at("b", [10])).take(),
        ["b 0..10000 [1,2,3,4,5,6,7,8,9]"]
    );
    assert!(run.seen.late.is_empty());
}

#[test]
fn ttl_closes_a_silent_keys_window_and_forgets_the_key() {
    let mut run = Run::new(&windows("", "clock = 'key'\nttl = '1m'"));
    assert!(run.feed(0, at("a", [1])).feed(0, at("b", [60])).take().is_empty());
    let both = run.local.state_entries();
    assert_eq!(run.feed(0, at("b", [61])).take(), ["a 0..10000 [1]"]);
    assert_eq!(run.local.state_entries(), both / 2);
}

#[test]
fn ttl_acts_between_the_records_of_one_batch() {
    let text = pipeline("", "[steps.out]\nfrom = 'in'\naggregate = 't/collect'\nttl = '10s'");
    let mut run = Run::new(&text);
    run.feed(0, [at("a", [1]), at("b", [11]), at("a", [12])].concat()).commit();
    assert_eq!(run.take(), ["a [1]", "a [12]", "b [11]"]);
}

#[test]
fn a_records_own_clock_decides_which_hopping_windows_take_it() {
    let step = "[steps.out]\nfrom = 'in'\naggregate = 't/collect'\nwindow = { hopping = '10s', every = '5s' }";
    let mut run = Run::spread(&pipeline("grace = '0s'", step), 1, 2);
    assert!(run.feed(1, at("b", [0])).feed(0, at("a", [12, 7])).take().is_empty());
    let of_a: Vec<_> =
        run.finish().take().into_iter().filter(|line| line.starts_with('a')).collect();
    assert_eq!(of_a, ["a 5000..15000 [7,12]", "a 10000..20000 [12]"]);
}

#[test]
fn idle_partitions_stop_holding_the_watermark_and_wake_to_closed_windows() {
    for (step, key, tasks) in [("", "a", 1), ("global = true", "all", 4)] {
        let mut run = Run::spread(&windows("idle = '5s'", step), tasks, 4);
        assert!(run.feed(0, at("a", [1, 30])).wait_until(4_999).take().is_empty());
        assert_eq!(run.wait_until(5_000).take(), [format!("{key} 0..10000 [1]")]);
        assert!(run.wait_until(100_000).feed(3, at("a", [2])).take().is_empty());
        assert_eq!(run.late_offsets(), [2]);
    }
}

#[test]
fn a_silent_partitions_window_closes_as_the_others_move_on() {
    let mut run = Run::spread(&windows("idle = '5s'", ""), 2, 2);
    run.feed(0, at("a", [1])).wait_until(4_000).feed(1, at("b", [9])).wait_until(6_000);
    assert!(run.take().is_empty());
    assert_eq!(run.feed(1, at("b", [10])).take(), ["a 0..10000 [1]", "b 0..10000 [9]"]);
}

#[test]
fn each_idle_mode_keeps_its_promise() {
    let closed = |mode: &str, wait: i64| {
        let mut run = Run::spread(&windows(&format!("idle = '1s'\non_idle = '{mode}'"), ""), 1, 2);
        run.feed(0, at("a", [1, 12])).wait_until(wait).take().len()
    };
    assert_eq!(closed("wait", 3_600_000), 0);
    assert_eq!(closed("skip", 3_600_000), 1);
    assert_eq!([closed("advance", 8_999), closed("advance", 9_000)], [1, 2]);
}

#[test]
fn one_announcement_speaks_for_all_of_a_workers_tasks() {
    let mut setup = setup_of(plan(&windows("", "key = 'k'")).unwrap());
    setup.placements = vec![Placement::among(50); 2];
    let (setup, now) = (Arc::new(setup), Time(NOW));
    let advanced = |number| {
        let (mut state, first) = (MemoryState::default(), Checkpoint::default());
        let mut task = Task::restore(setup.clone(), (0, number), &first, &mut state, now).unwrap();
        task.add_partition("in", number, now);
        task.advance_clock("in", number, Time(5), now);
        let mut resources =
            Resources { state: &mut state, functions: &mut [], now, interrupted: &|| false };
        task.work(&mut resources, &mut Output::default()).unwrap();
        task
    };
    let (tasks, mut announcer) = (Vec::from_iter((0..25).map(advanced)), Announcer::default());
    let mut told = || {
        announcer.follow(&tasks);
        Vec::from_iter(announcer.tell(|_, _| true).iter().map(|message| message.task))
    };
    assert_eq!([told(), told()], [Vec::from_iter(0..50), Vec::new()]);
}

#[test]
fn the_watermark_survives_a_restart() {
    let mut run = Run::new(&windows("", ""));
    assert_eq!(
        run.feed(0, at("a", [1, 25])).restart().feed(0, at("a", [2])).take(),
        ["a 0..10000 [1]"]
    );
    assert_eq!(run.late_offsets(), [2]);
}

#[test]
fn updates_come_at_each_commit_and_a_merged_session_is_deleted() {
    let step = "[steps.out]\nfrom = 'in'\naggregate = 't/collect'\nwindow = { session = '5s' }\nemit = 'updates'";
    let mut run = Run::new(&(pipeline("grace = '1m'", step) + "window_key = true"));
    let mut shown = |seconds: &[i64]| {
        let lines = run.feed(0, at("a", seconds.iter().copied())).commit().take();
        lines.iter().map(|line| line.splitn(3, ' ').last().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(shown(&[0, 1, 10]), ["~[0,1]", "~[10]"]);
    assert_eq!(shown(&[]), [""; 0]);
    assert_eq!(shown(&[5]), ["~null", "~[0,1,10,5]", "~null"]);
}

#[test]
fn nulls_and_missing_fields_meet_their_rules() {
    let mut run = Run::new(&windows("time = 't'", ""));
    let keyless = Record { key: None, ..record("", NOW, json!({ "t": 2 })) };
    let input = [
        record("", NOW, json!({ "t": 1 })),
        keyless,
        record("a", NOW, ()),
        record("a", NOW, json!({ "t": "soon" })),
        record("a", NOW, json!({})),
    ];
    assert_eq!(
        run.feed(0, input).finish().take(),
        [r#" 0..10000 [{"t":1}]"#],
        "an empty key is a key"
    );
    assert_eq!(run.local.counters().skipped, 1);
    let reasons: Vec<_> = run.seen.failed.iter().map(|failed| failed.reason.as_str()).collect();
    assert!(reasons[0].contains(r#"field "t" is unreadable: "soon""#), "{reasons:?}");
    assert!(reasons[1].contains(r#"field "t" is missing"#), "{reasons:?}");
    assert!(reasons[2].contains("global = true"), "{reasons:?}");
}

#[test]
fn a_record_with_no_timestamp_is_refused_only_where_time_matters() {
    let timeless = || [Record { time: Time::NONE, ..record("a", 0, 1) }];
    let mut run = Run::new(&windows("", ""));
    assert!(run.feed(0, timeless()).seen.failed[0].reason.contains("\"time\""));
    let mut run = Run::new(&pipeline("", "[steps.out]\nfrom = 'in'\nfilter = 't/positive'"));
    assert_eq!(run.feed(0, timeless()).seen.written[0].time, NOW);
}

#[test]
fn one_record_closes_many_windows_in_bounded_pieces_across_restores() {
    const KEYS: usize = 40_000;
    let mut run = Run::new(&windows("", ""));
    run.local.interrupt_often();
    for keys in (0..KEYS).collect::<Vec<_>>().chunks(4000) {
        run.feed(0, keys.iter().map(|key| record(&format!("{key:05}"), 1, 1)));
    }
    run.feed(0, at("last", [25]));
    assert!(
        run.seen.written.iter().map(|written| written.key.parse::<usize>().unwrap()).eq(0..KEYS)
    );
    assert!(run.seen.largest_output <= 12_288, "{}", run.seen.largest_output);
}

#[test]
fn a_record_that_is_dated_ahead_counts_and_makes_no_other_late() {
    for clock in ["partition", "key"] {
        let step = format!(
            "[steps.out]\nfrom = 'in'\naggregate = 't/collect'\nkey = 'k'\nclock = '{clock}'\nwindow = {{ tumbling = '1s' }}"
        );
        let mut run = Run::new(&pipeline("time = 't'\ngrace = '0s'", &step));
        run.local.interrupt_often();
        let dated =
            |written, time: i64| record("", written, serde_json::json!({ "k": 1, "t": time }));
        run.feed(0, [dated(0, 540_000), dated(1_000, 1_000), dated(5_000, 5_000)]);
        let starts = |run: &mut Run| {
            run.seen.written.drain(..).map(|it| it.window.unwrap().start.0).collect::<Vec<_>>()
        };
        assert_eq!(starts(&mut run), [1_000]);
        assert_eq!(starts(run.finish()), [5_000, 540_000]);
    }
}
