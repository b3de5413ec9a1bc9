//! A consumer's place in its group, which the wrapper of librdkafka does not show.

#![allow(unsafe_code)]

use std::ffi::CStr;

use crate::Member;
use rdkafka::bindings as sys;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};

/// None if the consumer has lost its place. A broker would take offsets from it unchecked.
pub(super) fn member_of<C: ConsumerContext>(consumer: &BaseConsumer<C>) -> Option<Member> {
    // SAFETY: the client is live. The metadata is a copy, whose id is read before it is destroyed.
    let member = unsafe {
        let metadata = sys::rd_kafka_consumer_group_metadata(consumer.client().native_ptr());
        if metadata.is_null() {
            return None;
        }
        let id = sys::rd_kafka_consumer_group_metadata_member_id(metadata);
        let member = Member {
            id: if id.is_null() {
                String::new()
            } else {
                CStr::from_ptr(id).to_string_lossy().into()
            },
            generation: sys::rd_kafka_consumer_group_metadata_generation_id(metadata),
        };
        sys::rd_kafka_consumer_group_metadata_destroy(metadata);
        member
    };
    (member.generation >= 0 && !member.id.is_empty() && !consumer.assignment_lost())
        .then_some(member)
}
