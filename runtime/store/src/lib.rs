//! A task's state: a bounded write-back cache over its committed state on local disk.
//!
//! The changelog is the truth; a store only saves replaying all of it. The disk holds committed
//! state and the [`Position`] that it reflects. A commit stays in the cache, and reaches the disk
//! with the others under memory pressure, at the first commit after ten seconds if much has changed,
//! or at close.
//! Whatever is doubtful is wiped.
//!
//! # Why this library
//!
//! Measured on 2 million random 28-byte keys with 40-byte values, written in sorted batches of
//! 100,000, with a 32 MiB library cache, at opt-level 2. One run on a shared two-core machine;
//! microseconds of CPU a key, background threads included:
//!
//! | | load | update | hit | miss | seek | written | peak memory |
//! |---|---|---|---|---|---|---|---|
//! | redb 5.0 | 8.9 | 16.4 | 8.2 | 8.7 | 7.4 | 6,890 MB | 80 MiB |
//! | fjall 3.1, journalled | 2.7 | 12.8 | 7.2 | 0.5 | 13.4 | 564 MB | 233 MiB |
//! | fjall 3.1, ingested | 1.8 | 13.7 | 11.5 | 0.6 | 11.2 | 573 MB | 96 MiB |
//!
//! Loading and misses decide for fjall's ingestion. That needs no journal, so this crate uses
//! `lsm-tree`, fjall's storage layer, directly, with one tree a task. A full disk then fails one
//! task's store, where it would poison a whole fjall database.

mod budget;
mod cache;
mod claim;
mod compactor;
mod contents;
mod disk;
mod error;
mod position;
mod replay;
mod stores;
mod task_store;

pub use error::Error;
pub use position::Position;
pub use stores::Stores;
pub use task_store::TaskStore;
