//! Builds the columns that a call returns.

use serde::Serialize;

use super::bindings::{Column, Failure, Outputs};
use super::scope::Scope;
use super::spellings::Spellings;
use super::{headers, host, payload};
use crate::{Error, NewKey, Record, Result, SameKey};

/// One record that a function gives: a value, or a [`Record`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be written as a record",
    label = "this function gives `{Self}`",
    note = "add `#[derive(Serialize)]` to the value's type",
    note = "a function cannot be `async`: it has no network or files to wait for"
)]
pub trait Item: 'static {
    /// It may set headers, a time or an output, and so needs its parent's to fall back on.
    const IS_RECORD: bool;
    const SETS_KEY: bool;

    fn write(self, writer: &mut Writer<'_>, row: usize) -> Result<()>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + 'static> Item for T {
    const IS_RECORD: bool = false;
    const SETS_KEY: bool = false;

    #[inline]
    fn write(self, writer: &mut Writer<'_>, row: usize) -> Result<()> {
        writer.parents.push(row as u32);
        payload::encode(&self, &writer.spellings, &mut writer.values)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + 'static> Item for Record<T, SameKey> {
    const IS_RECORD: bool = true;
    const SETS_KEY: bool = false;

    fn write(self, writer: &mut Writer<'_>, row: usize) -> Result<()> {
        writer.record(self, row)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + 'static> Item for Record<T, NewKey> {
    const IS_RECORD: bool = true;
    const SETS_KEY: bool = true;

    fn write(self, writer: &mut Writer<'_>, row: usize) -> Result<()> {
        writer.keys.push(self.key.0.as_deref());
        writer.record(self, row)
    }
}

pub(super) fn failure(index: usize, error: &Error) -> Failure {
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).take(8) {
        message = format!("{message}: {cause}");
    }
    Failure { index: index as u32, message: host::clip(&message) }
}

pub struct Writer<'a> {
    scope: &'a Scope,
    /// Those of the row at hand.
    pub(super) spellings: Spellings,
    sets_keys: bool,
    is_record: bool,
    parents: Vec<u32>,
    values: Column,
    keys: Column,
    headers: Column,
    times: Vec<i64>,
    routes: Vec<u16>,
    changed_headers: bool,
    changed_times: bool,
    failures: Vec<Failure>,
}

impl<'a> Writer<'a> {
    pub(super) fn new<I: Item>(scope: &'a Scope) -> Writer<'a> {
        Writer {
            scope,
            spellings: Spellings::default(),
            sets_keys: I::SETS_KEY,
            is_record: I::IS_RECORD,
            parents: Vec::new(),
            values: Column::default(),
            keys: Column::default(),
            headers: Column::default(),
            times: Vec::new(),
            routes: Vec::new(),
            changed_headers: false,
            changed_times: false,
            failures: Vec::new(),
        }
    }

    /// Keeps all that `write` gives for a row, or on an error none of it. Says whether it was kept.
    #[inline]
    pub(super) fn row(&mut self, row: usize, write: impl FnOnce(&mut Self) -> Result<()>) -> bool {
        let before = self.parents.len();
        write(self).map_err(|error| self.fail(row, before, &error)).is_ok()
    }

    #[cold]
    fn fail(&mut self, row: usize, kept: usize, error: &Error) {
        self.parents.truncate(kept);
        self.times.truncate(kept);
        self.routes.truncate(kept);
        for column in [&mut self.values, &mut self.keys, &mut self.headers] {
            column.truncate(kept);
        }
        self.failures.push(failure(row, error));
    }

    /// Gives a row whose value is null, unchanged.
    pub(super) fn pass_null(&mut self, row: usize) -> Result<()> {
        if self.sets_keys {
            self.keys.push(self.scope.metadata.keys.get(row));
        }
        if self.is_record {
            self.record(Record::new(None::<String>), row)
        } else {
            None::<String>.write(self, row)
        }
    }

    fn record<T: Serialize + 'static, Key>(
        &mut self,
        record: Record<T, Key>,
        row: usize,
    ) -> Result<()> {
        let metadata = &self.scope.metadata;
        self.routes.push(record.output.map_or(Ok(0), |output| self.route(output))?);
        self.times.push(record.time.unwrap_or_else(|| metadata.times[row]));
        self.changed_times |= record.time.is_some();
        self.changed_headers |= !record.headers.is_empty();

        let is_replaced =
            |name: &[u8]| record.headers.iter().any(|(new, _)| new.as_bytes() == name);
        for (name, value) in headers::iter(metadata.headers.get(row).unwrap_or_default()) {
            if !is_replaced(name) {
                headers::push(&mut self.headers.data, name, value);
            }
        }
        for (name, value) in record.headers.iter().filter(|(_, value)| value.is_some()) {
            headers::push(&mut self.headers.data, name.as_bytes(), value.as_deref());
        }
        self.headers.end_cell();
        record.value.write(self, row)
    }

    fn route(&self, output: &str) -> Result<u16> {
        match self.scope.setup.outputs.iter().position(|declared| declared == output) {
            Some(index) => Ok(index as u16 + 1),
            None => crate::bail!(
                "the function has no output {output:?}; list it in `export!`, as in `=> [{output:?}]`"
            ),
        }
    }

    /// Has the next results write their numbers as `read` did.
    #[inline]
    pub(super) fn spell_as(&mut self, read: Option<Spellings>) {
        if read.is_some() || !self.spellings.is_empty() {
            self.spellings = read.unwrap_or_default();
        }
    }

    pub(super) fn finish(self) -> Outputs {
        Outputs {
            parents: self.parents,
            values: Some(self.values),
            keys: self.sets_keys.then_some(self.keys),
            headers: self.changed_headers.then_some(self.headers),
            times: self.changed_times.then_some(self.times),
            routes: self.routes.iter().any(|route| *route != 0).then_some(self.routes),
            failures: self.failures,
        }
    }
}
