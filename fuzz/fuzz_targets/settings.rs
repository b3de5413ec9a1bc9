//! What users type: durations, sizes, limits, times, and whole pipeline files.
//!
//! The input's first character says which of these the rest is.

#![no_main]

use std::collections::BTreeMap;

use brooklet_fuzz::functions::Declarations;
use brooklet_plan::Plan;
use brooklet_plan::definition::{Draft, Syntax};
use brooklet_record::fields::{TimeFormat, TimeReader, Zone};
use brooklet_record::limits::Assignment;
use brooklet_record::partitioner::Hashing;
use brooklet_record::text::parse_size;
use brooklet_record::time::Span;

fn amounts(text: &str) {
    drop(text.parse::<Assignment>());
    if let Ok(span) = text.parse::<Span>() {
        assert!((Span::ZERO..=Span::LONGEST).contains(&span));
        assert_eq!(span.to_string().parse(), Ok(span));
    }
    if let Ok(bytes) = parse_size(text) {
        assert_eq!(parse_size(&format!("{bytes}B")), Ok(bytes));
    }
}

/// Its lines are a `time_format`, a `time_zone` and a time.
fn time(text: &str) {
    let [format, zone, text] = text.splitn(3, '\n').collect::<Vec<_>>()[..] else { return };
    let Ok(format) = TimeFormat::parse(format) else { return };
    let reader = TimeReader { format, zone: Zone::parse(zone).ok() };
    match reader.read(text.as_bytes()) {
        Ok(time) if time.is_valid() && !time.to_string().ends_with("since 1970") => {
            assert_eq!(TimeReader::default().read(time.to_string().as_bytes()), Ok(time));
        }
        _ => {}
    }
}

fn pipeline(text: &str, syntax: Syntax) {
    match Plan::new(Draft::read(text, syntax, &BTreeMap::new()), &mut Declarations) {
        Ok(plan) => {
            let stored = Plan::from_stored(&plan.to_stored()).expect("a plan reads back");
            let succession = plan.succession(&stored, &Default::default());
            assert_eq!(succession.conflicts, []);
            assert!(plan.placements(|_| Hashing::murmur2(3)).iter().all(|it| it.tasks > 0));
        }
        Err(problems) => assert!(!problems.to_string().is_empty()),
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(text) = str::from_utf8(input) else { return };
    match text.split_at_checked(1) {
        Some(("=", rest)) => amounts(rest),
        Some(("@", rest)) => time(rest),
        Some(("{", _)) => pipeline(text, Syntax::Json),
        _ => pipeline(text, Syntax::Toml),
    }
});
