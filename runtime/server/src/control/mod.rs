//! Changing a pipeline.
