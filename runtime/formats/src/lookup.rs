//! What a decoder needs of a schema registry.

use std::sync::Arc;

use crate::framing::SchemaId;
use crate::schema::Schema;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wanted {
    pub id: SchemaId,
    /// Where it most likely is.
    pub subject: String,
}

pub enum Found {
    Known(Arc<Schema>),
    /// With the reason, as a whole clause.
    Unknown(String),
    /// It is being asked for.
    Pending,
}

pub trait Schemas: Send + Sync + std::fmt::Debug {
    /// Never blocks.
    fn find(&self, wanted: &Wanted) -> Found;

    /// Why it is still pending, if asking has failed.
    fn trouble(&self, wanted: &Wanted) -> Option<String>;

    /// Blocks until it is no longer pending, or asking has failed.
    fn wait_for(&self, wanted: &Wanted) -> Result<(), String>;
}

/// What the topics of a pipeline hold.
#[derive(Clone, Debug, Default)]
pub enum Payloads {
    /// JSON stands in for every format, as it does in files and tests.
    #[default]
    Json,
    /// Each is in its format. There may be no registry.
    Encoded(Option<Arc<dyn Schemas>>),
}

impl Payloads {
    pub fn registry(&self) -> Option<&dyn Schemas> {
        match self {
            Payloads::Encoded(registry) => registry.as_deref(),
            Payloads::Json => None,
        }
    }
}
