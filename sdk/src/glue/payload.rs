//! Between payloads and users' types: raw for text and bytes, otherwise JSON.
//!
//! Traits cannot tell `String` from other serde types, so this compares type ids. They are
//! constants, and each instance compiles to its one branch.

use std::any::{Any, TypeId};
use std::marker::PhantomData;

use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, Visitor};
use serde::ser::{Impossible, Serialize, Serializer};

use super::bindings::Column;
use super::column::Cell;
use super::declined::Declined;
use super::spellings::Spellings;
use crate::json::quick;
use crate::{Error, Result};

/// A type that a function can take as a value.
#[diagnostic::on_unimplemented(
    message = "a record's value cannot be read as `{Self}`",
    label = "this function takes `{Self}`",
    note = "add `#[derive(Deserialize)]` to the type",
    note = "a map or join owns its values: write `T` or `String`, not `&T` or `&str`"
)]
pub trait Payload: Sized + 'static {
    fn decode(cell: Cell<'_>) -> Result<Self>;

    /// What a null is to this type, if it asks to see nulls.
    fn null() -> Option<Self>;

    /// None for a null that this type does not ask to see.
    #[inline]
    fn read(cell: Option<Cell<'_>>) -> Result<Option<Self>> {
        cell.map_or_else(|| Ok(Self::null()), |cell| Self::decode(cell).map(Some))
    }
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + 'static> Payload for T {
    #[inline]
    fn decode(cell: Cell<'_>) -> Result<T> {
        if is::<T, String>() {
            Ok(cast(text(cell)?.to_owned()))
        } else if is::<T, Option<String>>() {
            Ok(cast(Some(text(cell)?.to_owned())))
        } else if is::<T, Vec<u8>>() {
            Ok(cast(cell.bytes.to_vec()))
        } else if is::<T, Option<Vec<u8>>>() {
            Ok(cast(Some(cell.bytes.to_vec())))
        } else if is::<T, IgnoredAny>() {
            Ok(cast(IgnoredAny))
        } else if is::<T, Option<IgnoredAny>>() {
            Ok(cast(Some(IgnoredAny)))
        } else {
            let json = text(cell)?;
            quick::read(PhantomData, json).map_or_else(|| read_or_explain(json), Ok)
        }
    }

    fn null() -> Option<T> {
        T::deserialize(Null).ok()
    }
}

/// A type that a filter can take by reference.
#[diagnostic::on_unimplemented(
    message = "a record's value cannot be read as `{Self}`",
    label = "this filter takes `&{Self}`",
    note = "add `#[derive(Deserialize)]` to the type, or take `&str` or `&[u8]`"
)]
pub trait LentPayload: 'static {
    /// None for a null that this type does not ask to see.
    fn lend<R>(cell: Option<Cell<'_>>, borrower: impl FnOnce(&Self) -> R) -> Result<Option<R>>;
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + 'static> LentPayload for T {
    fn lend<R>(cell: Option<Cell<'_>>, borrower: impl FnOnce(&T) -> R) -> Result<Option<R>> {
        Ok(T::read(cell)?.as_ref().map(borrower))
    }
}

#[diagnostic::do_not_recommend]
impl LentPayload for str {
    fn lend<R>(cell: Option<Cell<'_>>, borrower: impl FnOnce(&str) -> R) -> Result<Option<R>> {
        Ok(cell.map(text).transpose()?.map(borrower))
    }
}

#[diagnostic::do_not_recommend]
impl LentPayload for [u8] {
    fn lend<R>(cell: Option<Cell<'_>>, borrower: impl FnOnce(&[u8]) -> R) -> Result<Option<R>> {
        Ok(cell.map(|cell| borrower(cell.bytes)))
    }
}

#[inline]
fn is<T: 'static, U: 'static>() -> bool {
    TypeId::of::<T>() == TypeId::of::<U>()
}

#[inline]
fn cast<U: 'static, T: 'static>(value: U) -> T {
    let slot: &mut dyn Any = &mut Some(value);
    slot.downcast_mut().and_then(Option::take).expect("the types were compared")
}

#[inline]
fn text(cell: Cell<'_>) -> Result<&str> {
    cell.text.ok_or_else(|| "the value is not UTF-8 text".into())
}

/// Tracking the path is slow, so only a value that has failed is read again for it.
#[cold]
fn read_or_explain<T: DeserializeOwned>(json: &str) -> Result<T> {
    quick::MAY_BE_UNTYPED.set(true);
    let mut reader = serde_json::Deserializer::from_str(json.trim_start_matches('\u{feff}'));
    match serde_path_to_error::deserialize(&mut reader) {
        Ok(value) => reader.end().map(|()| value).map_err(|error| explain(None, &error)),
        Err(error) => {
            let path = error.path().iter().next().map(|_| error.path().to_string());
            Err(explain(path, error.inner()))
        }
    }
}

fn explain(path: Option<String>, error: &serde_json::Error) -> Error {
    match path {
        _ if !error.is_data() => format!("the value is not valid JSON: {error}"),
        Some(path) => format!("the value's field {path:?} does not fit: {error}"),
        None => format!("the value does not fit the function: {error}"),
    }
    .into()
}

/// How the payloads that have just been read spelled their numbers, if a `Value` may hold any.
///
/// Even an empty map costs a call to drop, so a typed record gets none.
#[inline(always)]
pub(super) fn spellings_read<'a, const N: usize>(
    cells: impl FnOnce() -> [Option<Cell<'a>>; N],
) -> Option<Spellings> {
    quick::MAY_BE_UNTYPED.get().then(|| spellings_of(&cells()))
}

#[cold]
#[inline(never)]
fn spellings_of(cells: &[Option<Cell<'_>>]) -> Spellings {
    quick::MAY_BE_UNTYPED.set(false);
    let mut spellings = Spellings::default();
    cells.iter().flatten().for_each(|cell| spellings.append(Spellings::of(cell.bytes)));
    spellings
}

/// Appends one cell. After an error the caller truncates the column.
#[inline]
pub(super) fn encode<T: Serialize + 'static>(
    value: &T,
    spellings: &Spellings,
    column: &mut Column,
) -> Result<()> {
    if let Some(cell) = raw(value) {
        column.push(cell);
        return Ok(());
    }
    let start = column.data.len();
    serde_json::to_writer(&mut column.data, value)
        .map_err(|error| format!("the result cannot be written as JSON: {error}"))?;
    if !spellings.is_empty() {
        let json = column.data.split_off(start);
        column.data.extend(spellings.apply(&json));
    }
    // `Value::Null` and NaN are written as null too, and must not delete anything.
    if column.data[start..] == *b"null" && value.serialize(NoneProbe).is_ok() {
        column.data.truncate(start);
        column.push(None);
    } else {
        column.end_cell();
    }
    Ok(())
}

#[inline]
fn raw(value: &dyn Any) -> Option<Option<&[u8]>> {
    None.or_else(|| Some(Some(value.downcast_ref::<String>()?.as_bytes())))
        .or_else(|| Some(Some(value.downcast_ref::<&str>()?.as_bytes())))
        .or_else(|| Some(Some(value.downcast_ref::<Vec<u8>>()?.as_slice())))
        .or_else(|| Some(value.downcast_ref::<Option<String>>()?.as_deref().map(str::as_bytes)))
        .or_else(|| Some(value.downcast_ref::<Option<&str>>()?.map(str::as_bytes)))
        .or_else(|| Some(value.downcast_ref::<Option<Vec<u8>>>()?.as_deref()))
}

/// Gives `None` to an `Option`, and nothing to any other type.
struct Null;

impl<'de> Deserializer<'de> for Null {
    type Error = Declined;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Declined> {
        Err(Declined)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Declined> {
        visitor.visit_none()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// Accepts `None`, and no other value.
struct NoneProbe;

type Never = Impossible<(), Declined>;
type Name = &'static str;

macro_rules! refuse {
    ($($method:ident $(<$value:ident>)? ($($argument:ty),*) -> $ok:ty;)+) => {$(
        fn $method$(<$value: ?Sized>)?(self, $(_: $argument),*) -> Result<$ok, Declined> {
            Err(Declined)
        }
    )+};
}

impl Serializer for NoneProbe {
    type Ok = ();
    type Error = Declined;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Never;
    type SerializeStructVariant = Never;

    fn serialize_none(self) -> Result<(), Declined> {
        Ok(())
    }

    refuse! {
        serialize_bool(bool) -> (); serialize_char(char) -> ();
        serialize_i8(i8) -> (); serialize_i16(i16) -> (); serialize_i32(i32) -> (); serialize_i64(i64) -> ();
        serialize_u8(u8) -> (); serialize_u16(u16) -> (); serialize_u32(u32) -> (); serialize_u64(u64) -> ();
        serialize_f32(f32) -> (); serialize_f64(f64) -> ();
        serialize_str(&str) -> (); serialize_bytes(&[u8]) -> ();
        serialize_some<T>(&T) -> ();
        serialize_unit() -> (); serialize_unit_struct(Name) -> ();
        serialize_unit_variant(Name, u32, Name) -> ();
        serialize_newtype_struct<T>(Name, &T) -> ();
        serialize_newtype_variant<T>(Name, u32, Name, &T) -> ();
        serialize_seq(Option<usize>) -> Never; serialize_map(Option<usize>) -> Never;
        serialize_tuple(usize) -> Never; serialize_tuple_struct(Name, usize) -> Never;
        serialize_tuple_variant(Name, u32, Name, usize) -> Never;
        serialize_struct(Name, usize) -> Never;
        serialize_struct_variant(Name, u32, Name, usize) -> Never;
    }
}
