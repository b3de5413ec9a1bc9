//! Finds the names that a post mentions.

use brooklet_sdk::prelude::*;

#[derive(Deserialize)]
struct Post {
    user: String,
    lang: String,
    text: String,
}

#[derive(Deserialize)]
struct Language {
    lang: String,
}

fn is_in(post: &Post, language: Params<Language>) -> bool {
    post.lang == language.lang
}

#[derive(Serialize)]
struct Mention {
    name: String,
    by: String,
}

/// One record for each `@name`, keyed by that name.
fn names(post: Post) -> Vec<Record<Mention, NewKey>> {
    let is_in_word = |character: char| character.is_alphanumeric() || "@_".contains(character);
    post.text
        .split(|character| !is_in_word(character))
        .filter_map(|word| word.strip_prefix('@'))
        .filter(|name| !name.is_empty() && !name.contains('@'))
        .map(str::to_lowercase)
        .map(|name| Record::new(Mention { name: name.clone(), by: post.user.clone() }).key(name))
        .collect()
}

export! { filter is_in, map names }

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_and_addresses_are_not_names() {
        let text = "(@Ferris), meet @tux_2! Write to duke@example.org @ noon".into();
        let found = names(Post { user: "u1".into(), lang: "en".into(), text });
        let found: Vec<_> = found.iter().map(|mention| mention.value.name.as_str()).collect();
        assert_eq!(found, ["ferris", "tux_2"]);
    }
}
