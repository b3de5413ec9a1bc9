//! Steps through one object or array, passing over what its values hold.

use crate::{Json, Unreadable};

const ONES: u64 = u64::from_le_bytes([1; 8]);

/// The lowest bit that this sets is in the first byte of `word` that is less than `bound`.
#[inline(always)]
fn below(word: u64, bound: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(bound)) & !word & (ONES << 7)
}

#[inline(always)]
fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

/// The first byte that `marks` picks among the first two words. Most names and values end that
/// soon, which is sooner than a vector search gets going.
#[inline(always)]
fn find_soon(bytes: &[u8], marks: impl Fn(u64) -> u64) -> Option<usize> {
    // An iterator's search would not be inlined, and costs a call for every name and value.
    for start in [0, 8] {
        let found = marks(u64::from_le_bytes(*bytes.get(start..)?.first_chunk()?));
        if found != 0 {
            return Some(start + found.trailing_zeros() as usize / 8);
        }
    }
    None
}

#[inline(always)]
fn quote_or_backslash(bytes: &[u8]) -> Option<usize> {
    match find_soon(bytes, |word| equal(word, b'"') | equal(word, b'\\')) {
        None => memchr::memchr2(b'"', b'\\', bytes),
        found => found,
    }
}

/// The length of the number or the word at the start.
#[inline(always)]
fn bare_length(bytes: &[u8]) -> usize {
    // With one more bit set, `]` is `}`.
    let ends = |word| equal(word, b',') | equal(word | (ONES * 0x20), b'}') | below(word, b' ' + 1);
    find_soon(bytes, ends)
        .or_else(|| bytes.iter().position(|byte| matches!(byte, b',' | b'}' | b']' | ..=b' ')))
        .unwrap_or(bytes.len())
}

pub(crate) struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
    max_depth: usize,
}

impl<'a> Scanner<'a> {
    #[inline(always)]
    pub(crate) fn new(bytes: &'a [u8], max_depth: usize) -> Scanner<'a> {
        Scanner { bytes, at: 0, max_depth }
    }

    /// The value of the first member of an object that is wanted, by its name and value.
    #[inline(always)]
    pub(crate) fn find_member(
        &mut self,
        mut is_wanted: impl FnMut(Json<'a>, Json<'a>) -> bool,
    ) -> Result<Option<Json<'a>>, Unreadable> {
        if self.token() != Some(b'{') {
            return Err(Unreadable::NotAnObject);
        }
        if self.peek() == Some(b'}') {
            return Ok(None);
        }
        loop {
            if self.peek() != Some(b'"') {
                return Err(Unreadable::Invalid);
            }
            let name = self.string()?;
            if self.token() != Some(b':') {
                return Err(Unreadable::Invalid);
            }
            let value = self.value()?;
            // What follows is checked first: a number that was cut off must not pass for a smaller one.
            match self.token() {
                Some(b',' | b'}') if is_wanted(name, value) => return Ok(Some(value)),
                Some(b',') => {}
                Some(b'}') => return Ok(None),
                _ => return Err(Unreadable::Invalid),
            }
        }
    }

    /// The first element of an array that is wanted.
    pub(crate) fn find_element(
        &mut self,
        mut is_wanted: impl FnMut(Json<'a>) -> bool,
    ) -> Result<Option<Json<'a>>, Unreadable> {
        if self.token() != Some(b'[') {
            return Err(Unreadable::Invalid);
        }
        if self.peek() == Some(b']') {
            return Ok(None);
        }
        loop {
            let value = self.value()?;
            match self.token() {
                Some(b',' | b']') if is_wanted(value) => return Ok(Some(value)),
                Some(b',') => {}
                Some(b']') => return Ok(None),
                _ => return Err(Unreadable::Invalid),
            }
        }
    }

    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn token(&mut self) -> Option<u8> {
        self.peek().inspect(|_| self.at += 1)
    }

    #[inline(always)]
    pub(crate) fn value(&mut self) -> Result<Json<'a>, Unreadable> {
        let first = self.peek().ok_or(Unreadable::Invalid)?;
        let start = self.at;
        match first {
            b'"' => return self.string(),
            b'{' | b'[' => self.skip_container()?,
            b'-' | b'0'..=b'9' | b't' | b'f' | b'n' => self.at += bare_length(&self.bytes[start..]),
            _ => return Err(Unreadable::Invalid),
        }
        Ok(Json { raw: &self.bytes[start..self.at], has_escapes: false })
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Json<'a>, Unreadable> {
        let start = self.at;
        let mut has_escapes = false;
        self.at += 1;
        loop {
            let rest = self.bytes.get(self.at..).ok_or(Unreadable::Invalid)?;
            let stop = quote_or_backslash(rest).ok_or(Unreadable::Invalid)?;
            self.at += stop + 1;
            if rest[stop] == b'"' {
                return Ok(Json { raw: &self.bytes[start..self.at], has_escapes });
            }
            has_escapes = true;
            self.at += 1;
        }
    }

    fn skip_container(&mut self) -> Result<(), Unreadable> {
        let mut depth = 0;
        loop {
            match self.peek().ok_or(Unreadable::Invalid)? {
                b'"' => {
                    self.string()?;
                    continue;
                }
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            self.at += 1;
            match depth {
                0 => return Ok(()),
                deep if deep == self.max_depth => return Err(Unreadable::TooDeep(deep)),
                _ => {}
            }
        }
    }
}

impl<'a> Json<'a> {
    /// The one value that `text` holds.
    pub fn parse(text: &'a [u8]) -> Result<Json<'a>, Unreadable> {
        Scanner::new(text, usize::MAX).value()
    }

    /// Visits the names and values of the object in `text`, for as long as `visit` says so.
    #[inline(always)]
    pub fn each_member(
        text: &'a [u8],
        max_depth: usize,
        mut visit: impl FnMut(Json<'a>, Json<'a>) -> bool,
    ) -> Result<(), Unreadable> {
        Scanner::new(text, max_depth)
            .find_member(
                #[inline(always)]
                |name, value| !visit(name, value),
            )
            .map(drop)
    }

    /// An object's names and values, in their order.
    pub fn members(self) -> Result<Vec<(Json<'a>, Json<'a>)>, Unreadable> {
        let mut members = Vec::new();
        Scanner::new(self.raw, usize::MAX).find_member(|name, value| {
            members.push((name, value));
            false
        })?;
        Ok(members)
    }

    pub fn elements(self) -> Result<Vec<Json<'a>>, Unreadable> {
        let mut elements = Vec::new();
        Scanner::new(self.raw, usize::MAX).find_element(|element| {
            elements.push(element);
            false
        })?;
        Ok(elements)
    }
}
