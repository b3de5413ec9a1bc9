//! Charts of a pipeline's history. The lines are SVG that stretches to fit; the words around them
//! are HTML, which does not.

use maud::{Markup, html};

use super::figures::{clock, compact, duration};
use super::history::Sample;

/// Each choice's name, and its length in milliseconds.
pub(super) const PERIODS: [(&str, i64); 3] = [("5m", 300_000), ("15m", 900_000), ("1h", 3_600_000)];
const POINTS: i64 = 60;
/// Samples further apart than this are not joined, as nothing is known of the time between.
const GAP_MILLIS: i64 = 30_000;
const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 100.0;

type Measure = fn(&Sample) -> Option<f64>;

const READ: Measure = |sample| sample.read_per_second;
const WRITTEN: Measure = |sample| sample.written_per_second;
const LAG: Measure = |sample| sample.lag.map(|lag| lag as f64);
const DELAY: Measure = |sample| sample.delay_seconds;

#[derive(Clone, Copy)]
enum Unit {
    PerSecond,
    Records,
    Seconds,
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Unit::PerSecond => format!("{}/s", compact(value)),
            Unit::Records => compact(value),
            Unit::Seconds => duration(value),
        }
    }

    /// The top of a scale that holds `highest`. It and its half are round numbers.
    fn top(self, highest: f64) -> f64 {
        let round = |highest: f64| {
            let power = 10_f64.powf(highest.max(2.0).log10().floor());
            let mut steps = [2.0, 4.0, 6.0, 8.0].into_iter().map(|step| step * power);
            steps.find(|top| *top >= highest).unwrap_or(10.0 * power)
        };
        let unit = match (self, highest) {
            (Unit::Seconds, 72_000.0..) => 86_400.0,
            (Unit::Seconds, 2400.0..) => 3600.0,
            (Unit::Seconds, 40.0..) => 60.0,
            // A record or two in flight is no lag worth a peak.
            (Unit::Records, _) => return round(highest.max(10.0)),
            _ => 1.0,
        };
        round(highest / unit) * unit
    }
}

/// The `millis` that end with the last sample.
struct Plot<'a> {
    samples: &'a [Sample],
    millis: i64,
}

impl Plot<'_> {
    fn end(&self) -> i64 {
        self.samples.last().map_or(0, |sample| sample.at)
    }

    fn x(&self, at: i64) -> f64 {
        WIDTH - (self.end() - at) as f64 / self.millis as f64 * WIDTH
    }

    /// A point's samples are chosen by the clock, so that it keeps its value as the chart moves.
    fn groups(&self) -> impl Iterator<Item = &[Sample]> {
        let width = self.millis / POINTS;
        self.samples.chunk_by(move |a, b| a.at / width == b.at / width)
    }

    /// Runs of points, each a time and a value, that have no gap within them.
    fn runs(&self, measure: Measure) -> Vec<Vec<(i64, f64)>> {
        let mut runs: Vec<Vec<_>> = Vec::new();
        let mut previous = None;
        for group in self.groups() {
            let (first, last) = (group[0].at, group[group.len() - 1].at);
            let Some(value) = mean(group, measure) else {
                previous = None;
                continue;
            };
            match runs.last_mut() {
                Some(run) if previous.is_some_and(|at| first - at <= GAP_MILLIS) => {
                    run.push((last, value));
                }
                _ => runs.push(vec![(last, value)]),
            }
            previous = Some(last);
        }
        runs
    }

    fn highest(&self, measure: Measure) -> f64 {
        self.groups().filter_map(|group| mean(group, measure)).fold(0.0, f64::max)
    }

    fn draw(&self, measure: Measure, top: f64) -> Markup {
        let (mut line, mut area) = (String::new(), String::new());
        for run in self.runs(measure) {
            let place = |&(at, value): &(i64, f64)| {
                format!("{:.1} {:.1}", self.x(at), HEIGHT - value / top * HEIGHT)
            };
            let points = run.iter().map(place).collect::<Vec<_>>().join("L");
            // A segment of no length makes a lone point show as a dot.
            line += &format!("M{points}h0");
            area += &format!("M{points}V{HEIGHT}H{:.1}z", self.x(run[0].0));
        }
        html! { path.area d=(area) {} path.line d=(line) {} }
    }

    fn chart(&self, title: &str, unit: Unit, series: &[(&str, Measure)]) -> Markup {
        let highest = series.iter().map(|(_, measure)| self.highest(*measure)).fold(0.0, f64::max);
        let top = unit.top(highest);
        let show = |value: Option<f64>| value.map_or_else(|| "unknown".into(), |it| unit.show(it));
        let column = WIDTH / POINTS as f64;
        html! {
            figure.chart {
                figcaption {
                    h3 { (title) }
                    @for (index, (name, measure)) in series.iter().enumerate() {
                        span class={ "legend series-" (index) } {
                            (name) " " strong { (show(self.samples.last().and_then(measure))) }
                        }
                    }
                }
                div.scale aria-hidden="true" {
                    span { (unit.show(top)) } span { (unit.show(top / 2.0)) } span { "0" }
                }
                svg.plot viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img"
                    aria-label={ (title) ": at most " (unit.show(highest)) } {
                    path.grid d={ "M0 0H" (WIDTH) "M0 " (HEIGHT / 2.0) "H" (WIDTH) "M0 " (HEIGHT) "H" (WIDTH) } {}
                    @for (index, (_, measure)) in series.iter().enumerate() {
                        g class={ "series-" (index) } { (self.draw(*measure, top)) }
                    }
                    @for group in self.groups() {
                        @let at = group[group.len() - 1].at;
                        rect.moment x=(format!("{:.1}", self.x(at) - column / 2.0)) width=(column) height=(HEIGHT) {
                            title {
                                (clock(at)) " UTC"
                                @for (name, measure) in series { "\n" (name) " " (show(mean(group, *measure))) }
                            }
                        }
                    }
                }
                div.times aria-hidden="true" {
                    span { (duration(self.millis as f64 / 1000.0)) " ago" } span { "now" }
                }
            }
        }
    }
}

fn mean(samples: &[Sample], measure: Measure) -> Option<f64> {
    let values: Vec<f64> = samples.iter().filter_map(measure).collect();
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

pub(super) fn all(samples: &[Sample], millis: i64) -> Markup {
    let plot = Plot { samples, millis };
    html! {
        div.charts.padded {
            (plot.chart("Throughput", Unit::PerSecond, &[("In", READ), ("Out", WRITTEN)]))
            (plot.chart("Lag", Unit::Records, &[("Records", LAG)]))
            (plot.chart("Watermark delay", Unit::Seconds, &[("Behind", DELAY)]))
        }
    }
}

/// The rate of input, small enough for a table's row.
pub(super) fn trend(samples: &[Sample], millis: i64) -> Markup {
    let plot = Plot { samples, millis };
    let highest = plot.highest(READ);
    html! {
        svg.trend viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img"
            aria-label={ "At most " (Unit::PerSecond.show(highest)) } {
            path.grid d={ "M0 " (HEIGHT) "H" (WIDTH) } {}
            (plot.draw(READ, highest.max(1.0)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scale_ends_at_a_round_number_past_the_highest_value() {
        let tops = [0.0, 2.0, 2.1, 9.0, 10.0, 610_000.0].map(|it| Unit::PerSecond.top(it));
        assert_eq!(tops, [2.0, 2.0, 4.0, 10.0, 20.0, 800_000.0]);
        let tops = [3.0, 45.0, 1900.0, 4000.0, 1e6].map(|it| duration(Unit::Seconds.top(it)));
        assert_eq!(tops, ["4s", "2m", "40m", "2h", "20d"]);
    }

    #[test]
    fn a_line_breaks_where_nothing_is_known() {
        let sample = |(second, delay_seconds): (i64, _)| Sample {
            at: second * 1000,
            delay_seconds,
            ..Sample::default()
        };
        let (low, high) = (Some(1.0), Some(3.0));
        let samples =
            [(0, low), (4, high), (5, low), (10, None), (15, low), (90, high)].map(sample);
        assert_eq!(
            Plot { samples: &samples, millis: 300_000 }.runs(DELAY),
            [vec![(4000, 2.0), (5000, 1.0)], vec![(15_000, 1.0)], vec![(90_000, 3.0)]]
        );
    }
}
