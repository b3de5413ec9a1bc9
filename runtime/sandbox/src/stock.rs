//! The modules that come with Brooklet, built from `functions/`.

use brooklet_plan::{FunctionInfo, Kind};

macro_rules! built {
    ($package:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $package, ".wasm"))
    };
}

/// Each stock module's name and bytes.
pub const MODULES: &[(&str, &[u8])] = &[
    ("alibi-detector", built!("alibi-detector")),
    ("pollution-alert", built!("pollution-alert")),
    ("sensor-aggregator", built!("sensor-aggregator")),
    ("toolkit", built!("toolkit")),
];

/// Functions that misbehave on request, for tests. A binary that does not use a constant lacks it.
#[doc(hidden)]
pub const FAULTY: &[u8] = built!("faulty");
#[doc(hidden)]
pub const HOSTILE: &[u8] = built!("hostile");

/// What a stock module declares. With this a node registers them all, and compiles only those that
/// a pipeline uses. A test compares it with what each module says for itself.
pub fn functions(module: &str) -> Vec<FunctionInfo> {
    let plain = |kind, name: &str, parameters: &[&str]| FunctionInfo {
        name: name.into(),
        kind,
        parameters: parameters.iter().map(|name| (*name).into()).collect(),
        state_parameters: Vec::new(),
        merges_in_any_order: false,
        outputs: Vec::new(),
        gives_many: false,
        changes_keys: false,
        reads_metadata: false,
        merges: false,
        retracts: false,
    };
    let merging = |name: &str, parameters: &[&str]| FunctionInfo {
        merges: true,
        merges_in_any_order: true,
        ..plain(Kind::Aggregate, name, parameters)
    };
    let retracting =
        |name: &str| FunctionInfo { retracts: true, ..plain(Kind::Aggregate, name, &[]) };
    let of_field = |info| FunctionInfo { state_parameters: vec!["field".into()], ..info };
    match module {
        "alibi-detector" => vec![
            plain(Kind::Map, "decode", &[]),
            plain(Kind::Join, "pair", &[]),
            retracting("occupants"),
            plain(Kind::Map, "alone", &[]),
            retracting("rooms"),
        ],
        "pollution-alert" => vec![
            FunctionInfo { reads_metadata: true, ..plain(Kind::Map, "decode", &[]) },
            merging("mean", &[]),
            plain(Kind::Filter, "alert", &["above"]),
        ],
        "sensor-aggregator" => vec![merging("summary", &[])],
        "toolkit" => vec![
            FunctionInfo { retracts: true, ..merging("count", &[]) },
            of_field(merging("stats", &["field"])),
            of_field(merging("top", &["field", "n"])),
            plain(
                Kind::Filter,
                "where",
                &["field", "equals", "not_equals", "above", "below", "matches"],
            ),
            plain(Kind::Join, "pair", &[]),
            FunctionInfo { gives_many: true, ..plain(Kind::Process, "dedupe", &["within"]) },
        ],
        _ => Vec::new(),
    }
}
