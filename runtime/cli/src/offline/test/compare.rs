//! Compares records with what a test expects, and shows how they differ.

use serde_json::Value as Json;

use super::records::{Line, PAYLOADS};

/// Sums of fractions depend on their order, and a test should not have to spell out the noise.
const TOLERANCE: f64 = 1e-9;
const LINES_SHOWN: usize = 40;

/// None if `actual` is as expected. Otherwise lines marked `-` if missing and `+` if unexpected.
pub(super) fn difference(expected: &[Line], actual: &[Line], any_order: bool) -> Option<String> {
    let partners =
        if any_order { pair_freely(expected, actual) } else { pair_in_order(expected, actual) };
    let matched = partners.iter().flatten().count();
    if matched == expected.len() && matched == actual.len() {
        return None;
    }
    let mut strays: Vec<usize> = (0..actual.len()).collect();
    let paired: std::collections::BTreeSet<usize> = partners.iter().flatten().copied().collect();
    strays.retain(|index| !paired.contains(index));
    let mut strays = strays.into_iter().map(|index| &actual[index]);
    let mut lines = Vec::new();
    for (wanted, _) in expected.iter().zip(&partners).filter(|(_, partner)| partner.is_none()) {
        lines.push(format!("  - {}", Json::Object(wanted.clone())));
        if let Some(stray) = strays.next() {
            lines.push(format!("  + {}", Json::Object(like(wanted, stray))));
            lines.extend(mismatches(wanted, stray).iter().map(|line| format!("      {line}")));
        }
    }
    lines.extend(strays.map(|stray| format!("  + {}", Json::Object(stray.clone()))));
    if lines.len() > LINES_SHOWN {
        let more = lines.len() - LINES_SHOWN;
        lines.splice(LINES_SHOWN.., [format!("  … and {more} more lines")]);
    }
    if !any_order && difference(expected, actual, true).is_none() {
        lines.push("  only the order differs; any_order = true accepts that".into());
    }
    Some(format!(
        "expected {}, got {}, of which {matched} matched (- expected, + got)\n{}",
        expected.len(),
        actual.len(),
        lines.join("\n")
    ))
}

/// For each expected record, the next actual one that fits it.
fn pair_in_order(expected: &[Line], actual: &[Line]) -> Vec<Option<usize>> {
    let mut next = 0;
    let pair = |wanted| {
        let found = (next..actual.len()).find(|index| fits(wanted, &actual[*index]))?;
        next = found + 1;
        Some(found)
    };
    expected.iter().map(pair).collect()
}

/// A largest matching: a loose expectation gives its record up to a strict one if it has another.
fn pair_freely(expected: &[Line], actual: &[Line]) -> Vec<Option<usize>> {
    fn place(
        wanted: usize,
        fitting: &[Vec<usize>],
        owners: &mut [Option<usize>],
        seen: &mut [bool],
    ) -> bool {
        let free = fitting[wanted].iter().filter(|index| owners[**index].is_none()).take(1);
        let candidates: Vec<usize> = free.chain(&fitting[wanted]).copied().collect();
        for index in candidates {
            if !std::mem::replace(&mut seen[index], true)
                && owners[index].is_none_or(|owner| place(owner, fitting, owners, seen))
            {
                owners[index] = Some(wanted);
                return true;
            }
        }
        false
    }
    let fitting: Vec<Vec<usize>> = (expected.iter())
        .map(|wanted| (0..actual.len()).filter(|index| fits(wanted, &actual[*index])).collect())
        .collect();
    let mut owners = vec![None; actual.len()];
    for wanted in 0..expected.len() {
        place(wanted, &fitting, &mut owners, &mut vec![false; actual.len()]);
    }
    (0..expected.len())
        .map(|wanted| owners.iter().position(|owner| *owner == Some(wanted)))
        .collect()
}

fn fits(expected: &Line, actual: &Line) -> bool {
    expected.iter().all(|(name, wanted)| part_fits(name, wanted, actual.get(name)))
}

fn part_fits(name: &str, wanted: &Json, got: Option<&Json>) -> bool {
    match (name, wanted, got) {
        ("reason", Json::String(part), Some(Json::String(reason))) => reason.contains(part),
        ("headers" | "window", Json::Object(wanted), got) => {
            wanted.iter().all(|(name, wanted)| got.and_then(|got| got.get(name)) == Some(wanted))
        }
        (_, _, got) => got.is_some_and(|got| is_same(wanted, got)),
    }
}

fn is_same(wanted: &Json, got: &Json) -> bool {
    match (wanted, got) {
        (Json::Number(a), Json::Number(b)) if a.is_f64() || b.is_f64() => {
            let (a, b) = (a.as_f64().unwrap_or(f64::NAN), b.as_f64().unwrap_or(f64::NAN));
            let are_whole = a.fract() == 0.0 && b.fract() == 0.0;
            a == b || (!are_whole && (a - b).abs() <= TOLERANCE * a.abs().max(b.abs()))
        }
        (Json::Array(a), Json::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Json::Object(a), Json::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => wanted == got,
    }
}

/// The parts of `actual` that `expected` speaks of, so that the two lines read alike.
fn like(expected: &Line, actual: &Line) -> Line {
    let has_payload = PAYLOADS.iter().any(|name| expected.contains_key(*name));
    let matters =
        |name: &str| expected.contains_key(name) || (has_payload && PAYLOADS.contains(&name));
    actual
        .iter()
        .filter(|(name, _)| matters(name))
        .map(|(name, part)| (name.clone(), part.clone()))
        .collect()
}

/// Names the fields of the value that differ.
fn mismatches(expected: &Line, actual: &Line) -> Vec<String> {
    let (Some(Json::Object(wanted)), Some(Json::Object(got))) =
        (expected.get("value"), actual.get("value"))
    else {
        return Vec::new();
    };
    let shown = |field: Option<&Json>| field.map_or("nothing".into(), Json::to_string);
    let names = wanted.keys().chain(got.keys().filter(|name| !wanted.contains_key(*name)));
    names
        .map(|name| (name, wanted.get(name), got.get(name)))
        .filter(|(_, wanted, got)| !wanted.zip(*got).is_some_and(|(a, b)| is_same(a, b)))
        .map(|(name, wanted, got)| {
            format!("{name:?}: expected {}, got {}", shown(wanted), shown(got))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lines(json: Json) -> Vec<Line> {
        serde_json::from_value(json).unwrap()
    }

    #[test]
    fn numbers_are_equal_but_for_rounding() {
        assert!(is_same(&json!({"n": 0.3, "m": 76}), &json!({"m": 76.0, "n": 0.1 + 0.2})));
        assert!(!is_same(&json!(0.3), &json!(0.30001)));
        assert!(!is_same(&json!(1_700_000_000_000_i64), &json!(1_700_000_000_001.0)));
        assert!(!is_same(&json!({"n": 1}), &json!({"n": 1, "extra": 2})));
    }

    #[test]
    fn a_loose_expectation_leaves_a_strict_one_its_record() {
        let expected = lines(json!([{"key": "a"}, {"key": "a", "value": 1}]));
        let actual = lines(json!([{"key": "a", "value": 1}, {"key": "a", "value": 2}]));
        assert_eq!(difference(&expected, &actual, true), None);
        assert!(difference(&expected, &actual, false).unwrap().contains("only the order differs"));
    }

    #[test]
    fn a_record_too_many_is_a_difference() {
        let record = json!({"value": 1});
        let (one, two) = (lines(json!([record])), lines(json!([record, record])));
        for any_order in [false, true] {
            assert!(difference(&one, &two, any_order).unwrap().contains("  + {\"value\":1}"));
            assert!(difference(&two, &one, any_order).unwrap().contains("  - {\"value\":1}"));
        }
    }
}
