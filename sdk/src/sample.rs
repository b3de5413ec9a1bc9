//! Arguments for calling a function in a test.

use std::rc::Rc;

use crate::glue::bindings::{Column, Metadata};
use crate::glue::{Scope, Setup, headers};
use crate::meta::{WINDOW_FINAL, WINDOW_UPDATE};
use crate::{Context, Group, Meta, Origin};

/// Builds a [`Meta`], a [`Group`] or a [`Context`] for a test. It starts with a null key and time 0.
///
/// ```
/// use brooklet_sdk::prelude::*;
///
/// #[derive(Deserialize)]
/// struct Prefix { text: String }
///
/// fn has_prefix(_: &IgnoredAny, prefix: Params<Prefix>, meta: Meta) -> bool {
///     meta.key().is_some_and(|key| key.starts_with(&prefix.text))
/// }
///
/// let prefix = Params::new(Prefix { text: "eu-".into() });
/// assert!(has_prefix(&IgnoredAny, prefix, Sample::new().key("eu-17").meta()));
/// ```
#[derive(Default)]
#[must_use]
pub struct Sample {
    metadata: Metadata,
    setup: Setup,
    headers: Vec<u8>,
    now: i64,
    clock: Option<i64>,
}

impl Sample {
    /// A record with a null key, time 0 and no headers.
    pub fn new() -> Sample {
        Sample::default()
    }

    /// What [`Meta::key`] and [`Group::key`] give.
    pub fn key(mut self, key: impl AsRef<[u8]>) -> Sample {
        self.metadata.keys = one_cell(key.as_ref());
        self
    }

    /// What [`Meta::time`] gives.
    pub fn time(mut self, time: i64) -> Sample {
        self.metadata.times = vec![time];
        self
    }

    /// Adds a header, after any of that name.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Sample {
        headers::push(&mut self.headers, name.as_bytes(), Some(value.as_ref()));
        self
    }

    /// What [`Meta::origin`] gives.
    pub fn origin(mut self, origin: Origin<'_>) -> Sample {
        self.metadata.topic_names = one_cell(origin.topic.as_bytes());
        self.metadata.origin_topics = vec![0];
        self.metadata.origin_partitions = vec![origin.partition];
        self.metadata.origin_offsets = vec![origin.offset];
        self
    }

    /// A window that has closed.
    pub fn window(mut self, start: i64, end: i64) -> Sample {
        self.metadata.window_states = vec![WINDOW_FINAL];
        (self.metadata.window_starts, self.metadata.window_ends) = (vec![start], vec![end]);
        self
    }

    /// A window that is still open.
    pub fn open_window(self, start: i64, end: i64) -> Sample {
        let mut sample = self.window(start, end);
        sample.metadata.window_states = vec![WINDOW_UPDATE];
        sample
    }

    /// What [`Meta::input`] gives.
    pub fn input(mut self, name: &str) -> Sample {
        self.setup.inputs = vec![name.into()];
        self
    }

    /// What [`Group::params`] and [`Context::params`] give.
    pub fn params<P: 'static>(mut self, params: P) -> Sample {
        self.setup.params = Some(Rc::new(params));
        self
    }

    /// What [`Context::now`] gives.
    pub fn now(self, now: i64) -> Sample {
        Sample { now, ..self }
    }

    /// What [`Context::clock`] gives. Without this, no time is behind it.
    pub fn clock(self, clock: i64) -> Sample {
        Sample { clock: Some(clock), ..self }
    }

    /// The argument of a function that takes a [`Meta`].
    pub fn meta(self) -> Meta {
        let metadata = Metadata { headers: one_cell(&self.headers), ..self.metadata };
        Meta { scope: Rc::new(Scope { metadata, setup: Rc::new(self.setup) }), row: 0 }
    }

    /// The argument of [`Aggregate::finish`](crate::Aggregate::finish).
    pub fn group(self) -> Group {
        Group(self.meta())
    }

    /// The argument of a [`Process`](crate::Process)'s methods.
    pub fn context<Output>(self) -> Context<Output> {
        let (now, clock) = (self.now, self.clock);
        let mut context = Context::new(self.meta(), now);
        context.clock = clock.unwrap_or(context.clock);
        context
    }
}

fn one_cell(bytes: &[u8]) -> Column {
    let mut column = Column::default();
    column.push(Some(bytes));
    column
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Window;

    #[test]
    fn a_sample_reads_back() {
        let origin = Origin { topic: "t", partition: 2, offset: 9 };
        let sample =
            Sample::new().key("k").time(5).header("h", "1").header("h", "2").origin(origin);
        let context = sample.open_window(0, 10).input("in").params(7_u8).now(99).context::<()>();
        assert_eq!((context.key().unwrap(), context.time(), context.now()), ("k".into(), 5, 99));
        assert_eq!((context.header("h"), context.input()), (Some(&b"2"[..]), "in"));
        assert_eq!(context.origin(), Some(origin));
        assert_eq!(context.window(), Some(Window { start: 0, end: 10, is_final: false }));
        assert_eq!(*context.params::<u8>().unwrap(), 7);
        assert!(context.params::<u16>().unwrap_err().to_string().contains("add Params<u16>"));
    }
}
