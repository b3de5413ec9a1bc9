//! The client of a schema registry that speaks Confluent's API.
//!
//! Reading never blocks: a [`Registry`] answers from its cache, and asks for what that lacks on a
//! thread of its own. Registering does block, and is done before a revision is made.

mod access;
mod api;
mod cache;
mod error;
mod subjects;

use std::sync::Arc;

use brooklet_formats::Payloads;

pub use self::access::Access;
use self::api::Api;
use self::cache::Cache;
pub use self::error::Error;

/// Clones share their connections and their cache.
#[derive(Clone, Debug)]
pub struct Registry {
    api: Arc<Api>,
    cache: Arc<Cache>,
}

impl Registry {
    /// It need not be up yet.
    pub fn new(access: Access) -> Registry {
        let api = Arc::new(Api::new(access));
        Registry { cache: Cache::new(api.clone()), api }
    }

    /// For decoding a topic's records, with a registry or without.
    pub fn payloads(registry: Option<&Registry>) -> Payloads {
        Payloads::Encoded(registry.map(|registry| registry.cache.clone() as _))
    }
}
