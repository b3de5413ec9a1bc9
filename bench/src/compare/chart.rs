//! A bar chart of steady CPU a record, with each entrant at its best.

use std::path::Path;

use anyhow::{Context, Result};

use super::entrants::Family;
use super::jobs::Job;
use super::report::{Figure, Row, best};

const FIGURE: Figure = Figure::SteadyCpu;
const COLOURS: [(Family, &str); 3] =
    [(Family::Brooklet, "#0b7285"), (Family::KafkaStreams, "#adb5bd"), (Family::Flink, "#868e96")];
const LONGEST_BAR: f64 = 350.0;

pub(super) fn write(file: &Path, jobs: &[(Job, Vec<Row>)]) -> Result<()> {
    let mut parts = Vec::new();
    let mut y = 44;
    for (job, rows) in jobs.iter().filter(|(job, _)| !matches!(job, Job::Latency | Job::Tenfold)) {
        let bar = |(family, colour)| Some((family, colour, best(rows, &[family], FIGURE)?));
        let bars: Vec<_> = COLOURS.into_iter().filter_map(bar).collect();
        let Some(most) = bars.iter().map(|(_, _, value)| *value).reduce(f64::max) else { continue };
        let title = job.title();
        parts.push(format!(r#"<text x="16" y="{}" font-weight="bold">{title}</text>"#, y + 12));
        for (family, colour, value) in bars {
            let (width, name, line) = (value / most * LONGEST_BAR, family.name(), y + 12);
            let (end, value) = (236.0 + width, FIGURE.text(value));
            parts.extend([
                format!(r#"<text x="222" y="{line}" text-anchor="end">{name}</text>"#),
                format!(
                    r#"<rect x="230" y="{y}" width="{width:.1}" height="15" fill="{colour}"/>"#
                ),
                format!(r#"<text x="{end:.1}" y="{line}">{value}</text>"#),
            ]);
            y += 19;
        }
        y += 12;
    }
    let title = "Steady CPU a record, in µs. Shorter is better; each job has its own scale.";
    // Its own background keeps it legible on a dark page.
    let svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{y}" viewBox="0 0 640 {y}" role="img" font-family="sans-serif" font-size="13" fill="#212529">
<title>{title}</title>
<rect width="640" height="{y}" fill="#fff"/>
<text x="16" y="24">{title}</text>
{}
</svg>
"##,
        parts.join("\n")
    );
    std::fs::write(file, svg).with_context(|| format!("cannot write {}", file.display()))
}
