//! Decimals as formats keep them: a big-endian integer in two's complement, and a scale.

use brooklet_json::Decimal;
use num_bigint::BigInt;

use crate::fault::Fault;

/// Postgres's highest precision. Printing takes time by the square of the length.
const DIGITS: usize = 1000;
const BYTES: usize = DIGITS * 416 / 1000 + 1;

fn too_long() -> Fault {
    format!("is a decimal of more than {DIGITS} digits").into()
}

/// Writes it as a JSON number, with all the places of its scale.
pub(crate) fn write(unscaled: &[u8], scale: i32, out: &mut Vec<u8>) -> Result<(), Fault> {
    let places = scale.unsigned_abs() as usize;
    if unscaled.len() > BYTES || places > DIGITS {
        return Err(too_long());
    }
    let text = BigInt::from_signed_bytes_be(unscaled).to_string();
    let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
    out.extend_from_slice(sign.as_bytes());
    if scale <= 0 {
        out.extend_from_slice(digits.as_bytes());
        out.extend(std::iter::repeat_n(b'0', if digits == "0" { 0 } else { places }));
    } else {
        out.extend(std::iter::repeat_n(b'0', (places + 1).saturating_sub(digits.len())));
        out.extend_from_slice(digits.as_bytes());
        out.insert(out.len() - places, b'.');
    }
    Ok(())
}

#[derive(Debug)]
pub(crate) struct Scaled {
    pub(crate) unscaled: Vec<u8>,
    pub(crate) scale: i32,
    pub(crate) digits: usize,
}

impl Scaled {
    /// With no `scale`, it keeps the places that it is written with. It is never rounded.
    pub(crate) fn of(text: &str, scale: Option<i32>) -> Result<Scaled, Fault> {
        let number = Decimal::parse(text).ok_or("is no decimal number")?;
        let (is_negative, digits, exponent) = number.parts();
        let written = text.split_once('.').filter(|_| !text.contains(['e', 'E']));
        let places = written.map_or(-exponent.min(0), |(_, fraction)| fraction.len() as i64);
        let scale = scale.map_or(places, i64::from);
        let zeros = usize::try_from(if digits.is_empty() { 1 } else { exponent + scale });
        let zeros = zeros.map_err(|_| {
            format!("is {number}, which has more than the schema's {scale} decimal places")
        })?;
        if digits.len() + zeros > DIGITS || scale.unsigned_abs() > DIGITS as u64 {
            return Err(too_long());
        }
        let sign = if is_negative { "-" } else { "" };
        let whole: BigInt = format!("{sign}{digits}{}", "0".repeat(zeros)).parse().expect("digits");
        let digits = digits.len() + zeros;
        Ok(Scaled { unscaled: whole.to_signed_bytes_be(), scale: scale as i32, digits })
    }

    /// In exactly so many bytes.
    pub(crate) fn widened(self, size: usize) -> Result<Vec<u8>, Fault> {
        let padding = size.checked_sub(self.unscaled.len()).filter(|_| size <= BYTES);
        let padding = padding.ok_or_else(|| format!("does not fit the schema's {size} bytes"))?;
        let sign = if self.unscaled[0] >= 0x80 { 0xff } else { 0 };
        Ok(std::iter::repeat_n(sign, padding).chain(self.unscaled).collect())
    }
}
