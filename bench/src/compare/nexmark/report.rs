//! The suite's table.

use super::engines::Engine;
use crate::process::Usage;

/// What the further records of the long input cost.
pub(super) struct Cost {
    cpu_micros: f64,
    records_a_second: f64,
    peak_mib: f64,
}

impl Cost {
    /// Each run has its number of records.
    pub(super) fn between((fewer, short): (u64, Usage), (more, long): (u64, Usage)) -> Cost {
        let records = (more - fewer) as f64;
        // Noise can make the long run the cheaper, and there is then no figure.
        let positive = |difference: f64| if difference > 0.0 { difference } else { f64::NAN };
        Cost {
            cpu_micros: positive(long.cpu_seconds - short.cpu_seconds) * 1e6 / records,
            records_a_second: records / positive(long.seconds - short.seconds),
            peak_mib: long.peak_mib,
        }
    }
}

/// Each row has a cost for each of `engines`.
pub(super) fn markdown(engines: &[Engine], rows: &[(&str, Vec<Cost>)]) -> String {
    let ratio = |costs: &[Cost]| match costs {
        [ours, theirs] => Some(ours.cpu_micros / theirs.cpu_micros),
        _ => None,
    };
    let names = Vec::from_iter(engines.iter().map(Engine::to_string)).join(" / ");
    let mut lines = vec![
        format!(
            "| Query: {names} | CPU, µs a record | Ratio | Thousand records a second | Peak MiB |"
        ),
        "|---|---|---|---|---|".into(),
    ];
    for (query, costs) in rows {
        let each = |show: fn(&Cost) -> String| Vec::from_iter(costs.iter().map(show)).join(" / ");
        lines.push(format!(
            "| {query} | {} | {} | {} | {} |",
            each(|it| format!("{:.2}", it.cpu_micros)),
            ratio(costs).map(|it| format!("{it:.2}")).unwrap_or_default(),
            each(|it| format!("{:.0}", it.records_a_second / 1e3)),
            each(|it| format!("{:.0}", it.peak_mib)),
        ));
    }
    let logs = Vec::from_iter(rows.iter().filter_map(|(_, costs)| ratio(costs)).map(f64::ln));
    if !logs.is_empty() {
        let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
        lines.push(format!("\nThe geometric mean of the ratios is {mean:.2}."));
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn starting_is_not_charged_and_the_mean_is_geometric() {
        let cost = |start: f64, micros: f64| {
            let run = |millions: f64| {
                let cpu_seconds = start + millions * micros;
                (
                    (millions * 1e6) as u64,
                    Usage { seconds: cpu_seconds / 2.0, cpu_seconds, peak_mib: 9.0 },
                )
            };
            Cost::between(run(1.0), run(4.0))
        };
        let rows = [
            ("q0", vec![cost(1.0, 1.0), cost(20.0, 8.0)]),
            ("q1", vec![cost(1.0, 2.0), cost(20.0, 4.0)]),
        ];
        let table = markdown(&[Engine::Brooklet, Engine::Flink], &rows);
        assert!(table.contains("| q1 | 2.00 / 4.00 | 0.50 | 1000 / 500 | 9 / 9 |"), "{table}");
        assert!(table.ends_with("is 0.25."), "{table}");
    }
}
