pub(super) use brooklet_engine::state::MemoryState as TaskState;
