//! Any bytes as the records of a batch, in any compression, give all its records or an error.
//!
//! The input is a batch's attributes, its count, and its records. The rest is made to fit.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [attributes, count, records @ ..] = input else { return };
    let mut checked = vec![0, *attributes, 0, 0, 0, 255];
    checked.resize(39, 0);
    checked.extend([&[*count], records].concat());
    let (length, checksum) = (checked.len() as u32 + 9, crc32c::crc32c(&checked));
    let lead = [&[0; 8][..], &length.to_be_bytes(), &[0, 0, 0, 0, 2], &checksum.to_be_bytes()];
    let batch = [lead.concat(), checked].concat();
    if let Ok(runs) = brooklet_kafka::read_stored(&batch, 0, &[], 7) {
        let (read, is_marker) =
            (runs.iter().map(|run| run.len()).sum::<usize>(), attributes & 32 != 0);
        assert_eq!(read, if is_marker { 0 } else { usize::from(*count) });
    }
    drop(brooklet_kafka::read_stored(input, 0, &[(0, 0)], 7));
});
