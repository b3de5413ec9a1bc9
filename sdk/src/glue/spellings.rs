//! Keeps the numbers that pass through a `Value` as they were written.
//!
//! A `Value` holds `20.50` and `450000000000000000001` as the nearest `f64`. serde_json's
//! `arbitrary_precision` would keep them, but it breaks every tagged enum that has a float. So the
//! SDK notes how a payload spelled each float, and spells it so again wherever it is written. Where
//! two spellings are one float, their fields' names and their order tell them apart.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Past this many spellings of one float, only a record that keeps their order is respelled.
const MOST_COMPARED: usize = 256;
/// What begins an `f64` in MessagePack.
const FLOAT_64: u8 = 0xcb;

/// Hashes of a field's whole path without its indexes, and of its own name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct FieldPath(u32, u32);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Spelling(FieldPath, String);

/// By the bits of each float, in the order in which they were read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Spellings(BTreeMap<u64, Vec<Spelling>>);

/// A number in a text that a `Value` would hold as a float.
struct Float {
    place: FieldPath,
    range: Range<usize>,
    bits: u64,
}

fn hash(seed: u32, bytes: &[u8]) -> u32 {
    bytes
        .iter()
        .fold(seed ^ 0x811c_9dc5, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193))
}

/// `json` must be valid.
fn floats_in(json: &[u8]) -> Vec<Float> {
    let (mut floats, mut outer, mut at) = (Vec::new(), Vec::<FieldPath>::new(), 0);
    let (mut place, mut last_string) = (FieldPath::default(), &json[..0]);
    while let Some(byte) = json.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'"' => {
                while json.get(at).is_some_and(|byte| *byte != b'"') {
                    at += 1 + usize::from(json[at] == b'\\');
                }
                last_string = json.get(start..at).unwrap_or_default();
                at += 1;
            }
            b':' => {
                let parent = outer.last().map_or(0, |parent| parent.0);
                place = FieldPath(hash(parent, last_string), hash(0, last_string));
            }
            b'{' => outer.push(place),
            b'}' => place = outer.pop().unwrap_or_default(),
            b'-' | b'0'..=b'9' => {
                let is_part =
                    |byte: &&u8| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-');
                at += json[at..].iter().take_while(is_part).count();
                let text = str::from_utf8(&json[start..at]).unwrap_or_default();
                let is_integer =
                    text != "-0" && (text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok());
                if let (false, Ok(float)) = (is_integer, text.parse::<f64>()) {
                    floats.push(Float { place, range: start..at, bits: float.to_bits() });
                }
            }
            _ => {}
        }
    }
    floats
}

/// How serde_json writes a float.
fn plain(bits: u64) -> String {
    serde_json::to_string(&f64::from_bits(bits)).unwrap_or_default()
}

fn agree<'a>(mut spellings: impl Iterator<Item = &'a Spelling>) -> bool {
    let first = spellings.next();
    spellings.all(|other| first.is_some_and(|first| first.1 == other.1))
}

impl Spellings {
    /// Those of a payload. Empty if serde_json would write them all as they are.
    pub(super) fn of(json: &[u8]) -> Spellings {
        let (floats, mut spellings) = (floats_in(json), Spellings::default());
        if floats.iter().any(|float| json[float.range.clone()] != *plain(float.bits).as_bytes()) {
            for Float { place, range, bits } in floats {
                let text = String::from_utf8_lossy(&json[range]).into();
                spellings.0.entry(bits).or_default().push(Spelling(place, text));
            }
        }
        spellings
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn append(&mut self, later: Spellings) {
        later.0.into_iter().for_each(|(bits, list)| self.0.entry(bits).or_default().extend(list));
    }

    /// Whether `other` has another spelling for one of these floats.
    pub(super) fn differs_from(&self, other: &Spellings) -> bool {
        let mut shared =
            other.0.iter().filter_map(|(bits, theirs)| Some((self.0.get(bits)?, theirs)));
        shared.any(|(own, theirs)| !agree(own.last().into_iter().chain(theirs)))
    }

    /// Keeps those that a state, in MessagePack, may hold. If it holds only some of several
    /// spellings, it is unknown which, and they are all written as the float that they are.
    pub(super) fn keep_those_in(&mut self, state: &[u8]) {
        let mut counts = BTreeMap::<u64, usize>::new();
        for bytes in state.windows(9).filter(|bytes| bytes[0] == FLOAT_64) {
            let bits = bytes.last_chunk().map_or(0, |bits| u64::from_be_bytes(*bits));
            *counts.entry(bits).or_default() += 1;
        }
        self.0.retain(|bits, list| {
            let held = counts.get(bits).copied().unwrap_or(0);
            if list.len() > held && !agree(list.iter()) {
                *list = vec![Spelling(FieldPath::default(), plain(*bits)); held];
            }
            list.truncate(held);
            held > 0
        });
    }

    /// `json` with its floats as they were read.
    pub(super) fn apply(&self, json: &[u8]) -> Vec<u8> {
        let (floats, mut by_bits) = (floats_in(json), BTreeMap::<u64, Vec<&Float>>::new());
        floats.iter().for_each(|float| by_bits.entry(float.bits).or_default().push(float));
        let mut texts = BTreeMap::new();
        for (bits, written) in by_bits {
            let Some(read) = self.0.get(&bits) else { continue };
            let chosen = written.iter().zip(choose(read, &written));
            texts.extend(
                chosen.filter_map(|(float, text)| {
                    Some((float.range.start, (float.range.end, text?)))
                }),
            );
        }
        let (mut out, mut copied) = (Vec::with_capacity(json.len()), 0);
        for (start, (end, text)) in texts {
            out.extend_from_slice(&json[copied..start]);
            out.extend_from_slice(text.as_bytes());
            copied = end;
        }
        out.extend_from_slice(&json[copied..]);
        out
    }
}

/// The spelling of each of `written`, which are all one float; none where that cannot be told.
fn choose<'a>(read: &'a [Spelling], written: &[&Float]) -> Vec<Option<&'a str>> {
    let is_in_order = read.iter().map(|it| it.0).eq(written.iter().map(|it| it.place));
    if is_in_order || agree(read.iter()) {
        return read.iter().cycle().take(written.len()).map(|it| Some(&*it.1)).collect();
    }
    if read.len().max(written.len()) > MOST_COMPARED {
        return Vec::new();
    }
    let likenesses: [fn(FieldPath, FieldPath) -> bool; 3] =
        [|a, b| a.0 == b.0, |a, b| a.1 == b.1, |_, _| true];
    let one = |(index, float): (usize, &&Float)| {
        let (is_like, candidates) = likenesses.iter().find_map(|is_like| {
            let candidates: Vec<_> = read.iter().filter(|it| is_like(it.0, float.place)).collect();
            (!candidates.is_empty()).then_some((is_like, candidates))
        })?;
        let rivals =
            |floats: &[&Float]| floats.iter().filter(|it| is_like(it.place, float.place)).count();
        match agree(candidates.iter().copied()) {
            true => Some(&*candidates[0].1),
            false => (rivals(written) == candidates.len())
                .then(|| &*candidates[rivals(&written[..index])].1),
        }
    };
    written.iter().enumerate().map(one).collect()
}
