//! Names with wildcards, by which a token's scope is given.

use serde::{Deserialize, Serialize};

/// Each is a name in which `*` stands for any text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Globs(pub Vec<String>);

impl Globs {
    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|glob| matches(glob, name))
    }

    /// Whether these are sure to match all that `others` do. Only a wildcard matches a wildcard.
    pub fn cover(&self, others: &Globs) -> bool {
        others.0.iter().all(|other| self.matches(other))
    }
}

fn matches(glob: &str, name: &str) -> bool {
    let Some((first, rest)) = glob.split_once('*') else { return glob == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    between.is_some_and(|between| {
        middle.split('*').try_fold(between, |left, part| Some(left.split_once(part)?.1)).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_trying_every_split(glob: &[u8], name: &[u8]) -> bool {
        match glob {
            [] => name.is_empty(),
            [b'*', rest @ ..] => {
                (0..=name.len()).any(|taken| by_trying_every_split(rest, &name[taken..]))
            }
            [first, rest @ ..] => {
                name.first() == Some(first) && by_trying_every_split(rest, &name[1..])
            }
        }
    }

    /// Every text of up to `length` of these letters.
    fn texts(letters: &str, length: usize) -> Vec<String> {
        let Some(shorter) = length.checked_sub(1) else { return vec![String::new()] };
        let longer = texts(letters, shorter)
            .into_iter()
            .flat_map(|it| letters.chars().map(move |last| format!("{it}{last}")));
        longer.chain([String::new()]).collect()
    }

    #[test]
    fn a_glob_matches_what_some_split_would_and_covers_only_what_it_matches() {
        let (globs, names) = (texts("a.*", 4), texts("a.", 5));
        for glob in &globs {
            for name in &names {
                assert_eq!(
                    matches(glob, name),
                    by_trying_every_split(glob.as_bytes(), name.as_bytes()),
                    "{glob} {name}"
                );
            }
            for covered in globs.iter().filter(|other| matches(glob, other)) {
                assert!(
                    names.iter().all(|it| !matches(covered, it) || matches(glob, it)),
                    "{glob} {covered}"
                );
            }
        }
    }
}
