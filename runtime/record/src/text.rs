//! Wording that messages share.

/// Quotes a user's bytes for a message: shortened, and with control characters escaped.
pub fn quote(bytes: &[u8]) -> String {
    const SHOWN: usize = 80;
    let shown = String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN)]);
    let more = if bytes.len() > SHOWN { "…" } else { "" };
    format!("{shown:?}{more}")
}

/// Cuts `text` to at most `bytes` bytes, on a character boundary.
pub fn shorten(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// A clause to follow "unknown NAME": the nearest known name, or else the choices.
pub fn suggest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 32;
    let unknown = shorten(unknown, 100).to_lowercase();
    let known: Vec<&str> = known.into_iter().collect();
    let nearest = known
        .iter()
        .map(|name| (strsim::osa_distance(&unknown, &shorten(name, 100).to_lowercase()), name))
        .min()
        .filter(|(distance, _)| *distance <= (unknown.len() / 3).clamp(1, 3));
    match nearest {
        Some((_, name)) => format!("; did you mean {name:?}?"),
        None if known.is_empty() => String::new(),
        None => {
            let more = if known.len() > LISTED { ", …" } else { "" };
            let listed: Vec<_> =
                known.iter().take(LISTED).map(|name| format!("{name:?}")).collect();
            format!("; expected one of {}{more}", listed.join(", "))
        }
    }
}

/// A size in the largest binary unit that divides it.
pub fn size(bytes: usize) -> String {
    [("GiB", 30), ("MiB", 20), ("KiB", 10)]
        .into_iter()
        .find(|(_, shift)| bytes > 0 && bytes.trailing_zeros() >= *shift)
        .map_or_else(
            || format!("{bytes} bytes"),
            |(unit, shift)| format!("{} {unit}", bytes >> shift),
        )
}

/// Reads a size such as `64MiB` or `64 MiB`.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let digits = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
    let unit = match text[digits..].trim() {
        "" | "B" => Some(1),
        "KiB" => Some(1 << 10),
        "MiB" => Some(1 << 20),
        "GiB" => Some(1 << 30),
        _ => None,
    };
    unit.zip(text[..digits].parse::<usize>().ok())
        .and_then(|(unit, count)| count.checked_mul(unit))
        .ok_or_else(|| {
            format!("{} is not a size; write one such as \"64MiB\"", quote(text.as_bytes()))
        })
}
