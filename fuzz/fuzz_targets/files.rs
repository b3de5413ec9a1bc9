//! A file of any bytes is read to its end or refused, and text reads the same in any pieces.
//!
//! The input's first byte picks the format and the flags, and the rest is the file.

#![no_main]

use std::io::{Cursor, Read};

use brooklet_files::{Format, Item, Options, Reader};

/// Gives a few bytes at a time, as a pipe may.
struct Trickle(Cursor<Vec<u8>>);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.by_ref().take(7).read(buffer)
    }
}

fn options(choice: u8) -> Options {
    let csv = Options { format: Format::Csv, ..Options::default() };
    match choice {
        b'j' => Options::default(),
        b'l' => Options { format: Format::Lines, skip_rows: 1, ..csv },
        b'r' => Options { format: Format::Records, ..csv },
        b';' => Options { delimiter: Some(b';'), decimal: Some(','), ..csv },
        b'0'..=b'3' => Options { header_row: Some((choice - b'0').into()), skip_rows: 1, ..csv },
        b'e' => Options { expected_columns: vec!["time".into()], null: vec!["-".into()], ..csv },
        _ => csv,
    }
}

fn read(file: impl Read + Send + 'static, options: &Options) -> Vec<Result<Item, String>> {
    match Reader::new(Box::new(file), "file", options.clone()) {
        Ok(reader) => reader.map(|item| item.map_err(|error| error.to_string())).collect(),
        Err(error) => vec![Err(error.to_string())],
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, file)) = input.split_first() else { return };
    let options = options(*choice);
    let items = read(Cursor::new(file.to_vec()), &options);
    let mut last_line = 1;
    for item in items.iter().flatten() {
        let (Item::Record { line, .. } | Item::Bad { line, .. }) = item;
        assert!((last_line..=file.len() as u64).contains(line), "{item:?}");
        last_line = *line;
        if let (Format::Csv, Item::Record { record, .. }) = (options.format, item) {
            let row =
                serde_json::from_slice::<serde::de::IgnoredAny>(record.value.as_ref().unwrap());
            assert!(row.is_ok(), "a row is not JSON: {item:?}");
        }
    }
    // Binary data and unmarked UTF-16 are told from the first read alone, so as not to hold up a pipe.
    if file.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace()) {
        assert_eq!(read(Trickle(Cursor::new(file.to_vec())), &options), items);
    }
});
