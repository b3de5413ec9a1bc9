//! Looking into a pipeline.

#[derive(Default)]
pub(crate) struct Inspection {}
