//! The quick way to read what most stored state is: one struct of numbers and short strings.
//!
//! With many keys, every record reads an accumulator. `rmp_serde` checks each field's name for
//! UTF-8 first; this compares it with the name that the struct expects. After anything unexpected
//! the result is dropped and `rmp_serde` reads the bytes again, so this decides nothing but speed.

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, Visitor};

use super::declined::Declined;

const FIXMAP: u8 = 0x80;
const FIXSTR: u8 = 0xa0;
const NIL: u8 = 0xc0;

type Name = &'static str;
type Result<T> = std::result::Result<T, Declined>;

/// None if `rmp_serde` must have its say.
#[inline]
pub(super) fn read<S: DeserializeOwned>(stored: &[u8]) -> Option<S> {
    let mut flat = Flat { rest: stored, names: None, is_spoiled: false };
    let state = S::deserialize(&mut flat).ok();
    state.filter(|_| !flat.is_spoiled && flat.rest.is_empty())
}

struct Flat<'a> {
    rest: &'a [u8],
    /// The fields yet to be read, once the struct has begun.
    names: Option<&'static [Name]>,
    /// There has been an error, though a visitor may have got over it.
    is_spoiled: bool,
}

impl<'a> Flat<'a> {
    #[inline(always)]
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = read(self);
        self.is_spoiled |= result.is_err();
        result
    }

    #[inline(always)]
    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let bytes;
        (bytes, self.rest) = self.rest.split_first_chunk().ok_or(Declined)?;
        Ok(*bytes)
    }

    #[inline(always)]
    fn short_string(&mut self) -> Result<&'a [u8]> {
        let [marker @ FIXSTR..NIL] = self.bytes()? else { return Err(Declined) };
        self.rest.split_off(..usize::from(marker - FIXSTR)).ok_or(Declined)
    }

    #[inline(always)]
    fn number<V: Visitor<'a>>(&mut self, visitor: V) -> Result<V::Value> {
        let [marker] = self.bytes()?;
        match marker {
            ..FIXMAP => visitor.visit_u8(marker),
            0xc2 | 0xc3 => visitor.visit_bool(marker == 0xc3),
            0xca => visitor.visit_f32(f32::from_be_bytes(self.bytes()?)),
            0xcb => visitor.visit_f64(f64::from_be_bytes(self.bytes()?)),
            0xcc => visitor.visit_u8(u8::from_be_bytes(self.bytes()?)),
            0xcd => visitor.visit_u16(u16::from_be_bytes(self.bytes()?)),
            0xce => visitor.visit_u32(u32::from_be_bytes(self.bytes()?)),
            0xcf => visitor.visit_u64(u64::from_be_bytes(self.bytes()?)),
            0xd0 => visitor.visit_i8(i8::from_be_bytes(self.bytes()?)),
            0xd1 => visitor.visit_i16(i16::from_be_bytes(self.bytes()?)),
            0xd2 => visitor.visit_i32(i32::from_be_bytes(self.bytes()?)),
            0xd3 => visitor.visit_i64(i64::from_be_bytes(self.bytes()?)),
            0xe0.. => visitor.visit_i8(marker.cast_signed()),
            _ => Err(Declined),
        }
    }
}

/// In the sandbox `==` goes a byte at a time. Two pieces that may overlap cover most names.
#[inline(always)]
fn is_same(one: &[u8], other: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(bytes: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (bytes.first_chunk(), bytes.last_chunk())
    }
    match one.len() {
        length if length != other.len() => false,
        2..4 => ends::<2>(one) == ends(other),
        4..8 => ends::<4>(one) == ends(other),
        8..=16 => ends::<8>(one) == ends(other),
        _ => one == other,
    }
}

macro_rules! numbers {
    ($($method:ident)+) => {$(
        #[inline]
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
            self.attempt(|flat| flat.number(visitor))
        }
    )+};
}

impl<'a> Deserializer<'a> for &mut Flat<'a> {
    type Error = Declined;

    numbers! {
        deserialize_bool deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        i128 u128 char bytes byte_buf unit unit_struct newtype_struct seq tuple tuple_struct map
        enum identifier ignored_any
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.attempt(|flat| flat.number(visitor))
    }

    #[inline]
    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.attempt(|flat| {
            visitor.visit_borrowed_str(str::from_utf8(flat.short_string()?).or(Err(Declined))?)
        })
    }

    #[inline]
    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.attempt(|flat| match flat.rest {
            [NIL, rest @ ..] => {
                flat.rest = rest;
                visitor.visit_none()
            }
            _ => visitor.visit_some(flat),
        })
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: Name,
        names: &'static [Name],
        visitor: V,
    ) -> Result<V::Value> {
        self.attempt(|flat| {
            let [marker @ FIXMAP..0x90] = flat.bytes()? else { return Err(Declined) };
            if usize::from(marker - FIXMAP) != names.len() || flat.names.replace(names).is_some() {
                return Err(Declined);
            }
            visitor.visit_map(flat)
        })
    }
}

impl<'a> MapAccess<'a> for Flat<'a> {
    type Error = Declined;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some([name, later @ ..]) = self.names else { return Ok(None) };
        self.names = Some(later);
        self.attempt(|flat| {
            if !is_same(flat.short_string()?, name.as_bytes()) {
                return Err(Declined);
            }
            seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some)
        })
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value> {
        self.attempt(|flat| seed.deserialize(flat))
    }
}

#[cfg(test)]
mod tests {
    use serde::{Deserialize, Serialize};

    use super::*;

    #[derive(Debug, Default, Serialize, Deserialize)]
    struct Sample {
        name: String,
        signed: i64,
        unsigned: u64,
        single: f32,
        double: f64,
        flag: bool,
        maybe: Option<i8>,
        #[serde(deserialize_with = "forgiving")]
        forgiven: String,
    }

    fn forgiving<'a, D: Deserializer<'a>>(reader: D) -> std::result::Result<String, D::Error> {
        Ok(String::deserialize(reader).unwrap_or_else(|error| error.to_string()))
    }

    /// They are compared as text, which tells -0.0 from 0.0. Says whether the quick way served.
    #[track_caller]
    fn agrees<S: DeserializeOwned + std::fmt::Debug>(stored: &[u8]) -> bool {
        let Some(ours) = read::<S>(stored) else { return false };
        let theirs = rmp_serde::from_slice::<S>(stored).unwrap();
        assert_eq!(format!("{ours:?}"), format!("{theirs:?}"), "{stored:?}");
        true
    }

    fn stored(state: &impl Serialize) -> Vec<u8> {
        rmp_serde::to_vec_named(state).unwrap()
    }

    #[test]
    fn numbers_of_every_width_are_read_the_quick_way() {
        for bits in 0..64 {
            let sample = Sample {
                name: "é".repeat(bits / 4),
                signed: -1 << bits,
                unsigned: 1 << bits,
                single: bits as f32 / 3.0,
                double: -(bits as f64) / 7.0,
                flag: bits % 2 == 0,
                maybe: (bits % 3 == 0).then_some(bits as i8),
                forgiven: String::new(),
            };
            assert!(agrees::<Sample>(&stored(&sample)), "{sample:?}");
        }
    }

    #[test]
    fn no_change_of_a_byte_is_read_differently() {
        let sound = stored(&Sample { name: "abc".into(), signed: -300, ..Sample::default() });
        for at in 0..sound.len() {
            assert!(!agrees::<Sample>(&sound[..at]));
            for byte in 0..=u8::MAX {
                let mut damaged = sound.clone();
                damaged[at] = byte;
                agrees::<Sample>(&damaged);
            }
        }
    }

    #[test]
    fn names_of_every_length_are_compared_in_every_byte() {
        for length in 0..20 {
            let name = vec![b'a'; length];
            assert!(is_same(&name, &name) && !is_same(&name, &vec![b'a'; length + 1]));
            for at in 0..length {
                let mut other = name.clone();
                other[at] = b'b';
                assert!(!is_same(&name, &other), "byte {at} of {length}");
            }
        }
    }

    #[test]
    fn other_shapes_are_left_to_the_library() {
        #[derive(Debug, Default, Serialize, Deserialize)]
        struct Nested {
            inner: Sample,
            after: u8,
        }
        let long = Sample { name: "a".repeat(32), ..Sample::default() };
        assert!(!agrees::<Sample>(&stored(&long)));
        assert!(!agrees::<Nested>(&stored(&Nested::default())));
        assert!(!agrees::<Vec<u8>>(&stored(&vec![1_u8])));
    }
}
