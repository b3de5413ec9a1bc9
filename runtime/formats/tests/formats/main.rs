#![allow(clippy::unwrap_used)]

mod avro;
mod connect;
mod damage;
mod debezium;
mod framing;
mod harness;
mod json_schema;
mod protobuf;
mod random;
mod round_trips;
