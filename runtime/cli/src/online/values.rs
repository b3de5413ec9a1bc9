//! Readers of the values that several commands take.

use brooklet_plan::definition::check_name;

/// Reads a flag's duration, which must not be zero.
pub(super) fn positive_span(text: &str) -> Result<brooklet_record::time::Span, String> {
    let span: brooklet_record::time::Span = text.parse()?;
    if span.0 > 0 { Ok(span) } else { Err("it must be at least 1ms".into()) }
}

/// A step's name goes into a path, so it is checked before it is sent.
pub(super) fn step_name(name: &str) -> Result<String, String> {
    brooklet_plan::definition::check_name(name).map(|()| name.into())
}

pub(super) fn pipeline_name(name: &str) -> Result<String, String> {
    check_name(name).map(|()| name.into())
}
