//! Small files that people edit, however their editor saved them.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use brooklet_record::limits::{Limit, SCHEMA_BYTES};
use brooklet_record::text::{shorten, size};

use crate::output::printable;

/// `flag` is what raises the limit.
pub(super) fn read_bytes(path: &Path, limit: usize, flag: &str) -> Result<Vec<u8>> {
    let shown = path.display();
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("{shown}: no such file or folder; check the path")
        }
        read => read.with_context(|| format!("{shown} cannot be read"))?,
    };
    if bytes.len() > limit {
        bail!("{shown} is past the limit of {}; split it, or raise {flag}", size(limit));
    }
    Ok(bytes)
}

/// Reads UTF-8, or UTF-16 with its mark, with any kind of line end, and gives lines that end in `\n`.
pub(crate) fn read(path: &Path, limit: &Limit<usize>) -> Result<String> {
    let bytes = read_bytes(path, limit.get(), &limit.flag())?;
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if malformed || text.contains('\0') {
        let line = line_at(&text, text.find([char::REPLACEMENT_CHARACTER, '\0']).unwrap_or(0));
        bail!("{}:{line}: this is not {} text; save it as UTF-8", path.display(), encoding.name());
    }
    Ok(text)
}

pub(crate) fn read_schema(path: &Path) -> Result<String, String> {
    read(path, &SCHEMA_BYTES).map_err(|error| format!("{error:#}"))
}

/// The line, counted from 1, that holds the byte at `offset`.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

/// `FILE:LINE: message`, and under it that line of `text`.
pub(crate) fn point_at(path: &Path, text: &str, line: usize, message: &str) -> String {
    const SHOWN: usize = 160;
    let heading = format!("{}:{line}: {}", path.display(), printable(message));
    match text.lines().nth(line.saturating_sub(1)).filter(|source| !source.trim().is_empty()) {
        Some(source) => {
            let more = if source.len() > SHOWN { "…" } else { "" };
            format!("{heading}\n{line:>5} | {}{more}", printable(shorten(source, SHOWN)))
        }
        None => heading,
    }
}
