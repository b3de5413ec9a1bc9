//! Values from JSON, and as JSON.

use std::borrow::Cow;

use brooklet_json::{Json, Unreadable};
use brooklet_record::limits::FORMAT_NESTING;
use brooklet_record::text::quote;
use serde::de::IgnoredAny;

use super::{Decimal, Outcome, Value};

fn invalid(json: &[u8]) -> String {
    format!("{} is not valid JSON", quote(json))
}

/// Fields are found without reading all of a document, so what is copied must be checked.
#[inline]
pub(crate) fn check_json(json: &[u8]) -> Result<(), String> {
    // Most fields are whole numbers or plain text. With no early end, these loops are vectorised.
    let is_plain = match json {
        [b'1'..=b'9', digits @ ..] => digits.iter().fold(true, |all, it| all & it.is_ascii_digit()),
        [b'"', text @ .., b'"'] => text
            .iter()
            .fold(true, |all, &it| all & matches!(it, b' '..=b'~') & (it != b'"') & (it != b'\\')),
        _ => false,
    };
    if is_plain {
        return Ok(());
    }
    let parsed = str::from_utf8(json).ok().map(serde_json::from_str::<IgnoredAny>);
    parsed.and_then(Result::ok).map(drop).ok_or_else(|| invalid(json))
}

/// The field of that name or else, as SQL's names have no case, one that differs only in that.
pub(crate) fn member<N: AsRef<[u8]>, T>(
    members: impl IntoIterator<Item = (N, T)>,
    wanted: &str,
) -> Option<T> {
    let mut alike = None;
    for (name, value) in members {
        match name.as_ref() {
            name if name == wanted.as_bytes() => return Some(value),
            name if name.eq_ignore_ascii_case(wanted.as_bytes()) => _ = alike.get_or_insert(value),
            _ => {}
        }
    }
    alike
}

#[inline]
fn text_of(json: Json<'_>) -> Result<Cow<'_, str>, String> {
    let text = match json.text() {
        Ok(Cow::Borrowed(bytes)) => str::from_utf8(bytes).ok().map(Cow::Borrowed),
        Ok(Cow::Owned(bytes)) => String::from_utf8(bytes).ok().map(Cow::Owned),
        Err(_) => None,
    };
    text.ok_or_else(|| invalid(json.raw()))
}

impl<'a> Value<'a> {
    #[inline]
    pub(crate) fn of_json(json: Json<'a>) -> Outcome<'a> {
        Value::nested(json, 0)
    }

    fn nested(json: Json<'a>, depth: usize) -> Outcome<'a> {
        let unreadable = |_: Unreadable| invalid(json.raw());
        match json.raw() {
            [b'"', ..] => text_of(json).map(Value::Text),
            [b'[' | b'{', ..] if depth == FORMAT_NESTING.get() => Err(format!(
                "it nests deeper than the limit of {FORMAT_NESTING} levels; flatten it, or raise {}",
                FORMAT_NESTING.flag()
            )),
            [b'[', ..] => {
                let items = json.elements().map_err(unreadable)?.into_iter();
                items
                    .map(|it| Value::nested(it, depth + 1))
                    .collect::<Result<_, _>>()
                    .map(Value::List)
            }
            [b'{', ..] => {
                let field = |(name, it)| Ok((text_of(name)?, Value::nested(it, depth + 1)?));
                let fields = json.members().map_err(unreadable)?.into_iter().map(field);
                fields.collect::<Result<_, String>>().map(Value::Struct)
            }
            b"null" => Ok(Value::Null),
            b"true" => Ok(Value::Bool(true)),
            b"false" => Ok(Value::Bool(false)),
            number => Value::of_number(number).ok_or_else(|| invalid(number)),
        }
    }

    /// An integer, else a decimal where it is a plain fraction that fits, else a double.
    #[inline]
    pub(crate) fn of_number(text: &[u8]) -> Option<Value<'static>> {
        Decimal::of_short(text).map(Value::from).or_else(|| any_number(str::from_utf8(text).ok()?))
    }

    pub(crate) fn write_json(&self, out: &mut Vec<u8>) {
        fn scalar(value: &(impl serde::Serialize + ?Sized), out: &mut Vec<u8>) {
            serde_json::to_writer(out, value).expect("text and numbers can be written to memory");
        }
        match self {
            Value::Null => out.extend_from_slice(b"null"),
            Value::Bool(flag) => scalar(flag, out),
            Value::Integer(digits) => Decimal { digits: *digits, scale: 0 }.write(out),
            Value::Decimal(number) => number.write(out),
            Value::Double(number) if number.is_finite() => scalar(number, out),
            Value::Double(number) if number.is_nan() => scalar("NaN", out),
            Value::Double(number) => {
                scalar(if *number > 0.0 { "Infinity" } else { "-Infinity" }, out)
            }
            Value::Text(text) => scalar(text, out),
            Value::Moment(moment) => scalar(&moment.to_rfc_3339(), out),
            Value::Interval(interval) => scalar(&interval.to_string(), out),
            Value::List(items) => {
                out.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    item.write_json(out);
                }
                out.push(b']');
            }
            Value::Struct(fields) => {
                out.push(b'{');
                for (index, (name, field)) in fields.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    scalar(name, out);
                    out.push(b':');
                    field.write_json(out);
                }
                out.push(b'}');
            }
        }
    }
}

fn any_number(text: &str) -> Option<Value<'static>> {
    let double = text.parse().ok()?;
    let exact = || match text.split_once('.') {
        None => text.parse().ok().map(Value::Integer),
        Some((whole, fraction)) => {
            let digits = [whole, fraction].concat().parse().ok()?;
            Decimal::new(digits, fraction.len().try_into().ok()?).map(Value::Decimal)
        }
    };
    Some(exact().unwrap_or(Value::Double(double)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_text_is_judged_as_a_full_parser_judges_it() {
        const BYTES: &[u8] = b"\"\\01a.- \n\xc3\xa9";
        for length in 0..=5 {
            for number in 0..BYTES.len().pow(length) {
                let text = Vec::from_iter(
                    (0..length).map(|at| BYTES[number / BYTES.len().pow(at) % BYTES.len()]),
                );
                let is_json = serde_json::from_slice::<serde_json::Value>(&text).is_ok();
                assert_eq!(check_json(&text).is_ok(), is_json, "{}", quote(&text));
            }
        }
    }
}
