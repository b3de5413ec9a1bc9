//! Reading a task's state from outside.
