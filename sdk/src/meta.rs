//! What a function can know about a record besides its value.

use std::any::type_name;
use std::borrow::Cow;
use std::fmt;
use std::rc::Rc;

use crate::glue::{Scope, headers};
use crate::{Params, Result};

pub(crate) const NO_WINDOW: u8 = 0;
pub(crate) const WINDOW_UPDATE: u8 = 1;
pub(crate) const WINDOW_FINAL: u8 = 2;

/// A record's key, time, headers and origin. Take it as an argument after the value.
///
/// ```
/// use brooklet_sdk::prelude::*;
///
/// fn is_urgent(_: &IgnoredAny, meta: Meta) -> bool {
///     meta.header("priority") == Some(b"high")
/// }
///
/// assert!(is_urgent(&IgnoredAny, Sample::new().header("priority", "high").meta()));
/// ```
#[derive(Clone, Default)]
pub struct Meta {
    pub(crate) scope: Rc<Scope>,
    pub(crate) row: usize,
}

/// Where a record was first read. Under `brooklet run`, the topic is a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin<'a> {
    /// The topic's name.
    pub topic: &'a str,
    /// The partition's number, from 0.
    pub partition: u32,
    /// The record's offset in that partition.
    pub offset: i64,
}

/// The window that a result summarises, in milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// Its first millisecond.
    pub start: i64,
    /// Where it ends. Tumbling and hopping windows hold times before this; sliding and session
    /// windows hold this time too.
    pub end: i64,
    /// False for an update of a window that is still open.
    pub is_final: bool,
}

impl Meta {
    /// The key as text. None for a null key. One that is not UTF-8 has all bytes but printable
    /// ASCII as `\xNN`, and `\` too, so that none is lost.
    pub fn key(&self) -> Option<Cow<'_, str>> {
        let escape = |byte: &u8| match byte {
            b' '..=b'[' | b']'..=b'~' => char::from(*byte).to_string(),
            _ => format!("\\x{byte:02x}"),
        };
        let key = self.key_bytes()?;
        Some(str::from_utf8(key).map_or_else(|_| key.iter().map(escape).collect(), Cow::Borrowed))
    }

    /// The key, exactly. None for a null key.
    pub fn key_bytes(&self) -> Option<&[u8]> {
        self.scope.metadata.keys.get(self.row)
    }

    /// Milliseconds since 1970. A source's `decode` sees `i64::MIN` if there is no timestamp.
    pub fn time(&self) -> i64 {
        self.scope.metadata.times.get(self.row).copied().unwrap_or_default()
    }

    /// The value of the last header called `name`, unless that is null.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers().filter(|(found, _)| *found == name.as_bytes()).last()?.1
    }

    /// Every header's name and value, in order.
    pub fn headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        headers::iter(self.scope.metadata.headers.get(self.row).unwrap_or_default())
    }

    /// None for a timer, and for the result of an aggregate, which has many origins.
    pub fn origin(&self) -> Option<Origin<'_>> {
        let metadata = &self.scope.metadata;
        let topic = metadata.topic_names.get(*metadata.origin_topics.get(self.row)? as usize)?;
        Some(Origin {
            topic: str::from_utf8(topic).ok()?,
            partition: *metadata.origin_partitions.get(self.row)?,
            offset: *metadata.origin_offsets.get(self.row)?,
        })
    }

    /// The window of the result that this record is, if it is one.
    pub fn window(&self) -> Option<Window> {
        let metadata = &self.scope.metadata;
        let state = *metadata.window_states.get(self.row).filter(|state| **state != NO_WINDOW)?;
        Some(Window {
            start: *metadata.window_starts.get(self.row)?,
            end: *metadata.window_ends.get(self.row)?,
            is_final: state == WINDOW_FINAL,
        })
    }

    /// Which of the step's inputs the record arrived on, as `from` names it.
    pub fn input(&self) -> &str {
        let side = self.scope.metadata.sides.get(self.row).copied().unwrap_or_default();
        self.scope.setup.inputs.get(usize::from(side)).map_or("", String::as_str)
    }

    pub(crate) fn params<P: 'static>(&self) -> Result<Params<P>> {
        let undeclared = || format!("add Params<{}> to the function's Input", type_name::<P>());
        Ok(self.scope.params().ok_or_else(undeclared)?)
    }
}

impl fmt::Debug for Meta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Meta").field("key", &self.key()).field("time", &self.time()))
            .field("origin", &self.origin())
            .field("window", &self.window())
            .field("input", &self.input())
            .finish_non_exhaustive()
    }
}
