//! `pair`: both sides of a join, as they are.

use brooklet_sdk::json::{self, Raw};
use brooklet_sdk::prelude::*;

pub(crate) fn pair(left: Option<String>, right: Option<String>) -> Result<String> {
    let (left, right) = (checked(left.as_deref(), "left")?, checked(right.as_deref(), "right")?);
    Ok([r#"{"left":"#, left, r#","right":"#, right, "}"].concat())
}

fn checked<'a>(side: Option<&'a str>, name: &str) -> Result<&'a str> {
    let Some(text) = side else { return Ok("null") };
    match json::from_str::<Raw>(text) {
        Ok(value) => Ok(value.get()),
        Err(error) => bail!("on the {name} side, the value is not valid JSON: {error}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_side_is_one_value_or_null() {
        let of = |left: &str| pair(Some(left.into()), None);
        assert_eq!(of(" [1.50] ").unwrap(), r#"{"left":[1.50],"right":null}"#);
        for text in ["", r#"1,"right":2"#, "{"] {
            let error = of(text).unwrap_err().to_string();
            assert!(error.starts_with("on the left side, the value is not valid JSON"), "{text}");
        }
    }
}
