//! `LIKE`, and regular expressions as DuckDB's RE2 reads them.

use brooklet_record::limits::SQL_PATTERN_STATES;
use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::NFA;
use regex_automata::util::captures::Captures;
use regex_automata::util::syntax;

use crate::scope::Budget;
use crate::value::{Outcome, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Matches,
    FullMatch,
    Extract,
    ExtractAll,
    Replace,
}

impl Purpose {
    /// Each with how many arguments it takes at least, and where its options stand.
    pub(crate) const NAMED: [(&str, Purpose, usize, usize); 5] = [
        ("regexp_matches", Purpose::Matches, 2, 2),
        ("regexp_full_match", Purpose::FullMatch, 2, 2),
        ("regexp_extract", Purpose::Extract, 2, 3),
        ("regexp_extract_all", Purpose::ExtractAll, 2, 3),
        ("regexp_replace", Purpose::Replace, 3, 3),
    ];
}

#[derive(Debug)]
pub(crate) struct Search {
    purpose: Purpose,
    regex: Regex,
    is_global: bool,
    /// A search takes at most one step for each of these and each byte.
    pub(crate) states: usize,
}

/// RE2's short classes are ASCII.
fn with_ascii_classes(pattern: &str) -> String {
    let (mut letters, mut changed) = (pattern.chars(), String::new());
    while let Some(letter) = letters.next() {
        match (letter, (letter == '\\').then(|| letters.next()).flatten()) {
            (_, Some('d')) => changed += "[0-9]",
            (_, Some('D')) => changed += "[^0-9]",
            (_, Some('w')) => changed += "[0-9A-Za-z_]",
            (_, Some('W')) => changed += "[^0-9A-Za-z_]",
            (_, Some('s')) => changed += r"[\t\n\f\r ]",
            (_, Some('S')) => changed += r"[^\t\n\f\r ]",
            (_, Some('b')) => changed += r"(?-u:\b)",
            (_, Some('B')) => changed += r"(?-u:\B)",
            (_, Some(plain @ ('<' | '>'))) => changed.push(plain),
            (letter, escaped) => changed.extend([Some(letter), escaped].into_iter().flatten()),
        }
    }
    changed
}

impl Search {
    /// `states_left` is what the clause's other patterns leave of the limit.
    pub(crate) fn new(
        purpose: Purpose,
        pattern: &str,
        options: &str,
        states_left: usize,
    ) -> Result<Search, String> {
        let known = if purpose == Purpose::Replace { "cisg" } else { "cis" };
        if let Some(option) = options.chars().find(|option| !known.contains(*option)) {
            return Err(format!(
                "there is no option {option:?} here; it takes the letters of {known:?}"
            ));
        }
        let config = (syntax::Config::new().case_insensitive(options.contains('i')))
            .dot_matches_new_line(options.contains('s'));
        let parse = |pattern: &str| {
            syntax::parse_with(pattern, &config).map_err(|error| {
                let error = error.to_string();
                format!(
                    "the pattern is wrong: {}",
                    error.rsplit("error: ").next().unwrap_or_default()
                )
            })
        };
        let pattern = with_ascii_classes(pattern);
        let mut tree = parse(&pattern)?;
        if purpose == Purpose::FullMatch {
            tree = parse(&format!(r"\A(?:{pattern})\z"))?;
        }
        let too_large = || {
            format!(
                "its patterns are past the limit of {SQL_PATTERN_STATES} states; repeat less, or raise {}",
                SQL_PATTERN_STATES.flag()
            )
        };
        let bytes = Some(256 * SQL_PATTERN_STATES.get());
        let automaton =
            NFA::compiler().configure(NFA::config().nfa_size_limit(bytes)).build_from_hir(&tree);
        let states = automaton.map_or(usize::MAX, |automaton| automaton.states().len());
        if states > states_left {
            return Err(too_large());
        }
        let config = Regex::config().nfa_size_limit(bytes).hybrid_cache_capacity(256 << 10);
        let regex =
            Regex::builder().configure(config).build_from_hir(&tree).map_err(|_| too_large())?;
        Ok(Search { purpose, regex, is_global: options.contains('g'), states })
    }

    /// The arguments are the text, and the group or the replacement if there is one.
    pub(crate) fn apply(&self, arguments: &[Value<'_>], budget: &Budget) -> Outcome<'static> {
        if arguments.iter().any(Value::is_null) {
            return Ok(Value::Null);
        }
        let text = &*arguments[0].text();
        budget.spend(text.len().saturating_mul(self.states))?;
        let number = || {
            let number = arguments.get(1).map_or(Ok(0), Value::whole)?;
            usize::try_from(number)
                .ok()
                .filter(|it| *it <= 9)
                .ok_or("a group is from 0 to 9".to_owned())
        };
        let group = |found: &Captures, number| found.get_group(number).map(|span| &text[span]);
        // For some patterns, each match is found by a search to the text's end.
        let matches = || {
            let pay = |found| budget.spend(64 + text.len() / 32).map(|()| found);
            self.regex.captures_iter(text).map(pay)
        };
        Ok(match self.purpose {
            Purpose::Matches | Purpose::FullMatch => Value::Bool(self.regex.is_match(text)),
            Purpose::Extract => {
                let (number, found) = (number()?, matches().next().transpose()?);
                found.and_then(|found| group(&found, number)).unwrap_or_default().into()
            }
            Purpose::ExtractAll => {
                let number = number()?;
                let item = |found: Result<_, String>| {
                    Ok(group(&found?, number).map_or(Value::Null, Value::from))
                };
                Value::List(matches().map(item).collect::<Result<_, String>>()?)
            }
            Purpose::Replace => {
                let (replacement, mut replaced, mut copied) =
                    (arguments[1].text(), String::new(), 0);
                for found in matches().take(if self.is_global { usize::MAX } else { 1 }) {
                    let found = found?;
                    let whole = found.get_group(0).map_or(0..0, |span| span.range());
                    replaced += &text[copied..whole.start];
                    copied = whole.end;
                    let mut letters = replacement.chars();
                    while let Some(letter) = letters.next() {
                        let escaped = (letter == '\\').then(|| letters.next()).flatten();
                        let part = escaped
                            .and_then(|it| it.to_digit(10))
                            .map(|number| group(&found, number as usize));
                        budget.spend(part.flatten().map_or(1, str::len))?;
                        match part {
                            Some(part) => replaced += part.unwrap_or_default(),
                            None => replaced.push(escaped.unwrap_or(letter)),
                        }
                    }
                }
                (replaced + &text[copied..]).into()
            }
        })
    }
}

/// After a mismatch it goes back only to the latest `%`.
pub(crate) fn is_like(
    text: &str,
    pattern: &str,
    escape: Option<char>,
    budget: &Budget,
) -> Result<bool, String> {
    budget.spend(text.len().saturating_mul(pattern.len()))?;
    let (mut text, mut pattern, mut retry) = (text.chars(), pattern.chars(), None);
    loop {
        let is_match = match pattern.next() {
            letter @ Some(_) if letter == escape => {
                let plain = pattern.next().ok_or("the pattern ends in its escape character")?;
                text.next() == Some(plain)
            }
            Some('%') => {
                retry = Some((text.clone(), pattern.clone()));
                true
            }
            Some('_') => text.next().is_some(),
            Some(letter) => text.next() == Some(letter),
            None if text.as_str().is_empty() => return Ok(true),
            None => false,
        };
        if !is_match {
            let Some((rest, after)) = &mut retry else { return Ok(false) };
            if rest.next().is_none() {
                return Ok(false);
            }
            (text, pattern) = (rest.clone(), after.clone());
        }
    }
}
