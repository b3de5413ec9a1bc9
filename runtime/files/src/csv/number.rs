//! The ways in which people write numbers.

use std::borrow::Cow;
use std::net::Ipv4Addr;

/// A decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Point,
    Comma,
}

/// A cell as a JSON number.
pub(super) struct Number<'a> {
    pub(super) json: Cow<'a, str>,
    /// It is written as text often is too: `(12)`, `12-` or `555 123`.
    pub(super) is_doubtful: bool,
}

/// What a cell is, when the decimal mark is not known.
pub(super) enum Reading<'a> {
    Text,
    /// The same under either mark.
    Either(Number<'a>),
    Only(Mark, Number<'a>),
    /// `1,234` or `1.234`.
    Ambiguous {
        point: Number<'a>,
        comma: Number<'a>,
    },
}

/// A number, a date or a time: what names are not.
pub(super) fn is_value(cell: &str) -> bool {
    let digits = cell.bytes().filter(u8::is_ascii_digit).count();
    let is_date =
        cell.starts_with(|c: char| c.is_ascii_digit()) && digits >= 3 && digits * 2 >= cell.len();
    is_date || !matches!(reading(cell), Reading::Text)
}

pub(super) fn reading(cell: &str) -> Reading<'_> {
    let point = parse(cell, Mark::Point);
    let Some(last_mark) = cell.bytes().rposition(|byte| matches!(byte, b'.' | b',')) else {
        return point.map_or(Reading::Text, Reading::Either);
    };
    // Most numbers need no second reading: only three digits after a mark can be either.
    let digits_after = cell.bytes().skip(last_mark + 1).take_while(u8::is_ascii_digit).count();
    let is_settled = point.is_some() && digits_after != 3 && cell.is_ascii();
    match (point, if is_settled { None } else { parse(cell, Mark::Comma) }) {
        (None, None) => Reading::Text,
        (Some(number), None) => Reading::Only(Mark::Point, number),
        (None, Some(_)) if cell.parse::<Ipv4Addr>().is_ok() => Reading::Text,
        (None, Some(number)) => Reading::Only(Mark::Comma, number),
        (Some(point), Some(comma)) => Reading::Ambiguous { point, comma },
    }
}

/// Keeps the digits as they are written, so that nothing is rounded.
pub(super) fn parse(cell: &str, mark: Mark) -> Option<Number<'_>> {
    let is_spelling = |byte: u8| {
        byte.is_ascii_digit()
            || !byte.is_ascii()
            || matches!(byte, b'+'..=b'.' | b'e' | b'E' | b'(' | b')' | b' ' | b'\'')
    };
    if !cell.bytes().all(is_spelling) {
        return None;
    }
    if !cell.is_ascii() {
        let ascii: String = cell.chars().map(to_ascii).collect::<Option<_>>()?;
        let Number { json, is_doubtful } = parse(&ascii, mark)?;
        return Some(Number { json: Cow::Owned(json.into_owned()), is_doubtful });
    }
    let accounting =
        cell.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).or(cell.strip_suffix('-'));
    let (sign, unsigned) = match accounting.or(cell.strip_prefix('-')) {
        Some(unsigned) => ("-", unsigned),
        None => ("", cell.strip_prefix('+').unwrap_or(cell)),
    };
    let position = |text: &str, wanted: &[u8]| text.bytes().position(|byte| wanted.contains(&byte));
    let (mantissa, exponent) =
        unsigned.split_at(position(unsigned, b"eE").unwrap_or(unsigned.len()));
    let (decimal, thousands) = if mark == Mark::Point { (b'.', ',') } else { (b',', '.') };
    let (grouped, fraction) = match position(mantissa, &[decimal]) {
        Some(at) => (&mantissa[..at], Some(&mantissa[at + 1..])),
        None => (mantissa, None),
    };
    if !fraction.is_none_or(is_digits) {
        return None;
    }
    let whole = match grouped {
        "" if fraction.is_some() => Cow::Borrowed("0"),
        _ if is_digits(grouped) => Cow::Borrowed(grouped),
        _ => Cow::Owned([thousands, ' ', '\''].into_iter().find_map(|by| ungroup(grouped, by))?),
    };
    let is_integer = fraction.is_none() && exponent.is_empty();
    let is_phone_number = is_integer && cell.starts_with('+') && whole.len() > 7;
    if is_phone_number || (whole.len() > 1 && whole.starts_with('0')) {
        return None;
    }
    let is_json = accounting.is_none()
        && !cell.starts_with('+')
        && whole.len() == grouped.len()
        && (fraction.is_none() || mark == Mark::Point);
    let json = match fraction {
        _ if is_json => Cow::Borrowed(cell),
        Some(fraction) => Cow::Owned([sign, &whole, ".", fraction, exponent].concat()),
        None => Cow::Owned([sign, &whole, exponent].concat()),
    };
    let fits = match is_integer {
        _ if exponent.is_empty() && whole.len() < 19 => true,
        true => json.parse::<i64>().is_ok() || json.parse::<u64>().is_ok(),
        false => json.parse().is_ok_and(f64::is_finite),
    };
    let is_doubtful = accounting.is_some() || (is_integer && grouped.contains(' '));
    fits.then_some(Number { json, is_doubtful })
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The digits of `1,234,567`.
fn ungroup(text: &str, by: char) -> Option<String> {
    let (first, rest) = text.split_once(by)?;
    let is_grouped = is_digits(first)
        && first.len() <= 3
        && !first.starts_with('0')
        && rest.split(by).all(|group| group.len() == 3 && is_digits(group));
    is_grouped.then(|| text.replace(by, ""))
}

fn to_ascii(c: char) -> Option<char> {
    match c {
        '\u{2212}' | '\u{2013}' => Some('-'),
        // Narrow and no-break spaces only ever group digits, as the apostrophe does.
        '\u{A0}' | '\u{202F}' | '\u{2009}' | '\u{2019}' => Some('\''),
        // Full-width forms.
        '\u{FF01}'..='\u{FF5E}' => char::from_u32(u32::from(c) - 0xFEE0),
        _ => c.is_ascii().then_some(c),
    }
}
