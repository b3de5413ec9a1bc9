//! The input. Any one reading can be made again from its sensor and tick, to check a result.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use brooklet_kafka::Writer;
use brooklet_record::batch::Row;
use brooklet_record::time::Time;

use crate::stop;

/// Every sensor gives a reading at every tick.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Readings {
    pub(crate) sensors: i64,
    pub(crate) ticks: i64,
    pub(crate) every_ms: i64,
    /// A whole second.
    pub(crate) start: i64,
}

impl Readings {
    pub(crate) fn ending_now(sensors: i64, ticks: i64, every_ms: i64) -> Result<Readings> {
        Ok(Readings { sensors, ticks, every_ms, start: whole_second_ago(ticks * every_ms)? })
    }

    pub(crate) fn count(&self) -> i64 {
        self.sensors * self.ticks
    }

    pub(crate) fn last_time(&self) -> i64 {
        self.start + (self.ticks - 1) * self.every_ms
    }

    /// Normally distributed, with mean 1 and deviation 0.25.
    pub(crate) fn measurement(&self, sensor: i64, tick: i64) -> f64 {
        let mut random = fastrand::Rng::with_seed((tick * self.sensors + sensor).cast_unsigned());
        let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
        1.0 + 0.25 * radius * (std::f64::consts::TAU * random.f64()).cos()
    }

    /// Each reading's key, time and value, in order of time.
    pub(crate) fn all(&self) -> impl Iterator<Item = (String, i64, String)> {
        (0..self.count()).map(|index| {
            let (sensor, tick) = (index % self.sensors, index / self.sensors);
            let (id, time) = (format!("PS{sensor:03}X"), self.start + tick * self.every_ms);
            let measurement = self.measurement(sensor, tick);
            let value =
                format!(r#"{{"sensorId":"{id}","timestamp":{time},"measurement":{measurement}}}"#);
            (id, time, value)
        })
    }

    pub(crate) fn write_to_topic(&self, mut writer: Writer) -> Result<()> {
        self.all().try_for_each(|(key, time, value)| send(&mut writer, &key, time, value))?;
        Ok(writer.flush()?)
    }

    pub(crate) fn write_to_file(&self, path: &Path) -> Result<()> {
        let mut file = BufWriter::new(std::fs::File::create(path)?);
        self.all().try_for_each(|(_, _, value)| writeln!(file, "{value}"))?;
        Ok(file.flush()?)
    }
}

pub(crate) fn send(
    writer: &mut Writer,
    key: &str,
    time: i64,
    value: impl AsRef<[u8]>,
) -> Result<()> {
    stop::check()?;
    let mut row = Row { key: Some(key.as_bytes()), value: Some(value.as_ref()), ..Row::default() };
    row.stamp.time = Time(time);
    Ok(writer.send(&row, None)?)
}

/// The last whole second that is at least this long ago.
pub(crate) fn whole_second_ago(milliseconds: i64) -> Result<i64> {
    Ok((now()? - milliseconds) / 1000 * 1000)
}

pub(crate) fn now() -> Result<i64> {
    Ok(i64::try_from(SystemTime::UNIX_EPOCH.elapsed()?.as_millis())?)
}
