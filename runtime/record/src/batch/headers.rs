//! A record's headers, packed into one cell: for each, a name and then a value, both preceded by
//! their length as a little-endian `u32`. The length `u32::MAX` is a null value.

use super::WindowStamp;

/// Appends one header to a packed cell.
pub fn push(cell: &mut Vec<u8>, name: &[u8], value: Option<&[u8]>) {
    for part in [Some(name), value] {
        cell.extend(part.map_or(u32::MAX, |part| part.len() as u32).to_le_bytes());
        cell.extend_from_slice(part.unwrap_or_default());
    }
}

/// The headers in a packed cell, in order. Stops at anything malformed.
pub fn iter(mut cell: &[u8]) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
    std::iter::from_fn(move || take_header(&mut cell))
}

/// The value of the last header called `name`, which is the one that Kafka's clients report.
pub fn last<'a>(cell: &'a [u8], name: &str) -> Option<&'a [u8]> {
    iter(cell).filter(|(found, _)| *found == name.as_bytes()).last()?.1
}

/// Makes `rest` the headers whose names are not to be left out.
pub fn copy_unless(cell: &[u8], is_left_out: impl Fn(&[u8]) -> bool, rest: &mut Vec<u8>) {
    rest.clear();
    let others = iter(cell).filter(|(name, _)| !is_left_out(name));
    others.for_each(|(name, value)| push(rest, name, value));
}

pub fn is_well_formed(mut cell: &[u8]) -> bool {
    while !cell.is_empty() {
        if take_header(&mut cell).is_none() {
            return false;
        }
    }
    true
}

fn take_header<'a>(cell: &mut &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    Some((take_part(cell)??, take_part(cell)?))
}

fn take_part<'a>(cell: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match u32::from_le_bytes(cell.split_off(..4)?.try_into().ok()?) {
        u32::MAX => Some(None),
        length => cell.split_off(..length as usize).map(Some),
    }
}

/// Appends the headers that tell a result's window.
pub fn push_window(packed: &mut Vec<u8>, window: WindowStamp) {
    push(packed, b"window-start", Some(window.start.0.to_string().as_bytes()));
    push(packed, b"window-end", Some(window.end.0.to_string().as_bytes()));
    push(packed, b"window-final", Some(if window.is_final { b"true" } else { b"false" }));
}
