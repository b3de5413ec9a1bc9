//! Finds where JSON's plain strings and numbers end, eight bytes at a time.

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = ONES << 7;

/// The most digits that fit an `i64` whatever they are.
const INTEGER_DIGITS: usize = 18;

pub(super) struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

pub(super) enum Number<'a> {
    Positive(u64),
    Negative(i64),
    /// It has a fraction or an exponent.
    Decimal(&'a str),
}

/// The lowest bit that this sets is in the first byte of `word` that is less than `bound`.
#[inline(always)]
fn bytes_below(word: u64, bound: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(bound)) & !word & HIGH_BITS
}

#[inline(always)]
fn bytes_equal(word: u64, byte: u8) -> u64 {
    bytes_below(word ^ (ONES * u64::from(byte)), 1)
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Scanner<'a> {
        Scanner { text, at: 0 }
    }

    pub(super) fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    pub(super) fn skip(&mut self, bytes: usize) {
        self.at += bytes;
    }

    /// From now on nothing is found, and the text never ends.
    pub(super) fn spoil(&mut self) {
        self.at = self.text.len() + 1;
    }

    #[inline(always)]
    pub(super) fn is_at_end(&mut self) -> bool {
        self.at == self.text.len() || (self.peek() == 0 && self.at == self.text.len())
    }

    /// Zero past the end.
    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(0)
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub(super) fn peek(&mut self) -> u8 {
        match self.byte(self.at) {
            ..=b' ' => self.peek_after_space(),
            byte => byte,
        }
    }

    #[inline(never)]
    fn peek_after_space(&mut self) -> u8 {
        while matches!(self.byte(self.at), b' ' | b'\t' | b'\n' | b'\r') {
            self.at += 1;
        }
        self.byte(self.at)
    }

    /// It branches, so that the processor goes on reading without waiting for the comparison.
    #[inline(always)]
    pub(super) fn take(&mut self, token: u8) -> bool {
        let at = self.at;
        if self.byte(at) == token {
            self.at = at + 1;
            return true;
        }
        self.take_after_space(token)
    }

    #[inline(never)]
    fn take_after_space(&mut self, token: u8) -> bool {
        let is_next = self.peek_after_space() == token;
        self.at += usize::from(is_next);
        is_next
    }

    #[inline(always)]
    pub(super) fn take_word(&mut self, word: &str) -> bool {
        let is_next = self.peek() == word.as_bytes()[0] && self.rest().starts_with(word);
        self.at += if is_next { word.len() } else { 0 };
        is_next
    }

    /// Eight bytes, with zeros past the end.
    #[inline(always)]
    fn word(&self, at: usize) -> u64 {
        match self.text.as_bytes().get(at..).and_then(<[u8]>::first_chunk) {
            Some(word) => u64::from_le_bytes(*word),
            None => self.last_word(at),
        }
    }

    #[inline(always)]
    fn last_word(&self, at: usize) -> u64 {
        let bytes = self.text.as_bytes();
        let left = bytes.len().saturating_sub(at);
        match bytes.last_chunk() {
            Some(word) => u64::from_le_bytes(*word).unbounded_shr(64 - 8 * left as u32),
            None => short_word(&bytes[bytes.len() - left..]),
        }
    }

    /// The first byte from `at` on in which `marks` sets a bit, as it must for a zero.
    #[inline(always)]
    fn find(&self, mut at: usize, marks: impl Fn(u64) -> u64) -> usize {
        let first = |found: u64| found.trailing_zeros() as usize / 8;
        // Most tokens end this soon, and in the sandbox each turn of a loop checks the time limit.
        if let Some(([one, other], _)) = (self.text.as_bytes().get(at..at + 16))
            .map(<[u8]>::as_chunks)
            .and_then(|(words, _)| words.split_first_chunk())
        {
            if let found @ 1.. = marks(u64::from_le_bytes(*one)) {
                return at + first(found);
            }
            if let found @ 1.. = marks(u64::from_le_bytes(*other)) {
                return at + 8 + first(found);
            }
            at += 16;
        }
        loop {
            match marks(self.word(at)) {
                0 => at += 8,
                found => return at + first(found),
            }
        }
    }

    /// Takes a string, unless it has an escape or something else is next.
    #[inline(always)]
    pub(super) fn plain_string(&mut self) -> Option<&'a str> {
        if self.peek() != b'"' {
            return None;
        }
        let start = self.at + 1;
        let end = self.find(start, |word| {
            bytes_equal(word, b'"') | bytes_equal(word, b'\\') | bytes_below(word, b' ')
        });
        let contents = self.text.get(start..end).filter(|_| self.byte(end) == b'"')?;
        self.at = end + 1;
        Some(contents)
    }

    /// Where the digits from `start` on end, if there are any.
    #[inline(always)]
    fn digits(&self, start: usize) -> Option<usize> {
        let end = self.find(start, |word| {
            let values = word ^ (ONES * u64::from(b'0'));
            (values.wrapping_add(ONES * (0x80 - 10)) | values) & HIGH_BITS
        });
        (end > start).then_some(end)
    }

    /// Where the next number's whole digits start and end, and where all of it ends.
    #[inline(always)]
    fn number_bounds(&mut self) -> Option<(usize, usize, usize)> {
        let mut start = self.at;
        if !self.byte(start).is_ascii_digit() {
            start = self.after_sign();
        }
        let whole_end = self.digits(start)?;
        if self.byte(start) == b'0' && whole_end > start + 1 {
            return None;
        }
        let mut end = whole_end;
        if self.byte(end) == b'.' {
            end = self.digits(end + 1)?;
        }
        if matches!(self.byte(end), b'e' | b'E') {
            end = self.exponent_end(end + 1)?;
        }
        Some((start, whole_end, end))
    }

    #[inline(never)]
    fn after_sign(&mut self) -> usize {
        let is_negative = self.peek() == b'-';
        self.at + usize::from(is_negative)
    }

    #[inline(never)]
    fn exponent_end(&self, start: usize) -> Option<usize> {
        self.digits(start + usize::from(matches!(self.byte(start), b'+' | b'-')))
    }

    /// Takes a value and gives its text, unless it has an escape, nests more than `levels` deep,
    /// or is not valid.
    #[inline]
    pub(super) fn plain_value(&mut self, levels: u8) -> Option<&'a str> {
        self.peek();
        let start = self.at;
        if !self.skip_value(levels) {
            self.at = start;
            return None;
        }
        self.text.get(start..self.at)
    }

    #[inline(always)]
    fn skip_value(&mut self, levels: u8) -> bool {
        match self.peek() {
            b'"' => self.plain_string().is_some(),
            b'-' | b'0'..=b'9' => self.skip_number(),
            _ => self.skip_other(levels),
        }
    }

    #[inline(never)]
    fn skip_other(&mut self, levels: u8) -> bool {
        let close = match self.peek() {
            b'{' if levels > 0 => b'}',
            b'[' if levels > 0 => b']',
            _ => return ["true", "false", "null"].into_iter().any(|word| self.take_word(word)),
        };
        self.at += 1;
        if self.take(close) {
            return true;
        }
        loop {
            let is_named = close == b']' || (self.plain_string().is_some() && self.take(b':'));
            if !is_named || !self.skip_value(levels - 1) {
                return false;
            }
            if !self.take(b',') {
                return self.take(close);
            }
        }
    }

    #[inline(always)]
    fn skip_number(&mut self) -> bool {
        self.number_bounds().map(|(.., end)| self.at = end).is_some()
    }

    /// Takes a number, unless it is a huge integer or `-0`, or something else is next.
    #[inline]
    pub(super) fn number(&mut self) -> Option<Number<'a>> {
        let (start, whole_end, end) = self.number_bounds()?;
        let number = if end > whole_end {
            Number::Decimal(self.text.get(self.at..end)?)
        } else {
            let digits = self.text.as_bytes().get(start..end)?;
            if digits.len() > INTEGER_DIGITS {
                return None;
            }
            match digits.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0')) {
                size if start == self.at => Number::Positive(size),
                0 => return None,
                size => Number::Negative(-size.cast_signed()),
            }
        };
        self.at = end;
        Some(number)
    }
}

#[cold]
#[inline(never)]
fn short_word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte))
}
