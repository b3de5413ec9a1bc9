//! The modules that come with Brooklet, built from `functions/`.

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
