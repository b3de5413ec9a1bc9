//! The primitives of the engine's binary formats: variable-length integers and byte strings.

use crate::time::Time;

/// Stored bytes that this release cannot have written.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

#[cold]
fn cut_short() -> Malformed {
    Malformed("the bytes end too early".into())
}

/// Appends values that [`Reader`] reads back.
pub trait Write {
    fn unsigned(&mut self, value: u64);
    fn bytes(&mut self, bytes: Option<&[u8]>);

    fn signed(&mut self, value: i64) {
        self.unsigned(((value << 1) ^ (value >> 63)) as u64);
    }

    /// Writes `time` as its distance from `base`, which is short when they are close.
    fn time(&mut self, time: Time, base: Time) {
        self.signed(time.0.wrapping_sub(base.0));
    }
}

impl Write for Vec<u8> {
    #[inline(always)]
    fn unsigned(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    #[inline(always)]
    fn bytes(&mut self, bytes: Option<&[u8]>) {
        self.unsigned(bytes.map_or(0, |bytes| bytes.len() as u64 + 1));
        if let Some(bytes @ [_, ..]) = bytes {
            self.extend_from_slice(bytes);
        }
    }
}

/// Takes values off the front of a byte string.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or_else(cut_short)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N)?.try_into().map_err(|_| cut_short())
    }

    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.0.split_off_first().copied().ok_or_else(cut_short)
    }

    #[inline(always)]
    pub fn unsigned(&mut self) -> Result<u64, Malformed> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed("a number is too long".into()))
    }

    #[inline(always)]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T, Malformed> {
        T::try_from(self.unsigned()?).map_err(|_| Malformed("a number is out of range".into()))
    }

    #[inline(always)]
    pub fn signed(&mut self) -> Result<i64, Malformed> {
        let value = self.unsigned()?;
        Ok((value >> 1) as i64 ^ -((value & 1) as i64))
    }

    pub fn time(&mut self, base: Time) -> Result<Time, Malformed> {
        Ok(Time(base.0.wrapping_add(self.signed()?)))
    }

    #[inline(always)]
    pub fn bytes(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        let length = self.number::<usize>()?.checked_sub(1);
        length.map(|length| self.take(length)).transpose()
    }
}

/// Eight bytes that sort as the number does.
pub fn sortable(number: i64) -> [u8; 8] {
    (number ^ i64::MIN).to_be_bytes()
}

impl Reader<'_> {
    pub fn sortable(&mut self) -> Result<i64, Malformed> {
        Ok(i64::from_be_bytes(self.array()?) ^ i64::MIN)
    }

    pub fn sortable_time(&mut self) -> Result<Time, Malformed> {
        self.sortable().map(Time)
    }
}
