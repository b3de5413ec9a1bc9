//! Numbers as exact decimals, whatever their size.

use std::fmt;

/// Past this many digits a number is written with an exponent.
const PLAIN_DIGITS: i64 = 400;

/// `digits` times ten to the `exponent`. Equal numbers have equal fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decimal {
    is_negative: bool,
    /// With no zero at either end, and so empty for 0.
    digits: String,
    exponent: i64,
}

impl Decimal {
    /// Reads a JSON number. A plus sign and leading zeros, as text may have them, are allowed.
    pub fn parse(text: &str) -> Option<Decimal> {
        let (mantissa, exponent) = match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, i64::from(exponent.parse::<i32>().ok()?)),
            None => (text, 0),
        };
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all = [whole, fraction].concat();
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let significant = all.trim_end_matches('0');
        let exponent = exponent + whole.len() as i64 - significant.len() as i64;
        let digits = significant.trim_start_matches('0').to_owned();
        let is_zero = digits.is_empty();
        Some(Decimal {
            is_negative: !is_zero && mantissa.starts_with('-'),
            digits,
            exponent: if is_zero { 0 } else { exponent },
        })
    }

    /// Whether it is negative, its digits with no zero at either end, and their power of ten.
    pub fn parts(&self) -> (bool, &str, i64) {
        (self.is_negative, &self.digits, self.exponent)
    }

    pub fn is_integer(&self) -> bool {
        self.exponent >= 0
    }

    /// How many digits stand before the point; for a number below 1, minus the zeros after it.
    fn magnitude(&self) -> i64 {
        self.digits.len() as i64 + self.exponent
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Decimal) -> std::cmp::Ordering {
        let size = |it: &Decimal| (!it.digits.is_empty(), it.magnitude());
        let by_size = size(self).cmp(&size(other)).then_with(|| self.digits.cmp(&other.digits));
        let by_sign = other.is_negative.cmp(&self.is_negative);
        by_sign.then(if self.is_negative { by_size.reverse() } else { by_size })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Decimal) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// The shortest spelling without an exponent: `42`, `1.5`, `0.001`.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Decimal { digits, exponent, .. } = self;
        let sign = if self.is_negative { "-" } else { "" };
        let zeros = |count: i64| "0".repeat(count.unsigned_abs() as usize);
        match self.magnitude() {
            _ if digits.is_empty() => f.write_str("0"),
            magnitude if magnitude.abs() > PLAIN_DIGITS => write!(f, "{sign}{digits}e{exponent}"),
            _ if self.is_integer() => write!(f, "{sign}{digits}{}", zeros(*exponent)),
            magnitude @ ..=0 => write!(f, "{sign}0.{}{digits}", zeros(magnitude)),
            magnitude => {
                let (whole, fraction) = digits.split_at(magnitude as usize);
                write!(f, "{sign}{whole}.{fraction}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_number_prints_alike() {
        for (plain, spellings) in [
            ("42", ["42.0", "4.2e1", "420E-1", "+042"]),
            ("0", ["-0", "0.000", "0e9", "-0.0e-9"]),
            ("-0.015", ["-0.0150", "-15e-3", "-1.5e-2", "-.015"]),
            ("1200.5", ["1200.50", "1.2005e+3", "12005e-1", "01200.5"]),
            ("1e999", ["1e999", "10e998", "0.1e1000", "1.0E+999"]),
        ] {
            for spelling in spellings {
                assert_eq!(Decimal::parse(spelling).unwrap().to_string(), plain, "{spelling}");
            }
        }
        for text in ["", "-", ".", "1e", "1x", "NaN", "inf", "1.2.3", "--1", "1e99999999999"] {
            assert_eq!(Decimal::parse(text), None, "{text}");
        }
    }

    #[test]
    fn numbers_sort_by_value() {
        let ascending = ["-1e30", "-12", "-11.5", "-0.01", "0", "1e-9", "0.2", "0.21", "2", "10"];
        let numbers = ascending.map(|text| Decimal::parse(text).unwrap());
        assert!(numbers.is_sorted_by(|a, b| a < b));
    }
}
