//! Made-up sensors, each of which gives a reading at every tick.

use std::io::Write;
use std::time::Duration;

use brooklet_kafka::Writer;
use brooklet_record::batch::Row;
use brooklet_record::time::{Span, Time};

use super::stop::Stop;

pub(super) const TOPIC: &str = "sensor.data";
pub(super) const COUNT: u32 = 5;
pub(super) const EVERY: Span = Span(10);

pub(super) struct Sensors {
    count: u32,
    every: Span,
    random: fastrand::Rng,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Sensors {
    pub(super) fn new(count: u32, every: Span, seed: u64) -> Sensors {
        let random = fastrand::Rng::with_seed(seed);
        Sensors { count, every, random, key: Vec::new(), value: Vec::new() }
    }

    /// Writes each reading when its time has come, until stopped. Returns how many.
    pub(super) fn write_live(&mut self, writer: &mut Writer, stop: &Stop) -> anyhow::Result<u64> {
        let (mut time, mut written) = (now().floor(self.every), 0);
        let until = |time: Time| Duration::from_millis((time - now()).0.try_into().unwrap_or(0));
        while !stop.comes_within(until(time)) {
            for sensor in 0..self.count {
                writer.send(&self.reading(sensor, time)?, None)?;
            }
            written += u64::from(self.count);
            time = time + self.every;
        }
        writer.flush()?;
        Ok(written)
    }

    /// When a backlog of this many readings must begin in order to end before now.
    pub(super) fn backlog_start(&self, readings: u64) -> anyhow::Result<Time> {
        let ticks = i64::try_from(readings.div_ceil(self.count.into())).unwrap_or(i64::MAX);
        let start = now().floor(self.every) - Span(self.every.0.saturating_mul(ticks));
        anyhow::ensure!(
            start > Time(0),
            "that backlog would begin before 1970; lower --count or --every, or raise --sensors"
        );
        Ok(start)
    }

    /// Writes readings at full speed. Returns how many, which is fewer only if stopped.
    pub(super) fn write_backlog(
        &mut self,
        writer: &mut Writer,
        start: Time,
        readings: u64,
        stop: &Stop,
    ) -> anyhow::Result<u64> {
        let (mut time, mut written) = (start, 0);
        while written < readings && !stop.is_requested() {
            for (sensor, _) in (0..self.count).zip(written..readings) {
                writer.send(&self.reading(sensor, time)?, None)?;
                written += 1;
            }
            time = time + self.every;
        }
        writer.flush()?;
        Ok(written)
    }

    fn reading(&mut self, sensor: u32, time: Time) -> std::io::Result<Row<'_>> {
        let measurement = 1.0 + 0.25 * self.standard_normal();
        self.key.clear();
        self.value.clear();
        write!(self.key, "PS{sensor:03}X")?;
        write!(
            self.value,
            r#"{{"sensorId":"PS{sensor:03}X","timestamp":{},"measurement":{measurement}}}"#,
            time.0
        )?;
        let mut row = Row { key: Some(&self.key), value: Some(&self.value), ..Row::default() };
        row.stamp.time = time;
        Ok(row)
    }

    /// By the Box-Muller transform.
    fn standard_normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.random.f64()).ln()).sqrt();
        radius * (std::f64::consts::TAU * self.random.f64()).cos()
    }
}

fn now() -> Time {
    Time(jiff::Timestamp::now().as_millisecond())
}
