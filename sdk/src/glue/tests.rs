//! Typed functions, driven natively through the calls of the guest interface.

use std::cell::Cell;

use super::bindings::{Column, Events, Failure, Folded, Groups, Guest, Metadata, Records};
use super::{Export, Module, headers, state};
use crate::__function as function;
use crate::prelude::*;

/// Calls whichever function this thread has configured.
struct Host;

impl Module for Host {
    fn exports() -> Vec<Export> {
        Vec::new()
    }
}

fn start(export: Export) {
    export.named("f", &["odd"]).configure("{}", Vec::new()).unwrap();
}

/// `~` stands for null.
fn column(cells: &[&str]) -> Column {
    let mut column = Column::default();
    cells.iter().for_each(|cell| column.push((*cell != "~").then_some(cell.as_bytes())));
    column
}

fn texts(column: Option<&Column>) -> Vec<&str> {
    let column = column.unwrap();
    (0..column.len())
        .map(|row| column.get(row).map_or("~", |cell| str::from_utf8(cell).unwrap()))
        .collect()
}

fn records(values: &[&str]) -> Records {
    let rows = values.len();
    let metadata =
        Metadata { keys: column(&vec!["k"; rows]), times: vec![7; rows], ..Metadata::default() };
    Records { values: column(values), metadata: Some(metadata) }
}

fn failed(failures: &[Failure]) -> Vec<u32> {
    failures.iter().map(|failure| failure.index).collect()
}

#[test]
fn a_return_type_decides_what_is_declared() {
    fn bytes(value: Vec<u8>) -> Result<Vec<u8>> {
        Ok(value)
    }
    fn many(n: u32) -> Result<Vec<u32>, String> {
        Ok(vec![n])
    }
    fn keyed(n: u32) -> Option<Record<u32, NewKey>> {
        Some(Record::new(n).key("k"))
    }
    fn reads(n: u32, _: Meta, _: Params<Value>) -> u32 {
        n
    }
    let declared =
        [function!(map bytes), function!(map many), function!(map keyed), function!(map reads)]
            .map(|export| export.declaration)
            .map(|declared| {
                [declared.gives_many, declared.changes_keys, declared.reads_metadata].map(u8::from)
            });
    assert_eq!(declared, [[0, 0, 0], [1, 0, 0], [0, 1, 1], [0, 0, 1]]);
}

#[test]
fn null_and_json_null_stay_apart() {
    fn same(value: Value) -> Value {
        value
    }
    start(function!(map same));
    let values = ["null", "~", "0.9244022134449353", "2.2250738585072011e-308"];
    let outputs = Host::transform(records(&values));
    assert_eq!(texts(outputs.values.as_ref()), values);

    fn swap(value: Option<u8>) -> Record<Option<u8>> {
        Record::new(value.xor(Some(1)))
    }
    start(function!(map swap));
    assert_eq!(texts(Host::transform(records(&["~", "5"])).values.as_ref()), ["1", "~"]);
}

#[test]
fn a_filter_returns_only_rows_and_passes_nulls() {
    fn is_short(line: &str) -> bool {
        line.len() < 3
    }
    start(function!(filter is_short));
    let mut records = records(&["a", "long", "~"]);
    // Together these two cells are UTF-8, and alone neither is.
    records.values.push(Some(&[0xc3]));
    records.values.push(Some(&[0xa9]));
    let outputs = Host::transform(records);
    assert_eq!((outputs.parents, failed(&outputs.failures)), (vec![0, 2], vec![3, 4]));
    assert!(outputs.values.is_none());
}

#[test]
fn a_value_that_does_not_fit_names_its_field() {
    #[derive(Serialize, Deserialize)]
    struct Ride {
        meters: u64,
    }
    fn same(ride: Ride) -> Ride {
        ride
    }
    start(function!(map same));
    let failures =
        Host::transform(records(&[r#"{"meters":"far"}"#, "{}", r#"{"meters":1"#])).failures;
    assert!(failures[0].message.starts_with(r#"the value's field "meters" does not fit"#));
    assert!(failures[1].message.contains("missing field `meters`"));
    assert!(failures[2].message.starts_with("the value is not valid JSON"));
}

#[test]
fn records_set_keys_headers_and_outputs_and_fail_whole() {
    fn spread(n: u32) -> Vec<Record<u32, NewKey>> {
        let first = Record::new(n).key("new").header("a", "2").without_header("b");
        vec![first, Record::new(n).null_key().to(if n == 1 { "odd" } else { "even" })]
    }
    start(function!(map spread));
    let mut records = records(&["1", "2", "~"]);
    let mut packed = Vec::new();
    for name in [b"a", b"b", b"c"] {
        headers::push(&mut packed, name, None);
    }
    records.metadata.as_mut().unwrap().headers.push(Some(&packed));

    let outputs = Host::transform(records);
    assert_eq!(outputs.parents, [0, 0, 2]);
    assert_eq!(texts(outputs.values.as_ref()), ["1", "1", "~"]);
    assert_eq!(texts(outputs.keys.as_ref()), ["new", "~", "k"]);
    assert_eq!((outputs.routes, outputs.times), (Some(vec![0, 1, 0]), None));
    assert!(outputs.failures[0].message.contains(r#"no output "even""#));
    let written = outputs.headers.unwrap();
    let first: Vec<_> = headers::iter(written.get(0).unwrap()).collect();
    assert_eq!(first, [(&b"c"[..], None), (b"a", Some(&b"2"[..]))]);
    assert_eq!(written.get(1), Some(&packed[..]));
}

#[test]
fn a_join_names_the_side_that_it_lacks() {
    fn sum(left: u32, right: Option<u32>) -> u32 {
        left + right.unwrap_or(100)
    }
    start(function!(join sum));
    let outputs = Host::join(records(&["1", "1", "~", "1"]), column(&["2", "~", "2", "x"]));
    assert_eq!(texts(outputs.values.as_ref()), ["3", "101"]);
    assert!(outputs.failures[0].message.starts_with("the left side is missing"));
    assert!(outputs.failures[1].message.starts_with("on the right side"));
}

thread_local! {
    static ADDED: Cell<usize> = const { Cell::new(0) };
}

/// Fails on a negative number, after it has taken it in.
#[derive(Default, Serialize, Deserialize)]
struct Sum {
    total: i64,
}

impl Aggregate for Sum {
    type Input = i64;
    type Output = i64;

    fn add(&mut self, n: i64) -> Result<()> {
        ADDED.set(ADDED.get() + 1);
        self.total += n;
        if n < 0 { Err("negative".into()) } else { Ok(()) }
    }

    fn finish(self, _: &Group) -> Result<i64> {
        Ok(self.total)
    }
}

impl Merge for Sum {
    fn merge(&mut self, later: Sum) -> Result<()> {
        self.add(later.total)
    }
}

impl Process for Sum {
    type Input = i64;
    type Output = i64;

    fn on_record(&mut self, n: i64, context: &mut Context<i64>) -> Result<()> {
        context.emit(self.total + n);
        context.set_timer(Timer::Event(n));
        self.add(n)
    }

    fn on_timer(&mut self, timer: Timer, context: &mut Context<i64>) -> Result<()> {
        context.cancel_timer(timer);
        *self = Sum::default();
        Ok(())
    }
}

fn stored(totals: &[Option<i64>]) -> Column {
    let mut column = Column::default();
    for total in totals {
        let mut bytes = Vec::new();
        total.inspect(|&total| state::encode(&Sum { total }, &mut bytes));
        column.push(total.map(|_| &bytes[..]));
    }
    column
}

fn totals(column: &Column) -> Vec<Option<i64>> {
    let total = |cell| rmp_serde::from_slice::<Value>(cell).unwrap()["total"].as_i64().unwrap();
    (0..column.len()).map(|row| column.get(row).map(total)).collect()
}

fn fold(accumulators: Column, values: &[&str], ends: &[u32]) -> Folded {
    start(function!(aggregate sum = Sum));
    let groups = Groups { rows: (0..values.len() as u32).collect(), ends: ends.into() };
    Host::fold(accumulators, records(values), groups, Vec::new())
}

#[test]
fn a_failed_row_leaves_its_accumulator_as_it_was() {
    let values = ["1", "-50", "2", "x", "-60", "-1", "~", "4", "-1"];
    let folded = fold(stored(&[Some(10), None, None]), &values, &[5, 7, 9]);
    assert_eq!(totals(&folded.accumulators), [Some(13), None, Some(4)]);
    assert_eq!(failed(&folded.failures), [1, 3, 4, 5, 8]);
}

#[test]
fn no_row_is_replayed_twice() {
    let folded = fold(stored(&[None]), &["1", "-1"].repeat(1000), &[2000]);
    assert_eq!(totals(&folded.accumulators), [Some(1000)]);
    assert_eq!(ADDED.get(), 3000);
}

#[test]
fn state_that_cannot_be_read_is_kept_and_fails_its_rows() {
    let folded = fold(column(&["?", "~"]), &["1", "2", "3"], &[2, 3]);
    assert_eq!(folded.accumulators.get(0), Some(&b"?"[..]));
    assert_eq!(failed(&folded.failures), [0, 1]);
    let finished = Host::finish(Records { values: folded.accumulators, ..records(&["", ""]) });
    assert_eq!((texts(finished.values.as_ref()), failed(&finished.failures)), (vec!["3"], vec![0]));
}

#[test]
fn merging_skips_nulls_and_names_the_run_that_failed() {
    let export = function!(aggregate sum = Sum);
    assert!(export.declaration.merges && !export.declaration.retracts);
    start(export);
    let merged =
        Host::merge(stored(&[Some(1), None, Some(2), None, Some(1), Some(-1)]), vec![3, 4, 6]);
    assert_eq!(
        (totals(&merged.accumulators), failed(&merged.failures)),
        (vec![Some(3), None, None], vec![2])
    );
}

#[test]
fn a_failed_event_leaves_no_state_output_or_timer() {
    start(function!(process sum = Sum));
    let values = ["1", "5", "-9", "2", "~", "~", "9000000000000000"];
    let events = Events {
        slots: vec![0, 1, 0, 0, 1, 0, 0],
        kinds: vec![0, 0, 0, 0, 2, 0, 0],
        times: vec![0, 0, 0, 0, 40, 0, 0],
    };
    let processed = Host::process(stored(&[Some(10), None]), records(&values), events, 0);
    assert_eq!(totals(&processed.states), [Some(13), None], "a default state is deleted");
    assert_eq!(texts(processed.outputs.values.as_ref()), ["11", "5", "13"]);
    assert_eq!(failed(&processed.outputs.failures), [2, 5, 6]);
    let timers = processed.timers;
    assert_eq!((timers.rows, timers.times), (vec![0, 1, 3, 4], vec![1, 5, 2, 40]));
    assert_eq!((timers.kinds, timers.sets), (vec![1, 1, 1, 2], vec![1, 1, 1, 0]));
}

fn mapped(export: Export, values: &[&str]) -> Vec<String> {
    start(export);
    texts(Host::transform(records(values)).values.as_ref()).into_iter().map(Into::into).collect()
}

#[test]
fn numbers_pass_through_a_value_as_they_were_written() {
    fn same(value: Value) -> Value {
        value
    }
    fn reshaped(value: Value) -> Value {
        json!({ "moved": { "b": value["b"], "a": value["a"] }, "sum": 20.25 + 0.5, "list": value["list"] })
    }
    let odd = r#"{"a":20.50,"b":20.5,"s":"\":1.10","list":[450000000000000000002,450000000000000000001,1E2,-0]}"#;
    assert_eq!(mapped(function!(map same), &[odd, "1.10", "[0.1]"]), [odd, "1.10", "[0.1]"]);
    let moved = r#"{"moved":{"b":20.5,"a":20.50},"sum":20.75,"list":[450000000000000000002,450000000000000000001,1E2,-0]}"#;
    assert_eq!(mapped(function!(map reshaped), &[odd]), [moved]);
}

#[test]
fn one_of_two_numbers_that_are_one_float_is_never_given_the_others_digits() {
    fn last(value: Value) -> Value {
        value[1].clone()
    }
    assert_eq!(
        mapped(function!(map last), &["[450000000000000000001,450000000000000000002]"]),
        ["4.5e+20"]
    );
}

#[test]
fn flattened_and_tagged_types_keep_their_floats() {
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Event {
        Sale {
            price: f64,
            #[serde(flatten)]
            rest: serde_json::Map<String, Value>,
        },
    }
    fn doubled(Event::Sale { price, rest }: Event) -> Event {
        Event::Sale { price: 2.0 * price, rest }
    }
    let sale = |price| format!(r#"{{"type":"Sale","price":{price},"wei":450000000000000000001}}"#);
    assert_eq!(mapped(function!(map doubled), &[&sale("1.25")]), [sale("2.5")]);
}

#[test]
fn numbers_keep_their_spelling_in_state() {
    #[derive(Default, Serialize, Deserialize)]
    struct Rows {
        rows: Vec<Value>,
    }
    impl Aggregate for Rows {
        type Input = Value;
        type Output = Self;

        fn add(&mut self, row: Value) -> Result<()> {
            self.rows.push(row["n"].clone());
            Ok(())
        }

        fn finish(self, _: &Group) -> Result<Self> {
            Ok(self)
        }
    }
    start(function!(aggregate rows = Rows));
    let mut accumulators = column(&["~"]);
    for row in [
        r#"{"n":450000000000000000002,"x":1.50}"#,
        r#"{"n":450000000000000000001}"#,
        r#"{"n":20.50}"#,
    ] {
        let groups = Groups { rows: vec![0], ends: vec![1] };
        accumulators = Host::fold(accumulators, records(&[row]), groups, Vec::new()).accumulators;
    }
    let finished = Host::finish(Records { values: accumulators, ..records(&[""]) });
    assert_eq!(
        texts(finished.values.as_ref()),
        [r#"{"rows":[450000000000000000002,450000000000000000001,20.50]}"#]
    );
}

#[test]
fn a_binary_key_loses_no_byte() {
    let group = Sample::new().key(b"\0a\\\xc8").group();
    assert_eq!(group.key(), r"\x00a\x5c\xc8");
    assert_eq!(json!(group), json!({ "key": { "base64": "AGFcyA==" } }));
}
