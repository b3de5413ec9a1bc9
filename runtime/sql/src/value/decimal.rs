//! Exact numbers of up to 38 digits.

use std::cmp::Ordering;
use std::fmt;

pub(super) const MOST_DIGITS: u8 = 38;

const POWERS: [i128; MOST_DIGITS as usize + 1] = {
    let (mut powers, mut index) = ([1; MOST_DIGITS as usize + 1], 1);
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

/// `digits`, of which the last `scale` stand after the point. An integer has a scale of 0.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Decimal {
    pub(crate) digits: i128,
    pub(crate) scale: u8,
}

#[derive(Clone, Copy)]
pub(crate) enum Rounding {
    /// A half goes away from zero.
    Nearest,
    Down,
    Up,
    TowardsZero,
}

impl Decimal {
    #[inline]
    pub(crate) fn new(digits: i128, scale: u8) -> Option<Decimal> {
        let decimal = Decimal { digits, scale };
        (scale <= MOST_DIGITS && decimal.has_at_most(MOST_DIGITS)).then_some(decimal)
    }

    #[inline]
    pub(crate) fn has_at_most(self, digits: u8) -> bool {
        self.digits.unsigned_abs() < POWERS[usize::from(digits)].unsigned_abs()
    }

    /// Most numbers fit a machine's word. None for any other text.
    #[inline]
    pub(crate) fn of_short(text: &[u8]) -> Option<Decimal> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        if unsigned.len() > 19 || !unsigned.last()?.is_ascii_digit() {
            return None;
        }
        let (mut digits, mut scale) = (0, 0);
        for (index, byte) in unsigned.iter().enumerate() {
            match byte {
                b'0'..=b'9' => digits = digits * 10 + u64::from(byte - b'0'),
                b'.' if scale == 0 => scale = (unsigned.len() - index - 1) as u8,
                _ => return None,
            }
        }
        let digits = if unsigned.len() < text.len() { -i128::from(digits) } else { digits.into() };
        Some(Decimal { digits, scale })
    }

    /// Its digits with so many zeros after them. Checking for overflow costs far more than a product.
    #[inline(always)]
    fn shifted(self, places: u8) -> Option<i128> {
        let power = POWERS[usize::from(places)];
        match (i64::try_from(self.digits), i64::try_from(power)) {
            (Ok(digits), Ok(power)) => Some(i128::from(digits) * i128::from(power)),
            _ => self.digits.checked_mul(power),
        }
    }

    /// The digits of both at the finer of their scales, and that scale.
    #[inline(always)]
    pub(crate) fn aligned(self, other: Decimal) -> Option<(i128, i128, u8)> {
        Some(match self.scale.cmp(&other.scale) {
            Ordering::Equal => (self.digits, other.digits, self.scale),
            Ordering::Less => (self.shifted(other.scale - self.scale)?, other.digits, other.scale),
            Ordering::Greater => {
                (self.digits, other.shifted(self.scale - other.scale)?, self.scale)
            }
        })
    }

    #[inline(always)]
    pub(crate) fn compare(self, other: Decimal) -> Ordering {
        match self.aligned(other) {
            Some((own, others, _)) => own.cmp(&others),
            // The coarser one has overflowed, and so is the further from zero.
            None if self.scale < other.scale => self.digits.cmp(&0),
            None => 0.cmp(&other.digits),
        }
    }

    /// With at most so many places. Below 0, it becomes a multiple of a power of ten.
    pub(crate) fn rounded(self, places: i64, rounding: Rounding) -> Option<Decimal> {
        let dropped = i64::from(self.scale).saturating_sub(places);
        if dropped <= 0 {
            return Some(self);
        }
        let scale = places.max(0) as u8;
        let Some(unit) = POWERS.get(dropped as usize) else {
            return Some(Decimal { digits: 0, scale });
        };
        let (kept, rest) = (self.digits / unit, self.digits % unit);
        let step = match rounding {
            Rounding::Nearest if rest.abs() >= unit / 2 => rest.signum(),
            Rounding::Down if rest < 0 => -1,
            Rounding::Up if rest > 0 => 1,
            _ => 0,
        };
        let digits = (kept + step).checked_mul(POWERS[places.min(0).unsigned_abs() as usize])?;
        Some(Decimal { digits, scale })
    }

    pub(crate) fn with_scale(self, scale: u8) -> Option<Decimal> {
        let rounded = self.rounded(scale.into(), Rounding::Nearest)?;
        Decimal::new(rounded.aligned(Decimal { digits: 0, scale })?.0, scale)
    }

    pub(crate) fn to_double(self) -> f64 {
        match i64::try_from(self.digits) {
            // Both are doubles exactly, so only the division rounds.
            Ok(digits) if digits.unsigned_abs() < 1 << 53 && self.scale <= 18 => {
                digits as f64 / POWERS[usize::from(self.scale)] as i64 as f64
            }
            _ => self.to_string().parse().unwrap_or(f64::NAN),
        }
    }

    pub(crate) fn write(self, out: &mut Vec<u8>) {
        let (mut buffer, scale) = (itoa::Buffer::new(), usize::from(self.scale));
        let digits = buffer.format(self.digits.unsigned_abs()).as_bytes();
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        out.extend((self.digits < 0).then_some(b'-'));
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        if scale > 0 {
            out.push(b'.');
            out.resize(out.len() + scale - fraction.len(), b'0');
            out.extend_from_slice(fraction);
        }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}
