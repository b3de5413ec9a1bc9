//! Every key of the pipeline file: changing it keeps results exact, or is refused.

use std::collections::BTreeSet;

use brooklet_plan::Plan;
use brooklet_record::Record;
use serde_json::json;

use crate::harness::{Run, plan, plan_after, record};

/// One of each thing that keeps state. Each line is a key that an edit may replace.
const FILE: &str = "
name = 'p'
sources.a.topic = 'a'
sources.a.time = 't'
sources.a.grace = '5ms'
sources.b.topic = 'b'
sources.b.grace = '5ms'
sources.rows.topic = 'rows'
sources.rows.table = true
steps.split = { from = 'a', map = 't/route' }
steps.kept = { from = 'a', filter = 't/positive' }
steps.total.from = 'kept'
steps.total.aggregate = 't/collect'
steps.total.ttl = '1h'
steps.tumbling.from = 'a'
steps.tumbling.aggregate = 't/collect'
steps.tumbling.key = 'k'
steps.tumbling.window = { tumbling = '10ms' }
steps.tumbling.emit = 'updates'
steps.sliding.from = 'a'
steps.sliding.aggregate = 't/collect'
steps.sliding.window = { sliding = '8ms' }
steps.sliding.emit = 'final'
steps.pairs.from = 'a'
steps.pairs.with = 'b'
steps.pairs.join = 't/pair'
steps.pairs.within = '6ms'
steps.halves.from = 'split'
steps.halves.with = 'split.odd'
steps.halves.join = 't/pair'
steps.halves.before = '6ms'
steps.lookup.from = 'a'
steps.lookup.with = 'rows'
steps.lookup.join = 't/pair'
steps.lookup.kind = 'left'
steps.process.from = ['a', 'b']
steps.process.process = 't/remind'
steps.process.ordered = true
sinks.out.from = ['total', 'tumbling', 'sliding', 'pairs', 'halves', 'lookup', 'process']
sinks.out.topic = 'out'
";

/// Each line sets a key, or after `-` takes away all that begin so.
fn edited(file: &str, edit: &str) -> String {
    let mut lines: Vec<&str> = file.lines().collect();
    for change in edit.split("; ") {
        let key = change.split(" = ").next().unwrap();
        match (
            key.strip_prefix('-'),
            lines.iter().position(|it| it.starts_with(&format!("{key} = "))),
        ) {
            (Some(start), _) => lines.retain(|line| !line.starts_with(start)),
            (None, Some(at)) => lines[at] = change,
            (None, None) => lines.push(change),
        }
    }
    lines.join("\n")
}

fn conflicts(earlier: &str, later: &str) -> String {
    let earlier = plan(earlier).unwrap();
    let conflicts =
        plan_after(&earlier.heritage(), later).succession(&earlier, &BTreeSet::new()).conflicts;
    conflicts.into_iter().map(|conflict| conflict.reason).collect::<Vec<_>>().join("; ")
}

/// With the input below, these change no final result.
const KEPT: &[&str] = &[
    "tasks = 3",
    "-sources.b.topic; sources.b.pattern = 'b'",
    "sources.c.topic = 'c'; sinks.copy = { from = 'c', topic = 'copy' }",
    "steps.new = { from = 'a', key = 'k', aggregate = 't/collect' }",
    "steps.new = { from = 'b', key = 't', aggregate = 't/collect', window = 'second' }",
    "-steps.total.; steps.sum = { was = 'total', from = 'kept', aggregate = 't/collect', ttl = '1h' }; \
     sinks.out.from = ['sum', 'tumbling', 'sliding', 'pairs', 'halves', 'lookup', 'process']",
    "-sources.rows.; sources.table = { was = 'rows', topic = 'rows', table = true }; steps.lookup.with = 'table'",
    "on_error = 'skip'; max_errors = 5; limits = { time = '2s' }; delete_retention = '1d'",
    "modules.m = 'm.wasm'; topics.a = { partitions = 3 }; vars.v = 1; dev.simulate = 'sensors'",
    "sources.a.start = 'latest'; sources.a.idle = '1m'; sources.a.on_idle = 'wait'",
    "sources.a.grace = '9ms'; sources.a.max_ahead = '1h'; sources.a.time_format = 'millis'",
    "sources.b.decode = 't/same'; sources.b.params = {}",
    "steps.kept = { from = 'a', map = 't/same', params = { p = 1 }, on_error = 'halt' }",
    "steps.kept = { from = 'a', where = 't >= 0', select = '*' }",
    "steps.tumbling.where = 't >= 0'; steps.pairs.where = 'a.t IS NOT NULL'",
    "steps.total.from = 'a'",
    "steps.total.ttl = '2h'",
    "steps.tumbling.aggregate = 't/collect_unmergeable'",
    "steps.tumbling.window = { tumbling = '0s10ms' }",
    "steps.tumbling.emit = 'final'",
    "steps.sliding.emit = 'updates'",
    "-steps.pairs.within; steps.pairs.before = '6ms'; steps.pairs.after = '6ms'",
    "steps.lookup.kind = 'inner'",
    "steps.new = { from = 'a', table = true }; steps.newer = { from = 'new', aggregate = 't/collect' }",
    "sinks.out.topic = 'other'; sinks.out.timestamp = 'now'; sinks.out.window_key = false",
    "sinks.out.partitioner = 'crc32'; sinks.out.partition_by = '$key'",
    "sources.a.format = 'connect-json'",
];

/// These, also for keys, say how records are written. Decoded, they are the same records.
const ENCODINGS: [&str; 3] = ["schema", "message", "subject"];

const REFUSED: &[(&str, &str)] = &[
    ("sources.a.end = 'latest'", "another \"end\""),
    ("sources.a.topic = 'other'", "would take those of \"a\""),
    ("sources.b.decode = 't/rekey'", "would be keyed by the function of \"b\""),
    ("sources.rows.broadcast = true", "to a lookup in a broadcast table"),
    ("sources.b.key = 'k'", "would be keyed by \"k\""),
    ("sources.a.value = 'after'", "another \"value\""),
    ("sources.a.envelope = 'debezium'", "another \"envelope\""),
    ("sources.rows.envelope = 'debezium'", "whose earlier rows it has not kept"),
    ("sources.a.key_format = 'long'", "another \"key_format\""),
    ("sources.a.time = 'u'", "another \"time\""),
    ("sources.a.time_format = 'micros'", "reads the same text as another time"),
    ("sources.a.time_zone = 'Asia/Tokyo'", "reads the same text as another time"),
    ("-steps.total.; sinks.out.from = 'pairs'", "if it has been renamed, give it was"),
    ("steps.total.params = { meaning = 'items' }", "would go on with meaning = \"items\""),
    (
        "sources.rows.table = false; sources.rows.grace = '0s'; steps.lookup.within = '1s'",
        "from a lookup to a join of streams",
    ),
    (
        "-sources.a.; sources.a.topic = 'a'; sources.a.time = 't'; sources.a.grace = '5ms'",
        "another place among the sources",
    ),
    ("steps.kept = { from = 'a', table = true }; -steps.total.ttl", "to an aggregate of a table"),
    (
        "steps.total.from = 'split.odd'",
        "records of \"kept\", and would take those of \"split.odd\"",
    ),
    ("-steps.total.ttl", "lose its \"ttl\""),
    ("-steps.total.aggregate; steps.total.process = 't/remind'", "left behind"),
    ("steps.tumbling.key = 'j'", "would be keyed by \"j\""),
    ("-steps.tumbling.key; steps.tumbling.global = true", "one key for all"),
    ("steps.tumbling.window = 'second'", "tumbling 10ms"),
    ("steps.tumbling.clock = 'key'", "by each key's clock"),
    (
        "steps.pairs.from = 'b'; steps.pairs.with = 'a'",
        "records of \"a\", and would take those of \"b\"",
    ),
    ("steps.halves.from = 'split.odd'; steps.halves.with = 'split'", "on another of its inputs"),
    ("steps.pairs.with_key = 'k'", "would be keyed by \"k\""),
    ("steps.pairs.within = '7ms'", "to 7ms after"),
    ("steps.halves.after = '1ms'", "to 1ms after"),
    ("steps.pairs.kind = 'left'", "(left)"),
    ("steps.process.from = ['b', 'a']", "would take those of \"b\""),
    ("steps.process.ordered = false", "left behind"),
    (
        "steps.new = { from = 'rows', aggregate = 't/collect' }",
        "lack the rows that the table \"rows\"",
    ),
];

#[test]
fn edits_that_would_misread_state_are_refused() {
    for (edit, reason) in REFUSED {
        let found = conflicts(FILE, &edited(FILE, edit));
        assert!(found.contains(reason), "{edit}: {found}");
    }
    for window in ["{ sliding = '8ms' }", "{ session = '8ms' }"] {
        let edit = format!(
            "steps.sliding.window = {window}; sinks.out.from = 'sliding'; sinks.out.window_key = true"
        );
        let finals = edited(FILE, &edit);
        assert!(
            conflicts(&edited(&finals, "steps.sliding.emit = 'updates'"), &finals)
                .contains("\"emit\"")
        );
    }
    let [day_first, month_first, longer] = ["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%Y %H:%M"]
        .map(|pattern| edited(FILE, &format!("sources.a.time_format = '{pattern}'")));
    assert!(conflicts(&day_first, &month_first).contains("another time"));
    assert_eq!(conflicts(&day_first, &longer), "");
}

fn half_of_input(half: i64) -> Vec<(usize, Record)> {
    let of = |number: i64| {
        let (key, time) = ((number % 3).to_string(), number + number % 4);
        ((number % 2) as usize, record(&key, time, json!({ "k": number % 2, "t": time })))
    };
    (30 * half..30 * (half + 1)).map(of).collect()
}

/// The final results, and the last of each total.
fn results_with(edit: Option<&str>) -> BTreeSet<String> {
    let mut run = Run::spread(FILE, 2, 1);
    run.feed(2, ["0", "1", "2"].map(|key| record(key, 0, "row")));
    for half in 0..2 {
        if let Some(file) = edit.filter(|_| half == 1).map(|edit| edited(FILE, edit)) {
            let later = plan_after(&run.plan.heritage(), &file);
            if later.succession(&run.plan, &BTreeSet::new()).reshapes
                || later.pipeline.tasks.is_some()
            {
                run = run.moved(&file, 2, &[]).unwrap();
            } else {
                run.revise(later);
            }
        }
        run.commit();
        for (feed, record) in half_of_input(half) {
            run.feed(feed, [record]);
        }
    }
    run.finish().seen.written.retain(|it| it.window.is_none_or(|window| window.is_final));
    assert!(run.seen.late.is_empty() && run.seen.failed.is_empty());
    run.take().into_iter().collect()
}

#[test]
fn all_other_edits_keep_results_exact() {
    let expected = results_with(None);
    assert!(expected.len() > 150);
    for edit in KEPT {
        assert_eq!(conflicts(FILE, &edited(FILE, edit)), "", "{edit}");
        assert_eq!(results_with(Some(edit)), expected, "{edit}");
    }
}

/// The reader lists the keys that it knows when it meets one that is like none of them.
#[test]
fn those_edits_cover_every_key() {
    let edits =
        REFUSED.iter().map(|(edit, _)| edit).chain(KEPT).copied().collect::<Vec<_>>().join("; ");
    for table in ["", "sources.a.", "steps.total.", "sinks.out."] {
        let problems =
            plan(&edited(FILE, &format!("{table}zzzzzzzzzzzz = 1"))).unwrap_err().to_string();
        let (_, known) = problems.split_once("expected one of ").unwrap();
        for key in known.split(", ").map(|key| key.trim_matches('"')) {
            let is_edited =
                [" = ", "."].iter().any(|after| edits.contains(&format!("{key}{after}")));
            let is_encoding = ENCODINGS.contains(&key.trim_start_matches("key_"));
            assert!(
                is_edited
                    || is_encoding
                    || ["name", "filter", "join", "foreign_key"].contains(&key),
                "no edit changes {table}{key}"
            );
        }
    }
}

#[test]
fn another_ttl_holds_for_the_keys_that_are_there_already() {
    let file = |ttl: &str| {
        crate::harness::pipeline(
            "",
            &format!("[steps.out]\nfrom = 'in'\naggregate = 't/collect'\nttl = '{ttl}'"),
        )
    };
    for (before, after, expected) in [("10ms", "30ms", json!([1, 3])), ("30ms", "10ms", json!([3]))]
    {
        let mut run = Run::new(&file(before));
        run.feed(0, [record("a", 0, 1)])
            .revise(plan_after(&plan(&file(before)).unwrap().heritage(), &file(after)));
        assert_eq!(
            run.feed(0, [record("b", 20, 2), record("a", 21, 3)]).commit().table()["a"],
            expected
        );
    }
}

#[test]
fn a_plan_of_a_later_format_is_refused() {
    let stored = plan(FILE).unwrap().to_stored().replacen("\"format\":1", "\"format\":2", 1);
    assert!(Plan::from_stored(&stored).unwrap_err().contains("upgrade this node"));
}

#[test]
fn a_step_that_holds_a_table_cannot_pass_over_the_filter_before_it() {
    let reading = |input: &str| {
        let steps = format!(
            "[steps.kept]\nfrom = 'in'\nfilter = 't/positive'\n[sinks.kept_rows]\nfrom = 'kept'\ntopic = 'k'\n\
             [steps.out]\nfrom = '{input}'\naggregate = 't/collect'"
        );
        plan(&crate::harness::pipeline("table = true", &steps)).unwrap()
    };
    let conflicts = reading("in").succession(&reading("kept"), &BTreeSet::new()).conflicts;
    let [conflict] = &conflicts[..] else { panic!("{conflicts:?}") };
    assert!(conflict.reason.contains("holds records of"), "{}", conflict.reason);
}
