//! Damaged payloads cause no panic, and no allocation beyond the limit on a record.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use brooklet_formats::Format;
use fastrand::Rng;

use crate::harness::{Topic, framed};
use crate::random::{FORMATS, Shape};

thread_local! {
    static LARGEST: Cell<usize> = const { Cell::new(0) };
}

struct Watching;

// SAFETY: every call is the system allocator's.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watching = Watching;

fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let at = rng.usize(5.min(bytes.len())..=bytes.len());
    match rng.u8(..4) {
        0 => bytes.truncate(at),
        1 => bytes.insert(at, rng.u8(..)),
        // As a length or a count, this is in the billions.
        2 => drop(bytes.splice(at..at, [0xfe, 0xff, 0xff, 0xff, 0x0f])),
        _ => bytes.get_mut(at).into_iter().for_each(|byte| *byte = rng.u8(..)),
    }
}

#[test]
fn damage_gives_an_error_or_valid_json() {
    let (mut refused, mut tried) = (0, 0);
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let shape = Shape::record(&mut rng, 0);
        for format in FORMATS {
            let topic = Topic::new(format, &shape.schema(format));
            for _ in 0..60 {
                let mut bytes = topic.write(&shape.value(&mut rng)).unwrap();
                (0..rng.u8(1..4)).for_each(|_| damage(&mut bytes, &mut rng));
                LARGEST.set(0);
                let read = topic.read(&bytes);
                let is_past_limit = read.as_ref().is_err_and(|it| it.contains("past the limit"));
                assert!(
                    LARGEST.get() < if is_past_limit { 40 << 20 } else { 1 << 20 },
                    "seed {seed}"
                );
                (refused, tried) = (refused + usize::from(read.is_err()), tried + 1);
                if let Ok(json) = read {
                    serde_json::from_str::<serde::de::IgnoredAny>(&json).unwrap();
                }
            }
        }
    }
    assert!(refused > tried / 2, "{refused} of {tried}");
}

#[test]
fn a_few_bytes_cannot_become_more_than_a_record_may_have() {
    let nulls = Topic::new(Format::Avro, r#"{"type": "array", "items": "null"}"#);
    LARGEST.set(0);
    let refusal = nulls.read(&framed(b"\xfe\xff\xff\x7f\0")).unwrap_err();
    assert!(refusal.contains("past the limit of 16 MiB"), "{refusal}");
    assert!(LARGEST.get() <= 32 << 20);
}

#[test]
fn nesting_is_limited_in_both_directions() {
    let list =
        r#"{"type": "record", "name": "r", "fields": [{"name": "n", "type": ["null", "r"]}]}"#;
    let avro = Topic::new(Format::Avro, list);
    let proto = Topic::new(Format::Protobuf, "message M { optional M n = 1; }");
    let nested = |levels| format!("{}null{}", r#"{"n":"#.repeat(levels), "}".repeat(levels));
    for topic in [&avro, &proto] {
        assert_eq!(topic.through(&nested(64)), nested(64));
        topic.refuses(&nested(65), "deeper than the limit of 64");
        topic.refuses(&nested(100_000), "deeper than the limit of 64");
    }
    assert!(avro.read(&framed(&[2; 100_000])).unwrap_err().contains("deeper than the limit of 64"));
    let groups = proto.read(&framed(&[&[0][..], &[0x13; 100_000]].concat()));
    assert!(groups.unwrap_err().contains("recursion limit"));
}
