//! Times that are a count since 1970.

use jiff::civil::DateTime;

use crate::time::EPOCH_SECONDS;

/// The value of 9 to 16 digits, as most times are. It takes them eight at a time.
#[inline(always)]
pub(super) fn long_integer(text: &[u8]) -> Option<i64> {
    const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
    let value_of = |digits: u64| {
        let are_digits =
            (digits | digits.wrapping_add(0x0606_0606_0606_0606)) & 0xf0f0_f0f0_f0f0_f0f0 == 0;
        let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00ff_00ff_00ff_00ff;
        let fours = pairs.wrapping_mul(100).wrapping_add(pairs >> 16) & 0x0000_ffff_0000_ffff;
        are_digits.then_some((fours & 0xffff) * 10_000 + (fours >> 32))
    };
    let overlap = 16_usize.checked_sub(text.len()).filter(|overlap| *overlap < 8)?;
    let [first, last] =
        [text.first_chunk()?, text.last_chunk()?].map(|word| u64::from_le_bytes(*word) ^ ZEROS);
    Some((value_of(first << (8 * overlap))? * 100_000_000 + value_of(last)?).cast_signed())
}

/// A decimal number times 10 to the `shift`, rounded down and saturated. Exact, where going through
/// a float would move some times into the millisecond before.
pub(super) fn scaled(text: &[u8], shift: i32) -> Option<i128> {
    let text = str::from_utf8(text).ok()?;
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix('-').unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let mut digits = whole.bytes().chain(fraction.bytes());
    if whole.is_empty() || !digits.clone().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(shift) + i64::from(exponent);
    let magnitude = (0..kept).fold(0_i128, |number, _| {
        number.saturating_mul(10).saturating_add(digits.next().map_or(0, |d| i128::from(d - b'0')))
    });
    Some(match mantissa.starts_with('-') {
        true => -magnitude - i128::from(digits.any(|digit| digit != b'0')),
        false => magnitude,
    })
}

/// What a number that was taken for `millis` more likely is, and the setting that would read it.
pub(super) fn lookalike(text: &[u8], millis: i64) -> Option<(&'static str, &'static str)> {
    let compact = match text.len() {
        8 => Some(("a date as YYYYMMDD", "%Y%m%d")),
        10 if text.starts_with(b"20") => Some(("a time as YYYYMMDDHH", "%Y%m%d%H")),
        12 => Some(("a time as YYYYMMDDHHMM", "%Y%m%d%H%M")),
        14 => Some(("a time as YYYYMMDDHHMMSS", "%Y%m%d%H%M%S")),
        _ => None,
    };
    let fits = |(_, pattern): &(&str, &str)| {
        DateTime::strptime(pattern, text).is_ok_and(|date| (1900..=2100).contains(&date.year()))
    };
    compact.filter(fits).or(match millis {
        // Nobody counts fractions of a millisecond in the first minutes of 1970.
        1..100_000 if text.contains(&b'.') => Some((
            "a spreadsheet's day number, which must be exported as a date, or seconds",
            "seconds",
        )),
        _ => EPOCH_SECONDS.contains(&millis.into()).then_some(("epoch seconds", "seconds")),
    })
}
