//! The unified diff between two revisions, as a table.

use maud::{Markup, html};

const SHOWN_LINES: usize = 2000;

#[derive(Debug, PartialEq)]
enum Row<'a> {
    Gap,
    /// What follows is not the file, but what a revision pins beside it.
    Pinned,
    /// With its number in the old file and in the new.
    Line(Option<u32>, Option<u32>, &'a str),
}

/// The lines of one side of a hunk that are still to come.
fn side(header: Option<&str>) -> std::ops::Range<u32> {
    let numbers = header.and_then(|header| header.get(1..)).unwrap_or_default();
    let (start, length) = numbers.split_once(',').unwrap_or((numbers, "1"));
    let [start, length] = [start, length].map(|number| number.parse::<u32>().unwrap_or(0));
    start..start + length
}

/// Only a hunk's counts tell a removed line that begins with dashes from a file's header.
fn rows(diff: &str) -> Vec<Row<'_>> {
    let (mut rows, mut old, mut new) = (Vec::new(), 0..0, 0..0);
    for line in diff.split(['\n', '\r']).filter(|line| !line.is_empty()) {
        if old.is_empty() && new.is_empty() {
            if line.starts_with("+++ ") && line.ends_with("/pinned") {
                rows.push(Row::Pinned);
            } else if let Some(header) = line.strip_prefix("@@ ") {
                let mut sides = header.split(' ');
                (old, new) = (side(sides.next()), side(sides.next()));
                rows.extend(matches!(rows.last(), Some(Row::Line(..))).then_some(Row::Gap));
            }
            continue;
        }
        rows.push(match line.split_at_checked(1) {
            Some(("-", text)) => Row::Line(old.next(), None, text),
            Some(("+", text)) => Row::Line(None, new.next(), text),
            other => Row::Line(old.next(), new.next(), other.map_or(line, |(_, text)| text)),
        });
    }
    rows
}

pub(super) fn show(diff: &str) -> Markup {
    let rows = rows(diff);
    let gap = |words: &str| html! { tr.gap { td colspan="3" {} td { (words) } } };
    html! {
        div.diff-frame {
            table.diff {
                tbody {
                    @for row in rows.iter().take(SHOWN_LINES) {
                        @match row {
                            Row::Gap => (gap("⋯")),
                            Row::Pinned => (gap("Modules, variables and windows")),
                            Row::Line(old, new, text) => tr.added[old.is_none()].removed[new.is_none()] {
                                @for number in [old, new] { td.at { @if let Some(number) = number { (number) } } }
                                td.sign { @if old.is_none() { "+" } @else if new.is_none() { "−" } }
                                td.code { (text) }
                            },
                        }
                    }
                    @if rows.len() > SHOWN_LINES { (gap("The rest is too long to show.")) }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_look_like_headers_are_kept() {
        let diff = "--- 1/a\n+++ 2/a\n@@ -4,2 +4,2 @@\n \r\n--- x\n+@@ y\n--- 1/b\n+++ 2/pinned\n@@ -0,0 +1 @@\n+z\n";
        let expected = [
            Row::Line(Some(4), Some(4), ""),
            Row::Line(Some(5), None, "-- x"),
            Row::Line(None, Some(5), "@@ y"),
            Row::Pinned,
            Row::Line(None, Some(1), "z"),
        ];
        assert_eq!(rows(diff), expected);
    }
}
