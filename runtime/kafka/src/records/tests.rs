//! Batches against an independent codec, and transactions against a model of what is committed.

use brooklet_record::batch::{Batch, Row, headers};
use kafka_protocol::records::RecordBatchDecoder;

use super::header::{HAS_APPEND_TIME, HEADER_BYTES, IS_CONTROL};
use super::{Compression, Damage, Header, OpenBatch, ProducerId};
use crate::read_stored;

fn batch_of(rows: &[(i64, Row<'_>)], producer_id: ProducerId, compression: Compression) -> Vec<u8> {
    let mut open_batch = OpenBatch::default();
    for (time, row) in rows {
        open_batch.push(*time, row, usize::MAX).unwrap();
    }
    open_batch.seal(producer_id, 7, compression).to_vec()
}

/// As a broker would have changed it.
fn altered(mut batch: Vec<u8>, alter: impl FnOnce(&mut Header)) -> Vec<u8> {
    let mut header = Header::read(&batch).unwrap().unwrap();
    alter(&mut header);
    header.write(&mut batch);
    batch
}

fn with_value(value: &[u8]) -> (i64, Row<'_>) {
    (1000, Row { value: Some(value), ..Row::default() })
}

fn offsets(runs: &[Batch]) -> Vec<i64> {
    runs.iter().flat_map(Batch::stamps).map(|stamp| stamp.origin.unwrap().offset).collect()
}

#[test]
fn what_is_written_is_read_back_in_every_compression_and_by_another_codec() {
    let (mut packed, long) = (Vec::new(), vec![b'x'; 200_000]);
    headers::push(&mut packed, b"name", Some(b"value"));
    headers::push(&mut packed, b"none", None);
    let rows = [
        (1_700_000_000_000, Row { key: Some(b""), value: Some(&long), ..Row::default() }),
        (5, Row { key: Some(b"key"), headers: &packed, ..Row::default() }),
        (1 << 50, Row { value: Some(&long[..64]), ..Row::default() }),
    ];
    for compression in Compression::ALL {
        let stored = batch_of(&rows, ProducerId::default(), compression);
        assert_eq!(stored.len() > long.len(), compression == Compression::None);
        let runs = read_stored(&stored, 0, &[], 10).unwrap();
        let read =
            runs[0].rows().map(|row| (row.stamp.time.0, Row { stamp: Default::default(), ..row }));
        assert!(read.eq(rows), "{compression:?}");
    }
    let mut stored = bytes::Bytes::from(batch_of(&rows, ProducerId::default(), Compression::None));
    let theirs = RecordBatchDecoder::decode(&mut stored).unwrap().records;
    let seen = theirs.iter().map(|it| (it.timestamp, it.key.as_deref(), it.value.as_deref()));
    assert!(seen.eq(rows.iter().map(|(time, row)| (*time, row.key, row.value))));
    assert_eq!((theirs[1].headers.len(), theirs[1].sequence), (2, 8));
}

#[test]
fn a_brokers_own_time_replaces_the_producers() {
    let batch = batch_of(&[with_value(b"a")], ProducerId::default(), Compression::None);
    let batch = altered(batch, |it| (it.attributes, it.highest_time) = (HAS_APPEND_TIME, 99));
    assert_eq!(read_stored(&batch, 0, &[], 1).unwrap()[0].stamps()[0].time.0, 99);
}

#[test]
fn javas_snappy_stream_is_read() {
    let mut stream = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec();
    for part in ["one ", "two"] {
        let block = snap::raw::Encoder::new().compress_vec(part.as_bytes()).unwrap();
        stream.extend([&(block.len() as u32).to_be_bytes()[..], &block].concat());
    }
    let mut plain = Vec::new();
    Compression::Snappy.expand(&stream, &mut plain, 7).unwrap();
    assert_eq!(plain, b"one two");
}

#[test]
fn decompression_stops_at_its_limit() {
    for compression in Compression::ALL {
        let (mut packed, limit) = (Vec::new(), 300_000);
        compression.compress(&vec![0; limit], &mut packed).unwrap();
        assert_eq!(compression.expand(&packed, &mut Vec::new(), limit), Ok(()));
        let refusal = compression.expand(&packed, &mut Vec::new(), limit - 1);
        assert_eq!(refusal, Err(Damage::TooLarge(limit - 1)), "{compression:?}");
    }
}

#[test]
fn damage_is_an_error_and_never_fewer_records() {
    let values: Vec<String> = (0..40).map(|number| format!("the value number {number}")).collect();
    let rows: Vec<_> = values.iter().map(|value| with_value(value.as_bytes())).collect();
    for compression in Compression::ALL {
        let sound = batch_of(&rows, ProducerId::default(), compression);
        for at in HEADER_BYTES..sound.len() {
            let mut flipped = sound.clone();
            flipped[at] ^= 0x55;
            assert_eq!(read_stored(&flipped, 0, &[], 99), Err(Damage::Checksum.to_string()));
            // With a checksum that fits, as if the producer had been at fault.
            let header = Header::read(&sound).unwrap().unwrap();
            for mut spoiled in [flipped, sound[..at].to_vec()] {
                header.write(&mut spoiled);
                let runs = read_stored(&spoiled, 0, &[], 99).ok();
                assert!(
                    runs.is_none_or(|runs| offsets(&runs).len() == 40),
                    "{compression:?} at {at}"
                );
            }
        }
    }
    let mut ancient = batch_of(&rows, ProducerId::default(), Compression::None);
    ancient[16] = 1;
    assert_eq!(read_stored(&ancient, 0, &[], 99), Err(Damage::Ancient.to_string()));
}

/// A partition that three transactional producers and a plain one have written to.
#[derive(Default)]
struct Log {
    /// Each with the offset that follows it.
    batches: Vec<(Vec<u8>, i64)>,
    committed: Vec<i64>,
    /// The first offset, the producer and the marker's offset.
    aborts: Vec<(i64, i64, i64)>,
}

impl Log {
    fn random(random: &mut fastrand::Rng) -> Log {
        let (mut log, mut open) = (Log::default(), [const { Vec::new() }; 4]);
        for step in 0..34 {
            let id = if step < 30 { random.usize(..4) } else { step - 30 };
            let producer_id = ProducerId { id: id as i64, epoch: 0, is_transactional: id > 0 };
            if step < 30 && random.u8(..3) > 0 {
                let offsets =
                    log.append(&vec![with_value(b"v"); random.usize(1..6)], producer_id, 0);
                if id > 0 { &mut open[id] } else { &mut log.committed }.extend(offsets);
            } else if id > 0 {
                let (commits, offsets) = (random.bool(), std::mem::take(&mut open[id]));
                let marker = Row { key: Some(&[0, 0, 0, u8::from(commits)]), ..Row::default() };
                let at = log.append(&[(0, marker)], producer_id, IS_CONTROL).start;
                match offsets.first() {
                    Some(first) if !commits => log.aborts.push((*first, producer_id.id, at)),
                    _ => log.committed.extend(offsets),
                }
            }
        }
        log.committed.sort_unstable();
        log
    }

    fn append(
        &mut self,
        rows: &[(i64, Row<'_>)],
        producer_id: ProducerId,
        flags: i16,
    ) -> std::ops::Range<i64> {
        let first = self.batches.last().map_or(0, |(_, end)| *end);
        let end = first + rows.len() as i64;
        let batch = altered(batch_of(rows, producer_id, Compression::None), |header| {
            (header.first_offset, header.next_offset) = (first, end);
            header.attributes |= flags;
        });
        self.batches.push((batch, end));
        first..end
    }
}

#[test]
fn exactly_the_committed_records_are_read_wherever_a_fetch_begins_and_ends() {
    for seed in 0..2000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let log = Log::random(random);
        let from = random.i64(0..log.batches.last().unwrap().1);
        let batches: Vec<_> = log.batches.iter().filter(|(_, end)| *end > from).collect();
        let (whole, rest) = batches.split_at(random.usize(1..=batches.len()));
        let mut stored: Vec<u8> = whole.iter().flat_map(|(bytes, _)| bytes.clone()).collect();
        stored.extend(rest.iter().take(1).flat_map(|(cut, _)| &cut[..random.usize(..cut.len())]));
        // A broker may leave out an abort, which its marker then has to tell.
        let fetched = whole[whole.len() - 1].1;
        let is_listed = |marker: i64| marker >= fetched || (marker >= from && seed % 2 == 0);
        let aborts = log.aborts.iter().filter(|(.., marker)| is_listed(*marker));
        let mut aborts: Vec<_> = aborts.map(|(first, producer, _)| (*first, *producer)).collect();
        random.shuffle(&mut aborts);

        let most = random.usize(1..12);
        let runs = read_stored(&stored, from, &aborts, most).unwrap();
        let mut expected = log.committed.clone();
        expected.retain(|offset| (from..fetched).contains(offset));
        assert_eq!(offsets(&runs), expected, "seed {seed}");
        assert!(runs.iter().all(|run| run.len() <= most), "seed {seed}");
    }
}
