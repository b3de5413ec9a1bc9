//! What the records of one call have in common.

use std::any::Any;
use std::rc::Rc;

use super::bindings::{Column, Metadata};
use crate::Params;

/// What `configure` settled.
#[derive(Default)]
pub struct Setup {
    pub(crate) params: Option<Rc<dyn Any>>,
    pub(crate) inputs: Vec<String>,
    pub(crate) outputs: Vec<String>,
}

/// What the rows of one call share. A `Meta` points into it, and so copies nothing.
#[derive(Default)]
pub struct Scope {
    pub(crate) metadata: Metadata,
    pub(crate) setup: Rc<Setup>,
}

impl Scope {
    pub(super) fn new(setup: &Rc<Setup>, metadata: Option<Metadata>) -> Rc<Scope> {
        Rc::new(Scope { metadata: metadata.unwrap_or_default(), setup: setup.clone() })
    }

    #[inline]
    pub(crate) fn params<P: 'static>(&self) -> Option<Params<P>> {
        self.setup.params.clone()?.downcast().ok().map(Params)
    }
}

#[expect(clippy::derivable_impls, reason = "the type is generated")]
impl Default for Metadata {
    fn default() -> Metadata {
        Metadata {
            keys: Column::default(),
            headers: Column::default(),
            times: Vec::new(),
            sides: Vec::new(),
            topic_names: Column::default(),
            origin_topics: Vec::new(),
            origin_partitions: Vec::new(),
            origin_offsets: Vec::new(),
            window_states: Vec::new(),
            window_starts: Vec::new(),
            window_ends: Vec::new(),
        }
    }
}
