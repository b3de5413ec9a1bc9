//! Figures beside what they should be. A miss is reported, and is no failure of the run.

pub(crate) fn print_heading() {
    println!("\n| Figure | Measured | Target | |\n|---|---|---|---|");
}

pub(crate) fn print_at_most(figure: &str, measured: f64, target: f64, unit: &str) {
    let verdict = if measured <= target { "met" } else { "MISSED" };
    println!("| {figure} | {measured:.2}{unit} | {target}{unit} | {verdict} |");
}
