//! Copies of a task's state, read from its changelog.
