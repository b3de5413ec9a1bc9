//! What librdkafka can do and its wrapper cannot: tell a member's generation, and take a token with
//! extensions.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};

use rdkafka::bindings as sys;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};

use crate::Member;
use crate::connection::Token;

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

/// The error is librdkafka's reason for refusing it.
pub(super) fn set_token<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    token: &Token,
    extensions: &[(String, String)],
) -> Result<(), String> {
    let c_text =
        |text: &String| CString::new(text.as_str()).map_err(|_| "it holds a null character");
    let texts = extensions.iter().flat_map(|(name, value)| [name, value]).map(c_text);
    let (value, texts) = (c_text(&token.value)?, texts.collect::<Result<Vec<_>, _>>()?);
    let (mut pointers, mut reason) =
        (Vec::from_iter(texts.iter().map(|it| it.as_ptr())), [0_u8; 256]);
    // SAFETY: the client is live, and every string outlasts the call, which copies them.
    let code = unsafe {
        sys::rd_kafka_oauthbearer_set_token(
            consumer.client().native_ptr(),
            value.as_ptr(),
            token.expires_at.0,
            c"brooklet".as_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            reason.as_mut_ptr().cast(),
            reason.len(),
        )
    };
    match code {
        sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR => Ok(()),
        _ => Err(CStr::from_bytes_until_nul(&reason).unwrap_or_default().to_string_lossy().into()),
    }
}
