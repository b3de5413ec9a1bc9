//! The quick way through what most payloads are: structs and lists of plain strings and numbers.
//!
//! Any other value is handed to `serde_json` where it stands. After any error the result is
//! dropped, even if a visitor got over it, and `serde_json` reads the whole text again. So this
//! decides nothing but speed.

use std::cell::Cell;

use serde::de::value::{BorrowedStrDeserializer, StringDeserializer};
use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, Error as _, IgnoredAny, MapAccess, SeqAccess,
    Visitor,
};
use serde_json::de::StrRead;
use serde_json::{Error, Result};

use super::raw;
use super::scanner::{Number, Scanner};

/// Deeper text is left to `serde_json`, which keeps recursion off the end of the stack.
const LEVELS: u8 = 32;

thread_local! {
    /// Set when something is read whose type may be a `Value`, or hold one.
    pub(crate) static MAY_BE_UNTYPED: Cell<bool> = const { Cell::new(false) };
}

/// None if `serde_json` must have its say.
#[inline]
pub(crate) fn read<'a, S: DeserializeSeed<'a>>(seed: S, text: &'a str) -> Option<S::Value> {
    let mut quick = Quick { scanner: Scanner::new(text), levels_left: LEVELS };
    seed.deserialize(&mut quick).ok().filter(|_| quick.scanner.is_at_end())
}

struct Quick<'a> {
    scanner: Scanner<'a>,
    levels_left: u8,
}

impl<'a> Quick<'a> {
    #[inline(always)]
    fn settle<T>(&mut self, result: Result<T>) -> Result<T> {
        if result.is_err() {
            self.scanner.spoil();
        }
        result
    }

    #[cold]
    #[inline(never)]
    fn give_up(&mut self) -> Error {
        self.scanner.spoil();
        Error::custom("")
    }

    #[inline(never)]
    fn hand_over<T>(
        &mut self,
        read: impl FnOnce(&mut serde_json::Deserializer<StrRead<'a>>) -> Result<T>,
    ) -> Result<T> {
        let mut reader = serde_json::Deserializer::from_str(self.scanner.rest());
        let result = read(&mut reader);
        self.scanner.skip(reader.into_iter::<IgnoredAny>().byte_offset());
        self.settle(result)
    }

    #[inline(always)]
    fn items<T>(
        &mut self,
        [open, close]: [u8; 2],
        visit: impl FnOnce(Items<'_, 'a>) -> Result<T>,
    ) -> Result<T> {
        if self.levels_left == 0 || !self.scanner.take(open) {
            return Err(self.give_up());
        }
        self.levels_left -= 1;
        let result = visit(Items { quick: self, close, is_first: true });
        self.levels_left += 1;
        if self.scanner.take(close) { self.settle(result) } else { Err(self.give_up()) }
    }

    /// `decimal` reads a number that is not whole. An infinity is out of range.
    #[inline(always)]
    fn number<V: Visitor<'a>>(
        &mut self,
        visitor: V,
        decimal: impl FnOnce(&str) -> Option<f64>,
        otherwise: impl FnOnce(&mut Self, V) -> Result<V::Value>,
    ) -> Result<V::Value> {
        let result = match self.scanner.number() {
            Some(Number::Positive(number)) => visitor.visit_u64(number),
            Some(Number::Negative(number)) => visitor.visit_i64(number),
            Some(Number::Decimal(text)) => match decimal(text).filter(|it| it.is_finite()) {
                Some(number) => visitor.visit_f64(number),
                None => Err(self.give_up()),
            },
            None => otherwise(self, visitor),
        };
        self.settle(result)
    }
}

macro_rules! numbers {
    ($($method:ident)+ => $decimal:expr) => {$(
        #[inline]
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
            self.number(visitor, $decimal, |quick, visitor| {
                quick.hand_over(|reader| reader.$method(visitor))
            })
        }
    )+};
}

macro_rules! handed_over {
    ($($method:ident($($argument:ident: $type:ty),*))+) => {$(
        fn $method<V: Visitor<'a>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value> {
            MAY_BE_UNTYPED.set(true);
            self.hand_over(|reader| reader.$method($($argument,)* visitor))
        }
    )+};
}

type Name = &'static str;

impl<'a> Deserializer<'a> for &mut Quick<'a> {
    type Error = Error;

    numbers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 => |_| None
    }
    numbers! { deserialize_f32 => |text| text.parse::<f32>().ok().map(f64::from) }
    numbers! { deserialize_f64 => |text| text.parse().ok() }

    handed_over! {
        deserialize_any() deserialize_i128() deserialize_u128() deserialize_char()
        deserialize_bytes() deserialize_byte_buf() deserialize_unit() deserialize_map()
        deserialize_identifier() deserialize_tuple(length: usize)
        deserialize_unit_struct(name: Name) deserialize_tuple_struct(name: Name, length: usize)
        deserialize_enum(name: Name, variants: &'static [Name])
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        let is_true = self.scanner.take_word("true");
        if !is_true && !self.scanner.take_word("false") {
            return Err(self.give_up());
        }
        self.settle(visitor.visit_bool(is_true))
    }

    #[inline]
    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.scanner.plain_string() {
            Some(text) => self.settle(visitor.visit_borrowed_str(text)),
            None => self.hand_over(|reader| reader.deserialize_str(visitor)),
        }
    }

    #[inline]
    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        let result = match self.scanner.take_word("null") {
            true => visitor.visit_none(),
            false => visitor.visit_some(&mut *self),
        };
        self.settle(result)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.items(*b"[]", |items| visitor.visit_seq(items))
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: Name,
        _: &'static [Name],
        visitor: V,
    ) -> Result<V::Value> {
        self.items(*b"{}", |items| visitor.visit_map(items))
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        name: Name,
        visitor: V,
    ) -> Result<V::Value> {
        match (name == raw::NAME).then(|| self.scanner.plain_value(self.levels_left)).flatten() {
            Some(text) => self.settle(visitor.visit_borrowed_str(text)),
            None => {
                MAY_BE_UNTYPED.set(true);
                self.hand_over(|reader| reader.deserialize_newtype_struct(name, visitor))
            }
        }
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        if self.scanner.plain_value(self.levels_left).is_none() {
            self.hand_over(|reader| IgnoredAny::deserialize(reader))?;
        }
        self.settle(visitor.visit_unit())
    }
}

/// The members of an object, or the elements of an array.
struct Items<'q, 'a> {
    quick: &'q mut Quick<'a>,
    close: u8,
    is_first: bool,
}

impl Items<'_, '_> {
    #[inline(always)]
    fn has_next(&mut self) -> Result<bool> {
        let scanner = &mut self.quick.scanner;
        if scanner.peek() == self.close {
            Ok(false)
        } else if std::mem::take(&mut self.is_first) || scanner.take(b',') {
            Ok(true)
        } else {
            Err(self.quick.give_up())
        }
    }
}

impl<'a> SeqAccess<'a> for Items<'_, 'a> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_next()? {
            return Ok(None);
        }
        let element = seed.deserialize(&mut *self.quick);
        self.quick.settle(element).map(Some)
    }
}

impl<'a> MapAccess<'a> for Items<'_, 'a> {
    type Error = Error;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_next()? {
            return Ok(None);
        }
        let key = match self.quick.scanner.plain_string() {
            Some(name) => seed.deserialize(BorrowedStrDeserializer::new(name)),
            None => self.quick.hand_over(|reader| {
                seed.deserialize(StringDeserializer::new(String::deserialize(reader)?))
            }),
        };
        self.quick.settle(key).map(Some)
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value> {
        if !self.quick.scanner.take(b':') {
            return Err(self.quick.give_up());
        }
        let value = seed.deserialize(&mut *self.quick);
        self.quick.settle(value)
    }
}
