//! What the fuzz targets share: native functions, and a small pipeline for each kind of step.

pub mod functions;
pub mod pipelines;
