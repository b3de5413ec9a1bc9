use std::path::Path;

use brooklet_files::{Format, Options, open, parse_encoding};

use crate::{assert_stops, csv, format, read, values};

fn encodings(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{FEFF}{text}");
    let mut files = vec![encoding_rs::WINDOWS_1252.encode(text).0.into_owned()];
    files.extend([text.into(), marked.clone().into()]);
    files.push(marked.encode_utf16().flat_map(u16::to_le_bytes).collect());
    files.push(marked.encode_utf16().flat_map(u16::to_be_bytes).collect());
    files
}

#[test]
fn every_encoding_gives_utf8() {
    let row = r#"{"city":"München €","n":1}"#;
    for (text, kind) in [
        ("city,n\r\nMünchen €,1\r\n".into(), Format::Csv),
        (format!("{row}\r\n"), Format::Json),
        (format!("[\n{row}\n]"), Format::Json),
        (format!("{{\"value\":{row}}}"), Format::Records),
    ] {
        for file in encodings(&text) {
            assert_eq!(values(file, format(kind)), [row]);
        }
    }
}

#[test]
fn windows_1252_may_show_late() {
    let outcome =
        read([b"n,city\n", "1,Ulm\n".repeat(20_000).as_bytes(), b"2,Caf\xE9\n"].concat(), csv());
    assert_eq!(outcome.values.last().unwrap(), r#"{"n":2,"city":"Café"}"#);
    assert_eq!(
        outcome.notes,
        ["read as windows-1252, going by line 20002; --encoding overrides that"]
    );
}

#[test]
fn short_western_words_and_other_scripts_are_told_apart() {
    use encoding_rs::{SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};
    let western = ["25°C", "São Paulo", "Århus", "£5", "µg/m³", "Niño", "l’été", "Straße"];
    let others = [(WINDOWS_1251, "Нижний Новгород"), (SHIFT_JIS, "東京都の天気は晴れです")];
    for (encoding, word) in western.map(|word| (WINDOWS_1252, word)).into_iter().chain(others) {
        let file = encoding.encode(&format!("n,word\n1,{word}\n")).0.into_owned();
        assert_eq!(values(file, csv()), [format!(r#"{{"n":1,"word":"{word}"}}"#)]);
    }
}

#[test]
fn utf16_without_a_mark_needs_the_flag() {
    let file: Vec<u8> = "n,city\n1,Köln\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_stops(&file, csv(), &["--encoding utf-16le"]);
    let options = Options { encoding: parse_encoding("utf-16le").ok(), ..csv() };
    assert_eq!(values(file, options), [r#"{"n":1,"city":"Köln"}"#]);
}

#[test]
fn broken_bytes_in_a_utf8_file_are_one_bad_row() {
    let outcome =
        read(["n,city\n1,Köln\n".as_bytes(), b"2,K\xC3\n", "3,Köln\n".as_bytes()].concat(), csv());
    assert_eq!((outcome.lines, outcome.bad[0].0), (vec![2, 4], 3));
}

#[test]
fn binary_files_are_named() {
    for (start, what) in [
        (&b"\x1F\x8B\x08\0"[..], "gzip"),
        (b"PK\x03\x04\x14\0", ".xlsx"),
        (b"PAR1\x15\x04", "Parquet"),
        (b"\x7FELF\x02\x01\x01\0\0\0\0\0\0\0\0\0", "binary"),
    ] {
        assert_stops(start, format(Format::Lines), &["in: is", what]);
    }
    assert_eq!(values("PAR1,b\n1,2\n", csv()), [r#"{"PAR1":1,"b":2}"#]);
}

#[test]
fn paths_give_formats_and_plain_errors() {
    let formats =
        ["a.CSV", "a.tsv", "a.ndjson", "a.log", "-"].map(|path| Format::of_path(Path::new(path)));
    assert_eq!(formats, [Format::Csv, Format::Csv, Format::Json, Format::Lines, Format::Lines]);
    assert!("recods".parse::<Format>().unwrap_err().ends_with("did you mean \"records\"?"));
    let problem = |path: &str| open(Path::new(path)).err().unwrap().to_string();
    assert_eq!(problem("absent.csv"), "absent.csv: no such file; check the path");
    assert_eq!(problem("src"), "src: is a folder; name a file in it");
}
