//! Kafka's record batches, in the format that it has had since 0.11.

mod compression;
mod damage;
mod header;
mod open_batch;
mod reading;
#[cfg(test)]
mod tests;

pub(crate) use compression::Compression;
pub(crate) use damage::Damage;
pub(crate) use header::Header;
pub(crate) use open_batch::{OpenBatch, ProducerId};
pub(crate) use reading::Records;
