//! A job's figures in Markdown: medians with their spread, then ratios beside their targets.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::entrants::{Entrant, Family};
use super::jobs::{Input, Job};

pub(super) const LEGEND: &str = "\
Figures are medians, with the lowest and the highest run in brackets. Steady is while 40% to 95% of
the input is read; a dash means that most runs were too short to tell, so raise --records. Whole
runs and first outputs count from the start of the process. A ratio is to the best of a peer's
shapes for that figure.";

/// What two medians of one thing may differ by.
const NOISE: f64 = 1.1;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Figure {
    Median,
    Tail,
    SteadyRate,
    SteadyCpu,
    WholeCpu,
    WholeTime,
    Memory,
    FirstOutput,
}

/// Of one run.
pub(super) type Figures = BTreeMap<Figure, f64>;

impl Figure {
    fn heading(self) -> &'static str {
        match self {
            Figure::Median => "Median, ms",
            Figure::Tail => "99th percentile, ms",
            Figure::SteadyRate => "Steady records/s",
            Figure::SteadyCpu => "Steady CPU, µs a record",
            Figure::WholeCpu => "Whole CPU, µs a record",
            Figure::WholeTime => "Whole run, s",
            Figure::Memory => "Peak MiB",
            Figure::FirstOutput => "First output, s",
        }
    }

    pub(super) fn text(self, value: f64) -> String {
        match self {
            Figure::SteadyRate => with_commas((value / 1000.0).round() as i64 * 1000),
            Figure::Memory => with_commas(value.round() as i64),
            Figure::Median | Figure::Tail => format!("{value:.1}"),
            _ => format!("{value:.2}"),
        }
    }
}

fn with_commas(number: i64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}

pub(super) fn in_a_line(figures: &Figures) -> String {
    let each = figures.iter().map(|(of, value)| format!("{}: {}", of.heading(), of.text(*value)));
    each.collect::<Vec<_>>().join("; ")
}

pub(super) struct Row {
    pub(super) family: Family,
    pub(super) label: String,
    pub(super) runs: Vec<Figures>,
}

impl Row {
    pub(super) fn of(entrant: &Entrant) -> Row {
        Row { family: entrant.family, label: entrant.label.clone(), runs: Vec::new() }
    }

    /// The lowest, the median and the highest, if at least half of the runs have the figure.
    fn spread(&self, figure: Figure) -> Option<[f64; 3]> {
        let mut all: Vec<_> =
            self.runs.iter().filter_map(|run| run.get(&figure).copied()).collect();
        all.sort_by(f64::total_cmp);
        let last = all.len().checked_sub(1).filter(|_| 2 * all.len() >= self.runs.len())?;
        Some([all[0], all[last / 2].midpoint(all[all.len() / 2]), all[last]])
    }

    fn median(&self, figure: Figure) -> Option<f64> {
        self.spread(figure).map(|[_, median, _]| median)
    }

    fn cell(&self, figure: Figure) -> String {
        match self.spread(figure).map(|spread| spread.map(|value| figure.text(value))) {
            None => "-".into(),
            Some([_, median, _]) if self.runs.len() == 1 => median,
            Some([low, median, high]) => format!("{median} ({low} to {high})"),
        }
    }
}

/// None unless each of these families ran and every shape has the figure: the one that lacks it
/// may well be the best.
pub(super) fn best(rows: &[Row], families: &[Family], figure: Figure) -> Option<f64> {
    if !families.iter().all(|family| rows.iter().any(|row| row.family == *family)) {
        return None;
    }
    let shapes = rows.iter().filter(|row| families.contains(&row.family));
    let medians: Vec<_> = shapes.map(|row| row.median(figure)).collect::<Option<_>>()?;
    medians.into_iter().reduce(if figure == Figure::SteadyRate { f64::max } else { f64::min })
}

/// For Brooklet's figure divided by another.
#[derive(Clone, Copy)]
enum Target {
    AtMost(u8, u8),
    Above,
    Below,
    WithinNoise,
}

impl Target {
    fn is_met(self, ratio: f64) -> bool {
        match self {
            Target::AtMost(over, under) => ratio <= f64::from(over) / f64::from(under),
            Target::Above => ratio > 1.0,
            Target::Below => ratio < 1.0,
            Target::WithinNoise => ratio <= NOISE,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Target::AtMost(over, under) => write!(out, "at most {over}/{under}"),
            Target::Above => write!(out, "above 1"),
            Target::Below => write!(out, "below 1"),
            Target::WithinNoise => write!(out, "at most {NOISE}"),
        }
    }
}

/// With no peers, it is the longer input that is compared with the shorter.
fn targets(job: Job) -> Vec<(Figure, &'static [Family], Target)> {
    const STREAMS: &[Family] = &[Family::KafkaStreams];
    const BOTH: &[Family] = &[Family::KafkaStreams, Family::Flink];
    let cheaper_and_faster = |over, under| {
        vec![
            (Figure::SteadyCpu, BOTH, Target::AtMost(over, under)),
            (Figure::SteadyRate, BOTH, Target::Above),
        ]
    };
    match job {
        Job::Sensors => {
            let small = (Figure::Memory, BOTH, Target::AtMost(1, 6));
            let prompt = (Figure::FirstOutput, BOTH, Target::AtMost(1, 4));
            [cheaper_and_faster(1, 3), vec![small, prompt]].concat()
        }
        Job::Filter | Job::Join => cheaper_and_faster(1, 3),
        Job::Keys => cheaper_and_faster(2, 5),
        Job::Rekey => cheaper_and_faster(1, 2),
        Job::Hopping => vec![(Figure::WholeTime, BOTH, Target::AtMost(1, 3))],
        Job::Latency => {
            vec![
                (Figure::Median, STREAMS, Target::Below),
                (Figure::Tail, STREAMS, Target::AtMost(2, 3)),
            ]
        }
        Job::Tenfold => vec![
            (Figure::SteadyCpu, &[], Target::WithinNoise),
            (Figure::Memory, &[], Target::WithinNoise),
        ],
    }
}

/// Runs of one round are close in time, so their ratio is steadier than either figure.
pub(super) fn beside_baseline(input: &Input, row: &Row, baseline: &Row) -> String {
    let ratios = |(own, other): (&Figures, &Figures)| {
        own.iter().filter_map(|(of, value)| Some((*of, value / other.get(of)?))).collect()
    };
    let runs = row.runs.iter().zip(&baseline.runs).map(ratios).collect();
    let ratios = Row { family: row.family, label: String::new(), runs };
    let mut lines = vec![
        format!("### {}: {} records\n", input.job.title(), with_commas(input.records())),
        "| Figure | Brooklet | Baseline | Median of each round's ratio |\n|---|---|---|---|".into(),
    ];
    for figure in BTreeSet::from_iter(ratios.runs.iter().flat_map(|run| run.keys().copied())) {
        let ratio = ratios.median(figure).map_or_else(|| "-".into(), |ratio| format!("{ratio:.3}"));
        let (heading, own, other) = (figure.heading(), row.cell(figure), baseline.cell(figure));
        lines.push(format!("| {heading} | {own} | {other} | {ratio} |"));
    }
    lines.join("\n") + "\n"
}

pub(super) fn markdown(input: &Input, rows: &[Row]) -> String {
    let runs = rows.iter().flat_map(|row| &row.runs);
    let columns: BTreeSet<Figure> = runs.flat_map(|run| run.keys().copied()).collect();
    let line = |first: &str, cell: &dyn Fn(Figure) -> String| {
        let cells: Vec<_> = columns.iter().map(|figure| cell(*figure)).collect();
        format!("| {first} | {} |", cells.join(" | "))
    };
    let mut lines = vec![
        format!("### {}: {} records\n", input.job.title(), with_commas(input.records())),
        line("Entrant", &|figure| figure.heading().into()),
        line("---", &|_| "---".into()),
    ];
    lines.extend(rows.iter().map(|row| line(&row.label, &|figure| row.cell(figure))));

    let ratio = |figure: Figure, peers: &[Family]| match (peers, rows) {
        ([], [shorter, longer]) => Some(longer.median(figure)? / shorter.median(figure)?),
        _ => Some(best(rows, &[Family::Brooklet], figure)? / best(rows, peers, figure)?),
    };
    let text = |ratio: Option<f64>| ratio.map_or_else(|| "-".into(), |ratio| format!("{ratio:.3}"));
    let has_run = |family: &Family| rows.iter().any(|row| row.family == *family);
    if has_run(&Family::Brooklet) && rows.len() > 1 {
        for peer in [Family::KafkaStreams, Family::Flink].into_iter().filter(has_run) {
            let label = format!("Brooklet ÷ {}", peer.name());
            lines.push(line(&label, &|figure| text(ratio(figure, &[peer]))));
        }
        lines.push("\n| Figure | Divided by | Ratio | Target | |\n|---|---|---|---|---|".into());
        for (figure, peers, target) in targets(input.job) {
            let other = match peers {
                [] => "the shorter input",
                [peer] => peer.name(),
                _ => "the better peer",
            };
            let ratio = ratio(figure, peers);
            let verdict = match ratio.map(|ratio| target.is_met(ratio)) {
                Some(true) => "met",
                Some(false) => "MISSED",
                None => "not measured",
            };
            let (figure, ratio) = (figure.heading(), text(ratio));
            lines.push(format!("| {figure} | {other} | {ratio} | {target} | {verdict} |"));
        }
    }
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_judged_by_the_best_shape_and_only_if_all_were_measured() {
        let row = |family, runs: &[f64]| Row {
            family,
            label: "name".into(),
            runs: runs.iter().map(|cpu| Figures::from([(Figure::SteadyCpu, *cpu)])).collect(),
        };
        let input = Input::of(Job::Filter, 100_000).unwrap();
        let mut rows = vec![row(Family::Brooklet, &[9.0, 1.0, 0.5]), row(Family::Flink, &[4.0])];
        let says = |rows: &[Row], words: &str| markdown(&input, rows).contains(words);
        assert!(says(&rows, "1.00 (0.50 to 9.00)") && says(&rows, "not measured"));
        rows.push(row(Family::KafkaStreams, &[3.0]));
        assert!(says(&rows, "| 0.333 | at most 1/3 | met |"));
        rows.push(row(Family::Flink, &[1.0, 2.0]));
        assert!(says(&rows, "| 0.667 | at most 1/3 | MISSED |"));
        rows.push(row(Family::Flink, &[]));
        assert!(says(&rows, "not measured"));
    }
}
