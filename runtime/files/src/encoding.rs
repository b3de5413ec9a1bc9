//! Tells text from binary files, and turns text into UTF-8.

use std::io::{self, Cursor, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::Stop;

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

const EXPORT: &str = "export it as CSV or JSON Lines";
const SIGNATURES: &[(&[u8], &str, &str)] = &[
    (b"\x1F\x8B", "a gzip file", "pipe it through `gzip -dc` and give - as the file"),
    (b"\x28\xB5\x2F\xFD", "a Zstandard file", "pipe it through `zstd -dc` and give - as the file"),
    (b"\xFD7zXZ\0", "an xz file", "pipe it through `xz -dc` and give - as the file"),
    (b"BZh91AY&SY", "a bzip2 file", "pipe it through `bzip2 -dc` and give - as the file"),
    (
        b"PK\x03\x04",
        "a zip archive or an Excel workbook (.xlsx)",
        "unpack it, or save the sheet as CSV",
    ),
    (
        b"\xD0\xCF\x11\xE0",
        "an Excel workbook (.xls) or another Office file",
        "save the sheet as CSV",
    ),
    (b"PAR1\x15", "a Parquet file", EXPORT),
    (b"ARROW1\0", "an Arrow file", EXPORT),
    (b"Obj\x01", "an Avro file", EXPORT),
    (b"SQLite format 3\0", "an SQLite database", EXPORT),
    (b"%PDF-", "a PDF document", EXPORT),
    (b"\xFF\xFE\0\0", "UTF-32 text", "save it as UTF-8"),
    (b"\0\0\xFE\xFF", "UTF-32 text", "save it as UTF-8"),
];

/// Refuses binary input and decodes UTF-16. Waits for no more than the first line.
pub(crate) fn text(
    mut input: Box<dyn Read + Send>,
    notes: &mut Vec<String>,
) -> Result<(Box<dyn Read + Send>, Charset), Stop> {
    let mut head = Vec::new();
    let mut ended = false;
    while !ended && head.len() < 16 && !head.contains(&b'\n') {
        ended = read_some(&mut input, &mut head, 1024)? == 0;
    }
    if ended {
        // A terminal would wait for a second end of input.
        input = Box::new(io::empty());
    }
    if let Some((_, what, remedy)) = SIGNATURES.iter().find(|(start, ..)| head.starts_with(start)) {
        return Err(Stop::File(format!("is {what}; {remedy}")));
    }
    let encoding =
        Encoding::for_bom(&head).map(|(encoding, _)| encoding).or_else(|| unmarked_utf16(&head));
    if encoding.is_none() && is_binary(&head) {
        return Err(Stop::File(format!("is binary data, not text; {EXPORT}")));
    }
    if head.starts_with(BYTE_ORDER_MARK) {
        head.drain(..BYTE_ORDER_MARK.len());
    }
    let whole = Cursor::new(head).chain(input);
    Ok(match encoding {
        None => (Box::new(whole), Charset::Ascii),
        Some(encoding) if encoding == UTF_8 => (Box::new(whole), Charset::Utf8),
        Some(encoding) => {
            notes.push(format!("read as {}", encoding.name()));
            let mut decoder = DecodeReaderBytesBuilder::new();
            (Box::new(decoder.encoding(Some(encoding)).strip_bom(true).build(whole)), Charset::Utf8)
        }
    })
}

/// Appends what one read gives, and returns how much that was.
pub(crate) fn read_some(
    input: &mut dyn Read,
    buffer: &mut Vec<u8>,
    most: usize,
) -> io::Result<usize> {
    let held = buffer.len();
    buffer.resize(held + most, 0);
    let count = loop {
        match input.read(&mut buffer[held..]) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => break result,
        }
    };
    buffer.truncate(held + count.as_ref().unwrap_or(&0));
    count
}

/// Digits and separators are ASCII in any language, so UTF-16 has many zeros, all on one side.
fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    let is_text = |byte: u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    [(UTF_16LE, 0, 1), (UTF_16BE, 1, 0)].into_iter().find_map(|(encoding, low, high)| {
        let ascii =
            head.chunks_exact(2).filter(|pair| is_text(pair[low]) && pair[high] == 0).count();
        let zeros = head.chunks_exact(2).filter(|pair| pair[low] == 0).count();
        (ascii * 6 > head.len() && ascii > zeros * 4).then_some(encoding)
    })
}

/// A stray control character, or a log's colours, do not make a file binary.
fn is_binary(head: &[u8]) -> bool {
    let controls = head.iter().filter(|byte| matches!(byte, 0 | 2..=8 | 14..=25)).count();
    controls > 2 && controls * 32 > head.len()
}

/// What the text has shown itself to be so far. The first byte outside ASCII decides.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Charset {
    Ascii,
    Utf8,
    Windows1252,
}

impl Charset {
    /// Leaves broken bytes in a UTF-8 file as they are: another encoding would garble the rest.
    pub(crate) fn decode(&mut self, bytes: &mut Vec<u8>, line: u64, notes: &mut Vec<String>) {
        if *self == Charset::Utf8 || bytes.is_ascii() {
            return;
        }
        match str::from_utf8(bytes) {
            Ok(_) if *self == Charset::Ascii => *self = Charset::Utf8,
            // Windows-1252 is hardly ever valid UTF-8 by chance; files were joined.
            Ok(_) => {}
            Err(_) => {
                if *self == Charset::Ascii {
                    notes.push(format!("read as Windows-1252, since line {line} is not UTF-8"));
                }
                *self = Charset::Windows1252;
                *bytes =
                    WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned().into_bytes();
            }
        }
    }
}
