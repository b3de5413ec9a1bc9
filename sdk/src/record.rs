//! An output that sets more than its value.

use std::borrow::Cow;

/// A value with headers, a time, a named output or a new key. What is not set passes through.
///
/// ```
/// use brooklet_sdk::prelude::*;
///
/// #[derive(Serialize, Deserialize)]
/// struct Payment { payer: String, cents: u64 }
///
/// fn route(payment: Payment, meta: Meta) -> Record<Payment, NewKey> {
///     let output = if payment.cents >= 100_000 { "large" } else { "small" };
///     let payer = payment.payer.clone();
///     Record::new(payment).key(payer).header("seen-at", meta.time().to_string()).to(output)
/// }
///
/// export! { map route => ["large", "small"] }
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Record<T, Key = SameKey> {
    /// Text and bytes are written raw, `None` as a null value, and anything else as JSON.
    pub value: T,
    /// [`SameKey`], or the [`NewKey`] that it sets.
    pub key: Key,
    /// Each replaces the headers of its name. `None` only removes them.
    pub headers: Vec<(Cow<'static, str>, Option<Vec<u8>>)>,
    /// The time that it sets, if any.
    pub time: Option<i64>,
    /// The named output that it goes to. None is the step's main output.
    pub output: Option<&'static str>,
}

/// Marks a [`Record`] that keeps its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SameKey;

/// The key that a [`Record`] sets; `None` is a null key.
///
/// It shows in the function's type because the planner must know, before any record flows, that a
/// later keyed step needs a repartition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewKey(pub Option<Vec<u8>>);

impl<T> Record<T> {
    /// A record that changes nothing but the value.
    pub fn new(value: T) -> Self {
        Record { value, key: SameKey, headers: Vec::new(), time: None, output: None }
    }
}

impl<T, Key> Record<T, Key> {
    /// Sets the key.
    pub fn key(self, key: impl Into<Vec<u8>>) -> Record<T, NewKey> {
        self.with_key(Some(key.into()))
    }

    /// Sets a null key.
    pub fn null_key(self) -> Record<T, NewKey> {
        self.with_key(None)
    }

    fn with_key(self, key: Option<Vec<u8>>) -> Record<T, NewKey> {
        let Record { value, headers, time, output, .. } = self;
        Record { value, key: NewKey(key), headers, time, output }
    }

    /// Sets a header, in place of any of that name.
    pub fn header(self, name: impl Into<Cow<'static, str>>, value: impl Into<Vec<u8>>) -> Self {
        self.change_header(name.into(), Some(value.into()))
    }

    /// Chooses the partition of each sink's topic that it reaches, whatever its key.
    pub fn partition(self, number: u32) -> Self {
        self.header("brooklet-sink-partition", number.to_string())
    }

    /// Removes every header of that name.
    pub fn without_header(self, name: impl Into<Cow<'static, str>>) -> Self {
        self.change_header(name.into(), None)
    }

    fn change_header(mut self, name: Cow<'static, str>, value: Option<Vec<u8>>) -> Self {
        self.headers.retain(|(earlier, _)| *earlier != name);
        self.headers.push((name, value));
        self
    }

    /// Sets the time, in milliseconds since 1970. Only a source's `decode` may.
    pub fn time(self, time: i64) -> Self {
        Record { time: Some(time), ..self }
    }

    /// Sends the record to an output that [`export!`](crate::export) lists for this function.
    pub fn to(self, output: &'static str) -> Self {
        Record { output: Some(output), ..self }
    }
}
