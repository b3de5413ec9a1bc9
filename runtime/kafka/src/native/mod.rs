//! Safe faces on librdkafka's own calls, where the wrapper is too slow or panics on odd input.
//!
//! The wrapper reads one message a call, takes 100 ms to commit a transaction, and panics on a
//! header name that is not UTF-8. All of this crate's unsafe code is under this module.

#![allow(unsafe_code)]

mod producer;
mod reader;

use std::ffi::CStr;
use std::ptr::NonNull;

pub(crate) use producer::{Generation, Producer};
use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::config::{NativeClientConfig, RDKafkaLogLevel};
use rdkafka::types::{RDKafkaErrorCode, RDKafkaType};
use rdkafka::{ClientConfig, ClientContext};
pub(crate) use reader::Wait;
pub use reader::{Fetched, Reader};

use crate::cluster::bad_settings;
use crate::{Error, Result};

/// An error from librdkafka, and what it allows next.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) code: RDKafkaErrorCode,
    pub(crate) message: String,
    /// The transaction must be aborted, and the producer can then go on.
    pub(crate) abortable: bool,
}

impl Fault {
    /// # Safety
    /// `error` is null, or an error that nothing else will use or destroy.
    unsafe fn check(error: *mut sys::rd_kafka_error_t) -> Result<(), Fault> {
        let Some(error) = NonNull::new(error).map(NonNull::as_ptr) else { return Ok(()) };
        // SAFETY: the error is live, and its text is copied before it is destroyed.
        unsafe {
            let fault = Fault {
                code: sys::rd_kafka_error_code(error).into(),
                message: text(sys::rd_kafka_error_string(error)),
                abortable: sys::rd_kafka_error_txn_requires_abort(error) != 0,
            };
            sys::rd_kafka_error_destroy(error);
            Err(fault)
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        Error::Unavailable(fault.message)
    }
}

/// # Safety
/// `string` is null or NUL-terminated.
unsafe fn text(string: *const std::ffi::c_char) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}

/// # Safety
/// `data` is null, or points to `length` bytes that outlive `'a`.
unsafe fn bytes<'a>(data: *const std::ffi::c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!data.is_null()).then(|| unsafe { std::slice::from_raw_parts(data.cast(), length) })
}

/// A client with none of the wrapper's events. Its log would go straight to stderr, so it is off;
/// what matters comes back from its calls.
fn bare_client<C: ClientContext>(
    mut config: ClientConfig,
    kind: RDKafkaType,
    context: C,
    adjust: impl FnOnce(&NativeClientConfig),
) -> Result<Client<C>> {
    config.set_log_level(RDKafkaLogLevel::Emerg).set("log_level", "0");
    let native = config.create_native_config().map_err(bad_settings)?;
    adjust(&native);
    Client::new(&config, native, kind, context).map_err(bad_settings)
}

fn millis(duration: std::time::Duration) -> i32 {
    i32::try_from(duration.as_micros().div_ceil(1000)).unwrap_or(i32::MAX)
}
