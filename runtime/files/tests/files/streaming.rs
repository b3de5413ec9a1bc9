use std::io::{self, Read};

use brooklet_files::{Format, Item, Reader};
use brooklet_record::limits::RECORD_BYTES;

use crate::{format, read_from};

/// Stands where a pipe would block.
struct NothingYet;

impl Read for NothingYet {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other("read too far"))
    }
}

#[test]
fn a_record_is_handed_on_before_the_next_arrives() {
    for (arrived, kind) in [
        ("a\n", Format::Lines),
        ("a long line that ends in CR\r", Format::Lines),
        ("{}\n", Format::Json),
        ("{\"cut\n", Format::Json),
        ("[\n{}", Format::Json),
        ("{\"value\":1}\n", Format::Records),
    ] {
        let outcome = read_from(arrived.as_bytes().chain(NothingYet), format(kind));
        assert_eq!(outcome.values.len(), 1, "{arrived:?}");
        assert_eq!(outcome.error.unwrap(), "in: cannot be read: read too far");
    }
}

#[test]
fn csv_looks_at_a_bounded_sample() {
    let arrived = io::Cursor::new(format!("a,b\n{}", "1,2\n".repeat(1100)));
    assert_eq!(read_from(arrived.chain(NothingYet), format(Format::Csv)).values.len(), 1100);
}

#[test]
fn a_record_past_the_limit_is_bad_and_not_kept() {
    for (before, after, kind) in [
        ("first\n", "\nlast\n", Format::Lines),
        ("a,b\n1,", "\n2,x\n", Format::Csv),
        ("[{},\n\"", "\",\n{}]", Format::Json),
    ] {
        let input = before
            .as_bytes()
            .chain(io::repeat(b'x').take(RECORD_BYTES.get() as u64 + 1))
            .chain(after.as_bytes());
        let items: Vec<_> =
            Reader::new(Box::new(input), "in", format(kind)).unwrap().map(Result::unwrap).collect();
        let [.., Item::Bad { line: 2, bytes, reason }, Item::Record { line: 3, .. }] = &items[..]
        else {
            panic!("{kind:?} gave {} other items", items.len())
        };
        assert!(bytes.len() <= 1024 && reason.contains("16 MiB"), "{reason}");
    }
}
