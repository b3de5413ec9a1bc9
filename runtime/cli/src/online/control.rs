//! The commands that change a deployed pipeline.
