use brooklet_sdk::prelude::*;

/// One record for each word, keyed by that word.
pub fn words(line: String) -> Vec<Record<String, NewKey>> {
    line.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .map(|word| Record::new(word.clone()).key(word))
        .collect()
}
