//! MongoDB's documents, which Debezium gives as Extended JSON inside a string.

use brooklet_json::{Decimal, Json};
use brooklet_record::fields::find;

use crate::datum::{parse, text_of};
use crate::fault::Fault;
use crate::output::{Output, deeper};
use crate::temporal::{Temporal, Unit};

/// The event with its documents as plain JSON. None if it is another database's.
pub(crate) fn to_plain(event: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
    let text = |path| find(event, path).ok().flatten().filter(|it| it.raw().starts_with(b"\""));
    if text("after").is_none()
        && text("source.connector").is_none_or(|it| it.raw() != b"\"mongodb\"")
    {
        return Ok(None);
    }
    let mut out = vec![b'{'];
    for (name, value) in parse(event)?.members()? {
        out.extend_from_slice(name.raw());
        out.push(b':');
        match &*text_of(name)? {
            name @ ("before" | "after") => (parse(&value.text()?))
                .and_then(|document| write(document, 0, &mut out))
                .map_err(|fault| fault.within(name))?,
            _ => out.extend_from_slice(value.raw()),
        }
        out.next()?;
    }
    out.close(b'}');
    Ok(Some(out))
}

fn write(json: Json<'_>, depth: usize, out: &mut Vec<u8>) -> Result<(), Fault> {
    if let Ok(elements) = json.elements() {
        out.push(b'[');
        for element in elements {
            write(element, deeper(depth)?, out)?;
            out.next()?;
        }
        out.close(b']');
    } else if let Ok(members) = json.members() {
        if let Some((name, value)) = members.first()
            && write_typed(&text_of(*name)?, *value, out)?
        {
            return Ok(());
        }
        out.push(b'{');
        for (name, value) in members {
            out.extend_from_slice(name.raw());
            out.push(b':');
            write(value, deeper(depth)?, out)?;
            out.next()?;
        }
        out.close(b'}');
    } else {
        out.extend_from_slice(json.raw());
    }
    Ok(())
}

/// Writes the value of an object such as `{"$oid": …}`. False if it is no such object.
fn write_typed(name: &str, value: Json<'_>, out: &mut Vec<u8>) -> Result<bool, Fault> {
    let inner = |name| find(value.raw(), name).ok().flatten().unwrap_or(value);
    match name {
        "$oid" | "$uuid" | "$symbol" => out.extend_from_slice(value.raw()),
        "$binary" => out.extend_from_slice(inner("base64").raw()),
        "$numberInt" | "$numberLong" | "$numberDouble" | "$numberDecimal" => {
            let text = text_of(value)?;
            let is_number = Decimal::parse(&text).is_some() && parse(text.as_bytes()).is_ok();
            out.extend_from_slice(if is_number { text.as_bytes() } else { value.raw() });
        }
        "$date" => match text_of(inner("$numberLong"))?.parse() {
            Ok(millis) => {
                Temporal::Timestamp { unit: Unit::Millis, is_local: false }.write(millis, out);
            }
            Err(_) => out.extend_from_slice(value.raw()),
        },
        _ => return Ok(false),
    }
    Ok(true)
}
