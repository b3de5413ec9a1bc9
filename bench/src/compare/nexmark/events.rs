//! The suite's input, as topics for the entrants and as files for DuckDB.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::Event;
use serde_json::{json, to_string};

use crate::site::{PARTITIONS, Site};

const TOPICS: [&str; 4] = ["people", "auctions", "bids", "labels"];
const LABELS: u64 = 10_000;
const DAY_MS: u64 = 86_400_000;

pub(super) struct Input {
    /// It begins the topics' names.
    pub(super) name: String,
    /// Has `TOPIC.jsonl` for each.
    pub(super) folder: PathBuf,
    records: BTreeMap<&'static str, u64>,
}

impl Input {
    /// The records have no keys, and go to the partitions in turn.
    pub(super) fn load(site: &Site, events: u64) -> Result<Input> {
        eprintln!("Loading {events} events");
        let name = format!("{events}events");
        let folder = site.disk(&name);
        fs::create_dir_all(&folder)?;
        site.create_topics(&name, &TOPICS, PARTITIONS)?;
        let mut files = BTreeMap::new();
        for topic in TOPICS {
            files.insert(
                topic,
                (BufWriter::new(File::create(folder.join(format!("{topic}.jsonl")))?), 0),
            );
        }
        // Just before yesterday began, so that there are two days and no record is too old for Kafka.
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as u64;
        let base_time = (now / DAY_MS - 1) * DAY_MS - 1_000;
        site.load_backlog(|feed| {
            let mut write = |topic, value: String| {
                let (file, count) = files.get_mut(topic).context("no such topic")?;
                writeln!(file, "{value}")?;
                *count += 1;
                let partition = (*count % u64::from(PARTITIONS)) as u32;
                feed.write(&format!("{name}.{topic}"), Some(partition), None, &value)
            };
            for id in 0..LABELS {
                write(
                    "labels",
                    json!({"id": id, "label": format!("label {id}"), "date_time": base_time - 1})
                        .to_string(),
                )?;
            }
            let generator =
                EventGenerator::new(NexmarkConfig { base_time, ..NexmarkConfig::default() });
            generator.take(events as usize).try_for_each(|event| match event {
                Event::Person(person) => write("people", to_string(&person)?),
                Event::Auction(auction) => write("auctions", to_string(&auction)?),
                Event::Bid(bid) => write("bids", to_string(&bid)?),
            })
        })?;
        let flushed = files
            .into_iter()
            .map(|(topic, (mut file, count))| file.flush().map(|()| (topic, count)));
        Ok(Input { name, folder, records: flushed.collect::<Result<_, _>>()? })
    }

    pub(super) fn records_in(&self, topics: &[String]) -> u64 {
        topics.iter().filter_map(|topic| self.records.get(topic.as_str())).sum()
    }
}
