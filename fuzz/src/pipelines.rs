//! A pipeline for each kind of step, and records to give them.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use brooklet_plan::Plan;
use brooklet_plan::definition::{Draft, Syntax};
use brooklet_record::Record;
use brooklet_record::time::Time;

use crate::functions::Declarations;

pub const NOW: Time = Time(1_700_000_000_000);

/// What follows the source's own keys. Each has a step `out`, behind a repartition.
const STEPS: [&str; 16] = [
    "decode = 'rich/map'\n[steps]\nm = { from = 'in', map = 'rich/map' }
     f = { from = ['m', 'm.other'], filter = 'plain/filter' }\nout = { from = 'f', table = true }",
    "[steps.out]\nfrom = 'in'\naggregate = 'rich/aggregate'\nttl = '30ms'",
    "[steps.out]\nfrom = 'in'\naggregate = 'plain/aggregate'\nwindow = { tumbling = '10ms' }",
    "[steps.out]\nfrom = 'in'\naggregate = 'plain/aggregate'\nemit = 'updates'
     window = { hopping = '15ms', every = '5ms' }",
    "[steps.out]\nfrom = 'in'\naggregate = 'rich/aggregate'
     window = { hopping = '40ms', every = '2ms' }",
    "[steps.out]\nfrom = 'in'\naggregate = 'rich/aggregate'\nwindow = { sliding = '10ms' }",
    "[steps.out]\nfrom = 'in'\naggregate = 'rich/aggregate'\nwindow = { session = '6ms' }
     emit = 'updates'",
    "[steps.out]\nfrom = 'in'\naggregate = 'rich/aggregate'\nwindow = { tumbling = '10ms' }
     clock = 'key'\nttl = '30ms'",
    "[steps.out]\nfrom = 'in'\nprocess = 'rich/process'\nttl = '30ms'",
    "[steps.out]\nfrom = 'in'\nprocess = 'plain/process'\nordered = true",
    "[steps.out]\nfrom = 'in'\nwith = 'in'\njoin = 'rich/join'\nwithin = '5ms'",
    "[steps.out]\nfrom = 'in'\nwith = 'in'\nwith_key = 'g'\njoin = 'plain/join'\nwithin = '5ms'
     kind = 'outer'",
    "[steps]\nrows = { from = 'in', table = true }
     out = { from = 'in', with = 'rows', join = 'plain/join', kind = 'left' }",
    "[steps]\nrows = { from = 'in', table = true }
     out = { from = 'in', with = 'rows', join = 'rich/join', kind = 'inner', ordered = true }",
    "[steps]\nrows = { from = 'in', table = true }\nkept = { from = 'rows', filter = 'plain/filter' }
     out = { from = 'rows', with = 'kept', join = 'plain/join', kind = 'outer' }",
    "[steps]\nrows = { from = 'in', table = true }\nmapped = { from = 'rows', map = 'plain/map' }
     out = { from = 'mapped', key = 'g', aggregate = 'rich/aggregate' }",
];

pub static PLANS: LazyLock<[Arc<Plan>; STEPS.len()]> = LazyLock::new(|| STEPS.map(plan));

fn plan(steps: &str) -> Arc<Plan> {
    let has_windows = steps.contains("window =");
    let text = format!(
        "name = 'p'\n[sinks.sink]\nfrom = 'out'\ntopic = 'out'\nwindow_key = {has_windows}
         [sources.in]\ntopic = 'in'\nkey = 'k'\ngrace = '4ms'\n{steps}"
    );
    let draft = Draft::read(&text, Syntax::Toml, &BTreeMap::new());
    Arc::new(Plan::new(draft, &mut Declarations).unwrap_or_else(|error| panic!("{text}\n{error}")))
}

/// With their offsets. They have three keys, and some are out of order or late.
pub fn records() -> Vec<(i64, Record)> {
    let record = |(offset, time): (i64, i64)| {
        let value = format!(r#"{{"k":{},"g":{}}}"#, offset % 3, offset % 2);
        (offset, Record { value: Some(value.into()), time: Time(time), ..Record::default() })
    };
    (0..).zip([1, 3, 2, 9, 12, 11, 18, 4, 21, 22, 19, 27, 33, 31, 60, 90]).map(record).collect()
}
