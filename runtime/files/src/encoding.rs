//! Tells text from binary files, and turns text into UTF-8.

use std::io::{self, Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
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
    (b"SQLite format 3\0", "an SQLite database", EXPORT),
    (b"%PDF-", "a PDF document", EXPORT),
    (b"\xFF\xFE\0\0", "UTF-32 text", "save it as UTF-8"),
    (b"\0\0\xFE\xFF", "UTF-32 text", "save it as UTF-8"),
];

/// An input, of which the first bytes have been read.
pub(crate) struct Begun {
    pub(crate) head: Vec<u8>,
    pub(crate) input: Box<dyn Read + Send>,
}

/// Waits for no more than the first line.
pub(crate) fn begin(mut input: Box<dyn Read + Send>) -> io::Result<Begun> {
    let mut head = Vec::new();
    while head.len() < 16 && !head.contains(&b'\n') {
        if read_some(&mut input, &mut head, 1024)? == 0 {
            // A terminal would wait for a second end of input.
            input = Box::new(io::empty());
            break;
        }
    }
    Ok(Begun { head, input })
}

/// Refuses binary input, and decodes what has a byte-order mark or a `given` encoding.
pub(crate) fn text(
    Begun { head, input }: Begun,
    given: Option<&'static Encoding>,
) -> Result<Box<dyn Read + Send>, Stop> {
    if let Some((_, what, remedy)) = SIGNATURES.iter().find(|(start, ..)| head.starts_with(start)) {
        return Err(Stop::File(format!("is {what}; {remedy}")));
    }
    if given.is_none() && Encoding::for_bom(&head).is_none() {
        refuse_binary(&head)?;
        return Ok(Box::new(Cursor::new(head).chain(input)));
    }
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(given).utf8_passthru(true).strip_bom(true);
    Ok(Box::new(decoder.build(Cursor::new(head).chain(input))))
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

/// The encoding of a file, which the library tells from its first line that is not ASCII.
pub(crate) fn guess(line: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(line, true);
    // A western domain, for Windows-1252 is by far the likeliest where a line leaves doubt.
    detector.guess(Some(b"de"), Utf8Detection::Allow)
}

/// Reads the value of `--encoding`.
pub fn parse_encoding(name: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or_else(|| "give a name such as utf-8, utf-16le, windows-1250 or shift_jis".into())
}

/// A stray control character, or a log's colours, do not make a file binary.
fn refuse_binary(head: &[u8]) -> Result<(), Stop> {
    let controls = head.iter().filter(|byte| matches!(byte, 0 | 2..=8 | 14..=25)).count();
    if controls > 2 && controls * 32 > head.len() {
        let wide = "If it is UTF-16 with no byte-order mark, pass --encoding utf-16le";
        return Err(Stop::File(format!("is binary data, not text; {EXPORT}. {wide}")));
    }
    Ok(())
}
