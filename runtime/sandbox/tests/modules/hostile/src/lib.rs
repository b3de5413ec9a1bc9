//! Breaks the rules that the SDK would keep. For tests only.
//!
//! Each function is named for its kind. A payload is an order, `FUNCTION VERB [ARGUMENT]`, which
//! that function obeys and the others pass over.

mod deeds;
mod replies;

mod bindings;
mod order;

use std::hint::black_box;
use std::sync::OnceLock;

use crate::order::Order;
use bindings::exports::brooklet::function::functions::{
    Column, Declaration, Events, Folded, Groups, Guest, Kind, Outputs, Processed, Records,
};

/// No order can reach `describe`, so a test writes a verb over these dots in the module's bytes.
static AT_START: [u8; 24] = *b"hostile at start:.......";
static FUNCTION: OnceLock<String> = OnceLock::new();

/// The orders among `values` that are for the function that runs.
fn orders(values: &Column) -> impl Iterator<Item = Order<'_>> {
    let starts = [0].into_iter().chain(values.ends.iter().copied());
    starts.zip(&values.ends).zip(0..).filter_map(|((start, end), row)| {
        let text = str::from_utf8(values.data.get(start as usize..*end as usize)?).ok()?;
        let order = text.strip_prefix(FUNCTION.get()?.as_str())?.trim();
        let (verb, argument) = order.split_once(' ').unwrap_or((order, ""));
        Some(Order { row, verb, argument })
    })
}

fn declare(name: &str, kind: Kind) -> Declaration {
    Declaration {
        name: name.into(),
        kind,
        parameters: vec!["verb".into()],
        outputs: Vec::new(),
        gives_many: kind == Kind::Map,
        changes_keys: false,
        reads_metadata: false,
        merges: false,
        retracts: false,
    }
}

pub struct Hostile;

impl Guest for Hostile {
    fn describe() -> Vec<Declaration> {
        let mut functions = vec![
            declare("map", Kind::Map),
            declare("filter", Kind::Filter),
            declare("aggregate", Kind::Aggregate),
            declare("process", Kind::Process),
        ];
        let text = String::from_utf8_lossy(black_box(&AT_START));
        match text.rsplit(':').next().unwrap_or_default().trim_end_matches('.') {
            "" => {}
            "twice" => functions.push(declare("map", Kind::Join)),
            verb => deeds::run(&Order { row: 0, verb, argument: "" }).expect("a known verb"),
        }
        functions
    }

    fn configure(name: String, params: String, _: Vec<String>) -> Result<(), String> {
        FUNCTION.get_or_init(|| name);
        match params.strip_prefix(r#"{"verb":""#).and_then(|rest| rest.strip_suffix(r#""}"#)) {
            Some(verb) => deeds::run(&Order { row: 0, verb, argument: "" }),
            None => Ok(()),
        }
    }

    fn transform(records: Records) -> Outputs {
        let mut outputs = replies::no_outputs();
        orders(&records.values).for_each(|order| replies::give(&mut outputs, &order));
        outputs
    }

    fn fold(_: Column, records: Records, groups: Groups, _: Vec<u8>) -> Folded {
        let accumulators = replies::cells(groups.ends.len(), 1);
        let mut folded = Folded { accumulators, failures: Vec::new() };
        orders(&records.values).for_each(|order| replies::keep(&mut folded.accumulators, &order));
        folded
    }

    fn merge(_: Column, _: Vec<u32>) -> Folded {
        unreachable!("no function declares that it merges")
    }

    fn finish(_: Records) -> Outputs {
        replies::no_outputs()
    }

    fn join(_: Records, _: Column) -> Outputs {
        unreachable!("no function is a join")
    }

    fn process(states: Column, records: Records, _: Events, _: i64) -> Processed {
        let mut processed = replies::unchanged(states);
        orders(&records.values).for_each(|order| replies::change(&mut processed, &order));
        processed
    }
}

#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code)]
const _: () = {
    bindings::export!(Hostile with_types_in bindings);
};
