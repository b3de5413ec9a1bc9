//! Debezium's change events, once they are JSON.

use brooklet_json::Json;
use brooklet_record::fields::find;
use brooklet_record::text::quote;

/// What Debezium puts in place of a large value that a change did not touch.
const PLACEHOLDER: &str = "__debezium_unavailable_value";
const AS_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
const AS_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
/// The points that stand for it in PostGIS's two types.
const AS_POINTS: [&str; 2] =
    ["AQEAACDmEAAAAAAA/IPXl8EAAAD8g9eXwQ==", "AQEAACDmEAAADCHn/f9/ZkAYQs77/39WQA=="];

#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// A snapshot's row, an insert or an update. MongoDB's update may come without its document.
    Row(Option<Json<'a>>),
    Delete,
    Truncate,
}

impl<'a> Change<'a> {
    pub fn of(event: &'a [u8]) -> Result<Change<'a>, String> {
        let member = |name| find(event, name).ok().flatten();
        match member("op").map(Json::raw) {
            Some(b"\"r\"" | b"\"c\"" | b"\"u\"") => {
                Ok(Change::Row(member("after").filter(|row| row.raw().starts_with(b"{"))))
            }
            Some(b"\"d\"") => Ok(Change::Delete),
            Some(b"\"t\"") => Ok(Change::Truncate),
            Some(other) => Err(format!("its \"op\", {}, is no change of a row", quote(other))),
            None => Err(format!(
                "it has no \"op\", and so is no change event of Debezium's: {}; if the connector \
                 flattens its events, leave out \"envelope\"",
                quote(event)
            )),
        }
    }
}

/// Where an event stands among all of its connector's: when that emitted it, in nanoseconds, and
/// then its place in the database's log. A log alone may begin again, as after a restore.
pub fn position_of(event: &[u8]) -> Option<(i64, i64)> {
    let number = |path| str::from_utf8(find(event, path).ok()??.raw()).ok()?.parse::<i64>().ok();
    let units = [("ts_ns", 1), ("ts_us", 1000), ("ts_ms", 1_000_000)];
    let emitted = units.into_iter().find_map(|(name, nanos)| number(name)?.checked_mul(nanos));
    let in_log = ["source.lsn", "source.pos", "source.ord"].into_iter().find_map(number);
    emitted.or(in_log).map(|_| (emitted.unwrap_or_default(), in_log.unwrap_or_default()))
}

/// Whether a null may stand for `earlier`, left out. Debezium has no placeholder for an array of
/// some types, such as `numeric[]`, and Postgres stores any value of a wide row apart.
pub fn may_hide(event: &[u8], earlier: Json<'_>, earlier_row: &[u8]) -> bool {
    /// Postgres does so from about 2,000 bytes. JSON may be shorter than that.
    const WIDE_ROW: usize = 1000;
    /// It moves the largest values first.
    const LARGE_ARRAY: usize = 200;
    let member = |name| find(event, name).ok().flatten().map(Json::raw);
    earlier.raw().starts_with(b"[")
        && earlier.raw().len() >= LARGE_ARRAY
        && earlier_row.len() >= WIDE_ROW
        && member("op") == Some(b"\"u\"")
        && member("source.connector") == Some(b"\"postgresql\"")
        && member("before").is_none_or(|before| before == b"null")
}

/// What [`is_unavailable`] knows as one.
pub fn placeholder() -> String {
    format!("\"{PLACEHOLDER}\"")
}

/// Whether a column holds the placeholder, in any of the forms that types give it.
pub fn is_unavailable(column: Json<'_>) -> bool {
    let is_placeholder = |json: Json<'_>| {
        let text = json.raw().strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\""));
        let text = text.unwrap_or_default();
        [PLACEHOLDER, AS_BASE64].iter().any(|it| it.as_bytes() == text)
    };
    let holds =
        |text: &[u8], wanted: &str| text.windows(wanted.len()).any(|it| it == wanted.as_bytes());
    match column.raw() {
        long if long.len() > 2000 => false,
        [b'"', b'{', ..] => {
            column.text().is_ok_and(|text| holds(&text, &format!("{{\"{PLACEHOLDER}\"")))
        }
        [b'"', ..] => is_placeholder(column),
        object @ [b'{', ..] => {
            let first = column.members().ok().and_then(|members| members.first().copied());
            first.is_some_and(|(name, _)| is_placeholder(name))
                || AS_POINTS.iter().any(|point| holds(object, point))
        }
        _ => match &column.elements().unwrap_or_default()[..] {
            [only] => is_placeholder(*only) || holds(only.raw(), AS_UUID),
            elements => elements.iter().map(|it| count_in(*it)).eq(PLACEHOLDER.bytes().map(Some)),
        },
    }
}

/// An array of numbers has one for each byte of the placeholder. One of times has had them turned
/// into days, or fractions of a second, since 1970.
fn count_in(element: Json<'_>) -> Option<u8> {
    let text = String::from_utf8(element.text().ok()?.into()).ok()?;
    let fraction = text.trim_start_matches("1970-01-01T").strip_prefix("00:00:00.");
    let number: f64 = match (fraction, text.parse::<jiff::civil::Date>()) {
        (Some(fraction), _) => fraction.trim_end_matches('Z').parse().ok()?,
        (_, Ok(date)) if date.year() == 1970 => (date.day_of_year() - 1).into(),
        _ => text.parse().ok()?,
    };
    Some(number as u8).filter(|byte| f64::from(*byte) == number)
}
