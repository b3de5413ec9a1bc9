//! Keeping secrets out of what a function logs and reports.

use std::borrow::Cow;

use crate::journal::printable;

const HIDDEN: &str = "[secret]";
/// A message may be cut short within a secret, so this much of its start is taken for it.
const TELLING_CHARACTERS: usize = 8;

/// The ways in which some secrets are likely to be written, the longest first.
#[derive(Clone, Default)]
pub(crate) struct Mask(Vec<String>);

impl Mask {
    pub(crate) fn of(secrets: &[String]) -> Mask {
        let mut forms = Vec::new();
        for secret in secrets {
            let quoted =
                [serde_json::Value::from(secret.as_str()).to_string(), format!("{secret:?}")];
            forms.extend(quoted.iter().map(|text| text[1..text.len() - 1].to_owned()));
            forms.extend([secret.clone(), printable(secret, usize::MAX)]);
            // What is printed reaches the log a line at a time.
            forms.extend(
                secret.lines().filter(|line| line.len() >= TELLING_CHARACTERS).map(String::from),
            );
        }
        forms.retain(|form| !form.is_empty());
        forms.sort_by(|a, b| (b.len(), a).cmp(&(a.len(), b)));
        forms.dedup();
        Mask(forms)
    }

    pub(crate) fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.0.is_empty() {
            return text.into();
        }
        let (mut shown, mut rest) = (String::new(), text);
        while let Some(next) = rest.chars().next() {
            let secret = self.0.iter().filter_map(|form| telling_start(form, rest)).max();
            shown.push_str(if secret.is_some() { HIDDEN } else { &rest[..next.len_utf8()] });
            rest = &rest[secret.unwrap_or(next.len_utf8())..];
        }
        shown.into()
    }
}

/// How many bytes `text` has of the start of `form`, if that is enough to tell.
fn telling_start(form: &str, text: &str) -> Option<usize> {
    let shared = form.chars().zip(text.chars()).take_while(|(a, b)| a == b);
    let (characters, bytes) =
        shared.fold((0, 0), |(count, bytes), (it, _)| (count + 1, bytes + it.len_utf8()));
    (characters >= TELLING_CHARACTERS || bytes == form.len()).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_whole_escaped_and_cut_short() {
        let secret = "pepper \"and\" sält\nits second line";
        let mask = Mask::of(&[secret.into(), "pin".into(), "pepper \"and\" more".into()]);
        for form in
            [secret.into(), format!("{secret:?}").trim_matches('"').to_owned(), secret[..13].into()]
        {
            assert_eq!(mask.hide(&format!("<{form}>")), "<[secret]>");
        }
        assert_eq!(
            mask.hide("its second line, pinpin, pi, pepper"),
            "[secret], [secret][secret], pi, pepper"
        );
    }
}
