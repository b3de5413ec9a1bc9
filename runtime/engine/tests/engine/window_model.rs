//! Every kind of window against a brute-force reading of the rules, over several partitions.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use serde_json::json;

use crate::harness::{Delivery, Run, pipeline, record, seeded};
use crate::sql::{AGGREGATES, assert_aggregates};

const PARTITIONS: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Kind {
    Hopping { size: i64, every: i64, merges: bool, offset: i64 },
    Session { gap: i64 },
    Sliding { size: i64 },
}

#[derive(Clone, Copy, Debug)]
struct Settings {
    grace: i64,
    tasks: u32,
    rekeyed: bool,
    key_clock: bool,
    updates: bool,
}

/// A record as the rules see it when it arrives.
#[derive(Clone, Debug)]
pub(crate) struct Arrival {
    pub(crate) partition: usize,
    pub(crate) key: String,
    pub(crate) time: i64,
    pub(crate) clock: i64,
    pub(crate) watermark: i64,
}

/// Partition, key and time of each record, in the order of reading. Times drift up, and jump back.
pub(crate) fn inputs() -> impl Strategy<Value = Vec<(usize, u8, i64)>> {
    let run = (
        0..PARTITIONS,
        prop::collection::vec((0..3_u8, 0..7_i64, prop_oneof![3 => Just(0), 1 => 0..25_i64]), 1..8),
    );
    prop::collection::vec(run, 1..14).prop_map(|runs| {
        let mut drift = [-30; PARTITIONS];
        let mut input = Vec::new();
        for (partition, records) in runs {
            for (key, step, back) in records {
                drift[partition] += step;
                input.push((partition, key, drift[partition] - back));
            }
        }
        input
    })
}

pub(crate) fn deliveries() -> impl Strategy<Value = Delivery> {
    (prop_oneof![Just(1), Just(2), Just(100)], any::<bool>(), prop_oneof![Just(40), Just(1 << 20)])
        .prop_map(|(batch, restarts, call_bytes)| Delivery { batch, restarts, call_bytes })
}

/// Unless keys are `spread`, each stays on its partition.
pub(crate) fn arrivals(input: &[(usize, u8, i64)], grace: i64, spread: bool) -> Vec<Arrival> {
    let mut clocks = [i64::MIN; PARTITIONS];
    let arrive = |(partition, key, time): &(usize, u8, i64)| {
        let watermark = clocks.into_iter().min().unwrap();
        clocks[*partition] = clocks[*partition].max(time - grace);
        let key = if spread { format!("k{key}") } else { format!("k{key}p{partition}") };
        Arrival { partition: *partition, key, time: *time, clock: clocks[*partition], watermark }
    };
    input.iter().map(arrive).collect()
}

/// The records of each window, by key, start and end.
type Windows = BTreeMap<(String, i64, i64), BTreeSet<usize>>;

fn model(kind: Kind, arrivals: &[Arrival]) -> Windows {
    let mut windows = Windows::new();
    for (index, Arrival { key, time, clock, watermark, .. }) in arrivals.iter().enumerate() {
        match kind {
            Kind::Hopping { size, every, offset, .. } => {
                for start in (time - size + 1..=*time)
                    .filter(|start| (start - offset) % every == 0 && *clock < start + size)
                {
                    windows.entry((key.clone(), start, start + size)).or_default().insert(index);
                }
            }
            Kind::Session { gap } => {
                let joins = |(other, start, end): &&(String, i64, i64)| {
                    other == key
                        && *watermark <= end + gap
                        && (start - gap..=end + gap).contains(time)
                };
                let joined: Vec<_> = windows.keys().filter(joins).cloned().collect();
                let start = joined.iter().map(|session| session.1).fold(*time, i64::min);
                let end = joined.iter().map(|session| session.2).fold(*time, i64::max);
                if *clock <= end + gap {
                    let members = joined
                        .iter()
                        .flat_map(|session| windows.remove(session).unwrap())
                        .chain([index])
                        .collect();
                    windows.insert((key.clone(), start, end), members);
                }
            }
            Kind::Sliding { size } => {
                for end in [*time, time + 1 + size].into_iter().filter(|end| clock <= end) {
                    let counts = |other: &Arrival| {
                        other.key == *key
                            && (end - size..=end).contains(&other.time)
                            && other.clock <= end
                    };
                    windows.insert(
                        (key.clone(), end - size, end),
                        (0..arrivals.len()).filter(|other| counts(&arrivals[*other])).collect(),
                    );
                }
            }
        }
    }
    windows.retain(|_, members| !members.is_empty());
    windows
}

/// A function that lists a window's records, or else a `select`.
fn run(
    kind: Kind,
    settings: Settings,
    arrivals: &[Arrival],
    delivery: Delivery,
    select: Option<&str>,
) -> Run {
    let window = match kind {
        Kind::Hopping { size, every, offset, .. } if size == every => {
            format!("tumbling = '{size}ms', offset = '{offset}ms'")
        }
        Kind::Hopping { size, every, offset, .. } => {
            format!("hopping = '{size}ms', every = '{every}ms', offset = '{offset}ms'")
        }
        Kind::Session { gap } => format!("session = '{gap}ms'"),
        Kind::Sliding { size } => format!("sliding = '{size}ms'"),
    };
    let function = match (select, kind) {
        (Some(select), _) => format!("select = '{select}'"),
        (_, Kind::Hopping { merges: false, .. }) => "aggregate = 't/collect_unmergeable'".into(),
        _ => "aggregate = 't/collect'".into(),
    };
    let options = [
        (settings.rekeyed, "key = 'key'\n"),
        (settings.key_clock, "clock = 'key'\n"),
        (settings.updates, "emit = 'updates'\n"),
    ];
    let options: String =
        options.iter().filter(|(is_on, _)| *is_on).map(|(_, line)| *line).collect();
    let step = format!("[steps.out]\nfrom = 'in'\n{function}\nwindow = {{ {window} }}\n{options}");
    let text = pipeline(&format!("grace = '{}ms'", settings.grace), &step) + "window_key = true";
    let to_record = |(id, arrival): (usize, &Arrival)| {
        let kafka_key = if settings.rekeyed { "unrelated" } else { &arrival.key };
        (
            arrival.partition,
            record(kafka_key, arrival.time, json!({ "key": arrival.key, "id": id })),
        )
    };
    let mut run = Run::spread(&text, settings.tasks, PARTITIONS as u32);
    run.deliver(&arrivals.iter().enumerate().map(to_record).collect::<Vec<_>>(), delivery);
    run
}

fn check_sql(run: &Run, expected: &Windows) {
    let finals = run.seen.written.iter().filter(|it| it.window.unwrap().is_final);
    let mut finals = Vec::from_iter(finals.map(|it| &it.value));
    finals.sort_by_key(|it| (it["$key"].as_str(), it["window_start"].as_i64()));
    assert_eq!(finals.len(), expected.len());
    for (result, ((key, start, end), ids)) in finals.into_iter().zip(expected) {
        assert_eq!(
            [&result["$key"], &result["window_start"], &result["window_end"]],
            [&json!(key), &json!(start), &json!(end)]
        );
        let ids = Vec::from_iter(ids.iter().map(|id| *id as i64));
        assert_aggregates(&result["exact"], &ids);
        let median = ids[(ids.len() - 1) / 2] as f64;
        assert_eq!(result["distinct"], ids.len());
        assert!((result["median"].as_f64().unwrap() - median).abs() <= 0.01 * median);
    }
}

fn check(kind: Kind, settings: Settings, input: &[(usize, u8, i64)], delivery: Delivery) {
    let mut arrivals = arrivals(input, settings.grace, true);
    if settings.key_clock {
        let mut clocks = BTreeMap::new();
        for arrival in &mut arrivals {
            let clock = clocks.entry(arrival.key.clone()).or_insert(i64::MIN);
            *clock = (arrival.time - settings.grace).max(*clock);
            (arrival.clock, arrival.watermark) = (*clock, *clock);
        }
    }
    let expected = model(kind, &arrivals);
    let select = format!(
        "$key, window_start, window_end, {AGGREGATES} AS exact, \
         approx_count_distinct(id) AS \"distinct\", approx_quantile(id, 0.5) AS median"
    );
    check_sql(&run(kind, settings, &arrivals, delivery, Some(&select)), &expected);
    let run = run(kind, settings, &arrivals, delivery, None);

    // The last word on each windowed key must be its one final result, or a delete.
    let mut last = BTreeMap::new();
    for written in &run.seen.written {
        let earlier = last.insert(written.key.clone(), written);
        assert!(
            earlier.is_none_or(|earlier| !earlier.window.unwrap().is_final),
            "{written:?} follows a final result"
        );
        assert!(settings.updates || written.window.unwrap().is_final);
    }
    let mut actual = Windows::new();
    for written in last.into_values().filter(|written| !written.value.is_null()) {
        let (window, members) = (written.window.unwrap(), written.value.as_array().unwrap());
        assert!(window.is_final, "{written:?} was never final");
        let ids: BTreeSet<usize> =
            members.iter().map(|member| member["id"].as_u64().unwrap() as usize).collect();
        assert_eq!(ids.len(), members.len(), "{written:?} holds a record twice");
        actual.insert(
            (members[0]["key"].as_str().unwrap().into(), window.start.0, window.end.0),
            ids,
        );
    }
    assert_eq!(actual, expected);

    let counted: BTreeSet<_> = expected.values().flatten().collect();
    let late: Vec<_> = (0..arrivals.len())
        .filter(|index| !counted.contains(index))
        .map(|index| index as i64)
        .collect();
    assert_eq!(run.late_offsets(), late);
    if settings.tasks == 1 && !settings.key_clock && !settings.updates {
        assert!(
            run.seen.written.is_sorted_by_key(|written| written.time),
            "results leave in order of time"
        );
        // Not only the members: their order in the accumulator is the same however they came.
        assert_eq!(
            run.seen.written,
            self::run(
                kind,
                settings,
                &arrivals,
                Delivery { batch: 3, restarts: false, call_bytes: 1 << 20 },
                None
            )
            .seen
            .written
        );
    }
}

fn settings() -> impl Strategy<Value = Settings> {
    (
        prop_oneof![Just(0), 0..15_i64],
        1..=3_u32,
        any::<bool>(),
        prop::bool::weighted(0.25),
        prop::bool::weighted(0.25),
    )
        .prop_map(|(grace, tasks, rekeyed, key_clock, updates)| Settings {
            grace,
            tasks,
            rekeyed,
            key_clock,
            updates,
        })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn tumbling(size in 1..20_i64, offset in prop_oneof![Just(0), -25..25_i64], settings in settings(), input in inputs(), delivery in deliveries()) {
        check(Kind::Hopping { size, every: size, merges: true, offset }, settings, &input, delivery);
    }

    #[test]
    fn hopping(every in 1..7_i64, more in 1..30_i64, offset in prop_oneof![Just(0), -9..9_i64], merges in prop::bool::weighted(0.8), settings in settings(), input in inputs(), delivery in deliveries()) {
        check(Kind::Hopping { size: every + more, every, merges, offset }, settings, &input, delivery);
    }

    #[test]
    fn session(gap in 1..12_i64, settings in settings(), input in inputs(), delivery in deliveries()) {
        check(Kind::Session { gap }, settings, &input, delivery);
    }

    #[test]
    fn sliding(size in 1..30_i64, settings in settings(), input in inputs(), delivery in deliveries()) {
        check(Kind::Sliding { size }, settings, &input, delivery);
    }

    #[test]
    fn a_chained_window_sees_every_result_and_nothing_late(tasks in 1..=3_u32, input in inputs(), delivery in deliveries()) {
        let steps = "[steps.first]\nfrom = 'in'\naggregate = 't/collect'\nwindow = { session = '4ms' }\n\
                     [steps.out]\nfrom = 'first'\nglobal = true\naggregate = 't/collect'\nwindow = { tumbling = '10ms' }";
        let arrivals = arrivals(&input, 25, true);
        let records: Vec<_> = arrivals.iter().map(|arrival| (arrival.partition, record(&arrival.key, arrival.time, 1))).collect();
        let mut run = Run::spread(&pipeline("grace = '25ms'", steps), tasks, PARTITIONS as u32);
        run.deliver(&records, delivery);

        let mut expected: BTreeMap<i64, usize> = BTreeMap::new();
        for (_, _, end) in model(Kind::Session { gap: 4 }, &arrivals).keys() {
            *expected.entry((end + 4).div_euclid(10) * 10).or_default() += 1;
        }
        let sessions = run.seen.written.iter().map(|written| (written.window.unwrap().start.0, written.value.as_array().unwrap().len()));
        prop_assert_eq!(sessions.collect::<Vec<_>>(), expected.into_iter().collect::<Vec<_>>());
        prop_assert!(run.seen.late.is_empty());
    }
}
