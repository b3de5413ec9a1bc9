//! What the sensor job costs as SQL and on Avro, next to the stock module on JSON.

use anyhow::{Context, Result, anyhow};
use brooklet_formats::{Encoder, Format, Formats, Notation, SchemaText};
use brooklet_record::batch::Row;
use brooklet_registry::{Access, Registry};

use crate::drain::{PIPELINE, SENSORS, run_job};
use crate::readings::{Readings, send};
use crate::site::{PARTITIONS, Site};

/// The type of a reading's time in each input; none for JSON. A logical type goes through RFC 3339.
const INPUTS: [Option<&str>; 3] =
    [None, Some(r#""long""#), Some(r#"{"type": "long", "logicalType": "timestamp-millis"}"#)];

const MODULE: &str = r#"aggregate = "sensor-aggregator/summary""#;
const SELECT: &str = r#"select = """
    $key AS sensorId, window_start AS windowStart, window_end AS windowEnd, count(*) AS count,
    sum(measurement) AS sum, min(measurement) AS min, max(measurement) AS max, avg(measurement) AS avg
""""#;

/// Each with its input and what its step does.
const ENTRANTS: [(&str, usize, &str); 4] = [
    ("The stock module, on JSON", 0, MODULE),
    ("A `select`, on JSON", 0, SELECT),
    ("The stock module, on Avro", 1, MODULE),
    ("The same, with a `timestamp-millis`", 2, MODULE),
];

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// How many readings to load in each format
    #[arg(long, default_value_t = 10_000_000, value_parser = clap::value_parser!(i64).range(400_000..))]
    readings: i64,
    /// How often each is drained, in turns
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
}

pub(crate) fn run(site: &Site, args: &Args) -> Result<()> {
    let url = site.services.start_registry()?;
    let access =
        Access::take(Some(&url), None, &mut Default::default()).map_err(|it| anyhow!(it))?;
    let registry = Registry::new(access.context("there is no registry")?);
    let readings = Readings::ending_now(SENSORS, args.readings / SENSORS, 10)?;
    for (index, time) in INPUTS.into_iter().enumerate() {
        eprintln!("Loading {} readings into input {index}", readings.count());
        site.create_topics("input", &[&index.to_string()], PARTITIONS)?;
        load(site, &registry, (&format!("input.{index}"), time), readings)?;
    }
    let mut figures = ENTRANTS.map(|_| Vec::new());
    for round in 0..args.rounds {
        eprintln!("Round {}", round + 1);
        for (index, (_, input, step)) in ENTRANTS.into_iter().enumerate() {
            let (name, format) =
                (format!("job-{round}-{index}"), INPUTS[input].map_or("json", |_| "avro"));
            let source = format!("\"input.{input}\"\nformat = {format:?}");
            site.create_topics(&name, &["metrics"], PARTITIONS)?;
            let mut node = site.start_node_with("1", &["--schema-registry", &url])?;
            let file = PIPELINE.replace("\"${name}.readings\"", &source).replace(MODULE, step);
            let (drain, _) = run_job(&node, (&name, &file), readings)?;
            figures[index].push(drain.end.cpu_seconds * 1e9 / readings.count() as f64);
            node.api.delete(&name)?;
            node.stop()?;
        }
    }
    println!("{} readings; every closed window is right.\n", readings.count());
    println!("| Entrant | CPU, ns a record: median | Range | Times the first |\n|---|---|---|---|");
    figures.iter_mut().for_each(|figures| figures.sort_by(f64::total_cmp));
    let median = |figures: &[f64]| figures[figures.len() / 2];
    for ((entrant, ..), own) in ENTRANTS.iter().zip(&figures) {
        let (least, most, ratio) = (own[0], own[own.len() - 1], median(own) / median(&figures[0]));
        println!("| {entrant} | {:.0} | {least:.0} to {most:.0} | {ratio:.2} |", median(own));
    }
    Ok(())
}

fn load(
    site: &Site,
    registry: &Registry,
    (topic, time): (&str, Option<&str>),
    readings: Readings,
) -> Result<()> {
    let mut formats = Formats::default();
    if let Some(time) = time {
        let schema = format!(
            r#"{{"type": "record", "name": "Reading", "fields": [{{"name": "sensorId", "type": "string"}},
                {{"name": "timestamp", "type": {time}}}, {{"name": "measurement", "type": "double"}}]}}"#
        );
        formats.value.format = Some(Format::Avro);
        let text = SchemaText::of_file(Notation::Avro, "reading.avsc", &mut |_| Ok(schema.clone()));
        text.and_then(|text| formats.value.pin(text, None)).map_err(|it| anyhow!(it))?;
    }
    Registry::prepare(Some(registry), &mut formats, topic)?;
    let (mut encoder, mut writer) = (Encoder::new(&formats), site.cluster.writer(topic)?);
    for (key, time, json) in readings.all() {
        let row = encoder.write(Row { value: Some(json.as_bytes()), ..Row::default() });
        send(&mut writer, &key, time, row.map_err(|it| anyhow!(it))?.value.unwrap_or_default())?;
    }
    Ok(writer.flush()?)
}
