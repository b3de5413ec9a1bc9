//! Leaders and coordinators that move, on librdkafka's in-process cluster of three brokers.
//!
//! It enforces no transaction. Those are tested on Apache Kafka, through the `brooklet` command.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brooklet_record::batch::Row;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::{MockCluster, MockCoordinator};
use rdkafka::producer::DefaultProducerContext;
use rdkafka::types::{RDKafkaApiKey as Api, RDKafkaRespErr as Code};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::{Access, Error, GroupOffset, Member, Producer, Reader, Transactions};

const PARTITIONS: u32 = 3;
const SHORT: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(60);

struct Cluster(MockCluster<'static, DefaultProducerContext>);

impl Cluster {
    fn start() -> Cluster {
        let cluster = MockCluster::new(3).unwrap();
        cluster.create_topic("t", PARTITIONS as i32, 3).unwrap();
        Cluster(cluster)
    }

    fn access(&self, compression: &str) -> Arc<Access> {
        let settings = [("compression.type".into(), compression.into())].into();
        let access = Access::new(&self.0.bootstrap_servers(), &settings, Vec::new()).unwrap();
        Arc::new(Access { is_embedded: true, ..access })
    }

    fn producer(&self, transactions: Option<&Transactions>) -> Producer {
        Producer::new(&self.access("lz4"), transactions, 1000, PATIENCE).unwrap()
    }

    fn reader(&self) -> Reader {
        let mut reader = Reader::new(self.access("none"), SHORT..=SHORT).unwrap();
        reader.start(&starts(0));
        reader
    }
}

fn starts(offset: i64) -> BTreeMap<crate::Partition, i64> {
    (0..PARTITIONS).map(|number| (("t".into(), number), offset)).collect()
}

/// The same numbers to every partition.
fn send(producer: &mut Producer, numbers: std::ops::Range<u32>) {
    for (number, partition) in
        numbers.flat_map(|number| (0..PARTITIONS).map(move |it| (number, it)))
    {
        let value = format!("{number:020}");
        let row = Row { value: Some(value.as_bytes()), ..Row::default() };
        producer.send("t", Some(partition), 1, &row).unwrap();
    }
}

#[track_caller]
fn expect(reader: &mut Reader, numbers: std::ops::Range<u32>) {
    let (mut read, began) = (BTreeMap::<u32, Vec<u32>>::new(), Instant::now());
    while read.values().map(Vec::len).sum::<usize>() < numbers.len() * PARTITIONS as usize {
        assert!(began.elapsed() < PATIENCE, "only {read:?} came");
        for run in reader.read(Duration::from_millis(100), 50).unwrap() {
            let values = run.batch.values().iter().flatten();
            let numbers =
                values.map(|value| str::from_utf8(value).unwrap().parse::<u32>().unwrap());
            read.entry(run.partition).or_default().extend(numbers);
        }
    }
    assert!(read.values().all(|read| read.iter().copied().eq(numbers.clone())), "{read:?}");
}

#[test]
fn records_follow_their_leaders_and_keep_their_order() {
    let cluster = Cluster::start();
    let (mut producer, mut reader) = (cluster.producer(None), cluster.reader());
    for round in 0..6_u32 {
        let down = (round % 3 + 1) as i32;
        send(&mut producer, round * 200..round * 200 + 100);
        for partition in 0..PARTITIONS as i32 {
            cluster
                .0
                .partition_leader("t", partition, Some((down + partition % 2) % 3 + 1))
                .unwrap();
        }
        // Every other time the old leader is not there to say that it is one no more.
        if round % 2 == 1 {
            producer.flush().unwrap();
            cluster.0.broker_down(down).unwrap();
        }
        send(&mut producer, round * 200 + 100..round * 200 + 200);
        producer.flush().unwrap();
        expect(&mut reader, round * 200..round * 200 + 200);
        cluster.0.broker_up(down).unwrap();
    }
}

/// This cluster gives its markers no checksum, which is allowed of the embedded broker alone.
fn expect_unsealed_markers_to_be_refused(cluster: &Cluster) {
    let access = Access::new(&cluster.0.bootstrap_servers(), &BTreeMap::new(), Vec::new()).unwrap();
    let mut reader = Reader::new(Arc::new(access), SHORT..=SHORT).unwrap();
    reader.start(&BTreeMap::from([(("t".into(), 0), 0)]));
    let refusal = (0..1000).find_map(|_| reader.read(SHORT, 1000).err()).unwrap();
    assert!(refusal.to_string().ends_with("its checksum is wrong"), "{refusal}");
}

#[test]
fn a_transaction_outlasts_passing_errors_and_stops_at_others() {
    let cluster = Cluster::start();
    let transactions = Transactions { id: "id".into(), group: "group".into() };
    let mut producer = cluster.producer(Some(&transactions));
    let member = Member { id: "member".into(), generation: 1 };
    let offsets = [GroupOffset { partition: ("t".into(), 0), offset: 1, note: None }];
    let (busy, moved) =
        (Code::RD_KAFKA_RESP_ERR_CONCURRENT_TRANSACTIONS, Code::RD_KAFKA_RESP_ERR_NOT_COORDINATOR);
    for broker in 1..=3 {
        cluster.0.coordinator(MockCoordinator::Transaction("id".into()), broker).unwrap();
        for api in
            [Api::AddPartitionsToTxn, Api::AddOffsetsToTxn, Api::TxnOffsetCommit, Api::EndTxn]
        {
            cluster.0.request_errors(api, &[busy, moved]);
        }
        cluster.0.request_errors(Api::Produce, &[Code::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS]);
        send(&mut producer, (broker as u32 - 1) * 100..broker as u32 * 100);
        producer.send_offsets(&member, &offsets).unwrap();
        producer.commit().unwrap();
    }
    expect(&mut cluster.reader(), 0..300);
    expect_unsealed_markers_to_be_refused(&cluster);

    cluster.0.request_errors(Api::TxnOffsetCommit, &[Code::RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION]);
    assert!(matches!(producer.send_offsets(&member, &offsets), Err(Error::Fenced(_))));
    producer.abort(PATIENCE).unwrap();
    cluster.0.request_errors(Api::Produce, &[Code::RD_KAFKA_RESP_ERR_INVALID_RECORD]);
    send(&mut producer, 0..1);
    let Err(Error::RecordsRefused { cause, records, .. }) = producer.commit() else {
        panic!("it was not refused")
    };
    let sent = Row { value: Some(&[b'0'; 20]), ..Row::default() };
    assert_eq!(records, [(sent.fingerprint(), cause.clone())]);
    assert_eq!(cause, "writing to the topic \"t\" failed: invalid record");
}

#[test]
fn a_partition_that_is_started_again_gives_nothing_of_its_earlier_start() {
    let cluster = Cluster::start();
    let (mut producer, mut reader) = (cluster.producer(None), cluster.reader());
    send(&mut producer, 0..500);
    producer.flush().unwrap();
    for from in [400, 130, 499] {
        reader.start(&starts(0));
        reader.read(PATIENCE, 1).unwrap();
        reader.start(&starts(from.into()));
        expect(&mut reader, from..500);
    }
    reader.start(&starts(501));
    assert!(matches!(reader.read(PATIENCE, 1), Err(Error::OutOfRange { .. })));
}

#[test]
fn librdkafka_reads_each_compression_that_is_written() {
    let cluster = Cluster::start();
    for (round, compression) in (0..).zip(["none", "gzip", "snappy", "lz4", "zstd"]) {
        let mut producer =
            Producer::new(&cluster.access(compression), None, 1 << 20, PATIENCE).unwrap();
        send(&mut producer, round * 100..round * 100 + 100);
        producer.flush().unwrap();
    }
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", cluster.0.bootstrap_servers());
    let consumer: BaseConsumer =
        config.set("group.id", "g").set("check.crcs", "true").create().unwrap();
    let mut list = TopicPartitionList::new();
    list.add_partition_offset("t", 0, Offset::Beginning).unwrap();
    consumer.assign(&list).unwrap();
    for number in 0..500 {
        let message = consumer.poll(PATIENCE).unwrap().unwrap();
        assert_eq!(message.payload(), Some(format!("{number:020}").as_bytes()));
    }
}
