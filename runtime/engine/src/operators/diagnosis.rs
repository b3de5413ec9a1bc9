//! Names what is wrong with a payload that failed, where its reader would only say "not JSON".
//!
//! It is done here so that it serves every SDK, and modules that were built long ago.

use brooklet_record::batch::Row;

/// Adds to the first line of `reason` what the record's bytes show.
pub(super) fn explain(reason: &mut String, row: &Row<'_>) {
    let key = row.key.filter(|_| reason.contains("$key"));
    let cells = [("value", row.value), ("right side", row.partner), ("key", key)];
    let finding = cells.into_iter().find_map(|(name, cell)| {
        let setting = if name == "key" { "key_format" } else { "format" };
        let finding = framing(cell?, setting).or_else(|| bare_constant(cell?))?;
        Some(format!("; the {name} {finding}"))
    });
    let line_end = reason.find('\n').unwrap_or(reason.len());
    reason.insert_str(line_end, &finding.unwrap_or_default());
}

fn framing(bytes: &[u8], setting: &str) -> Option<String> {
    let ([0, id @ ..], [_, ..]) = bytes.split_first_chunk::<5>()? else { return None };
    let id = Some(u32::from_be_bytes(*id)).filter(|id| *id > 0)?;
    Some(format!(
        "begins as a schema registry's framing does, with a zero byte and the schema id {id}, \
         so its source needs a {setting:?} such as \"avro\""
    ))
}

/// Python's `json` and others write these for floats, though JSON has no such numbers.
fn bare_constant(bytes: &[u8]) -> Option<String> {
    let (mut rest, mut in_string) = (bytes.trim_ascii_start(), false);
    rest.first().filter(|first| b"{[".contains(first))?;
    while let Some(byte) = rest.split_off_first() {
        match byte {
            b'\\' if in_string => drop(rest.split_off_first()),
            b'"' => in_string = !in_string,
            b':' | b',' | b'[' | b'-' if !in_string => {
                let word = rest.trim_ascii_start();
                let starts = |name: &&str| {
                    word.get(..name.len())
                        .is_some_and(|it| it.eq_ignore_ascii_case(name.as_bytes()))
                };
                if let Some(name) = ["NaN", "Infinity", "Inf"].into_iter().find(starts) {
                    return Some(format!(
                        "holds {name}, which is not JSON; have its producer write null there"
                    ));
                }
            }
            _ => {}
        }
    }
    None
}
