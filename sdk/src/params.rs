//! A step's `params`, as a type of the function's own.

use std::any::Any;
use std::rc::Rc;

use serde::de::{self, DeserializeOwned, Deserializer, Visitor};
use serde_json::{Map, Value};

/// The step's `params`, read into `P` once, at deployment. Take it as an argument after the value.
///
/// The fields of `P` are the parameters: any other is refused. To check more than their types, use
/// `#[serde(try_from = "...")]`.
///
/// ```
/// use brooklet_sdk::prelude::*;
///
/// #[derive(Debug, Deserialize)]
/// struct Longest { bytes: usize }
///
/// fn fits(line: &str, longest: Params<Longest>) -> bool {
///     line.len() <= longest.bytes
/// }
///
/// assert!(fits("brook", Params::from_json(json!({ "bytes": 5 }))?));
/// let refusal = Params::<Longest>::from_json(json!({})).unwrap_err();
/// assert_eq!(refusal, r#"needs the parameter "bytes""#);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Params<P>(pub(crate) Rc<P>);

impl<P> Params<P> {
    /// Parameters for a test.
    pub fn new(params: P) -> Self {
        Params(Rc::new(params))
    }
}

impl<P: DeserializeOwned> Params<P> {
    /// Parameters for a test, read and checked as at deployment.
    ///
    /// # Errors
    /// Worded to follow the function's name: `needs the parameter "field"`.
    pub fn from_json(params: Value) -> Result<Self, String> {
        if let (Some(names), Value::Object(given)) = (names::<P>(), &params) {
            refuse_unknown(given, names)?;
        }
        serde_path_to_error::deserialize(params).map(Params::new).map_err(|error| {
            let problem = error.inner().to_string();
            let missing =
                problem.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`'));
            match (error.path().iter().next(), missing) {
                (None, Some(name)) => format!("needs the parameter {name:?}"),
                (None, None) => format!("cannot use its parameters: {problem}"),
                (Some(_), _) => {
                    format!("cannot use the parameter {:?}: {problem}", error.path().to_string())
                }
            }
        })
    }
}

impl<P> Clone for Params<P> {
    fn clone(&self) -> Self {
        Params(self.0.clone())
    }
}

impl<P> std::ops::Deref for Params<P> {
    type Target = P;

    fn deref(&self) -> &P {
        &self.0
    }
}

pub(crate) fn read_erased<P: DeserializeOwned + 'static>(
    params: Value,
) -> Result<Rc<dyn Any>, String> {
    Ok(Params::<P>::from_json(params)?.0)
}

pub(crate) fn refuse_unknown(given: &Map<String, Value>, names: &[&str]) -> Result<(), String> {
    let Some(unknown) = given.keys().find(|name| !names.contains(&name.as_str())) else {
        return Ok(());
    };
    let known: Vec<_> = names.iter().map(|name| format!("{name:?}")).collect();
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    Err(format!("has no parameter {unknown:?}; it takes {known}"))
}

/// The fields that `P` asks a deserializer for. None if it is not a plain struct, but a map, say.
pub(crate) fn names<P: DeserializeOwned>() -> Option<&'static [&'static str]> {
    let mut names = None;
    // The probe always fails, once it has seen what it came for.
    let _ = P::deserialize(FieldProbe(&mut names));
    names
}

struct FieldProbe<'a>(&'a mut Option<&'static [&'static str]>);

impl<'de> Deserializer<'de> for FieldProbe<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("only a probe"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = Some(fields);
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[derive(Debug, serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Wanted {
        field: String,
        at_most: Option<u8>,
    }

    #[test]
    fn refusals_follow_the_functions_name() {
        let refusal = |params| Params::<Wanted>::from_json(params).unwrap_err();
        assert_eq!(refusal(json!({})), r#"needs the parameter "field""#);
        assert_eq!(
            refusal(json!({"feild": "a"})),
            r#"has no parameter "feild"; it takes "field", "atMost""#
        );
        let wrong_type = refusal(json!({"field": "a", "atMost": "x"}));
        assert!(wrong_type.starts_with(r#"cannot use the parameter "atMost": invalid type"#));
        let read = Params::<Wanted>::from_json(json!({"field": "a", "atMost": 3})).unwrap();
        assert_eq!((read.field.as_str(), read.at_most), ("a", Some(3)));
    }

    #[test]
    fn a_map_takes_any_parameter() {
        assert_eq!(Params::<Value>::from_json(json!({"any": 1})).unwrap()["any"], 1);
    }
}
