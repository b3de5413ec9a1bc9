//! Bytes that two values share exactly when `DISTINCT` takes them for one. This is a stored format.

use brooklet_record::wire::Write;
use sha2::{Digest, Sha256};

use super::order::by_name;
use super::{Decimal, Value};

/// It becomes part of a state entry's key, so a longer one is replaced by its hash.
const LONGEST: usize = 128;
const HASHED: u8 = 0xff;

impl Value<'_> {
    /// Makes `out` its identity.
    pub(crate) fn identify(&self, out: &mut Vec<u8>) {
        out.clear();
        self.write_identity(out);
        if out.len() > LONGEST {
            *out = [&[HASHED], &Sha256::digest(&out)[..]].concat();
        }
    }

    fn write_identity(&self, out: &mut Vec<u8>) {
        out.push(self.kind());
        match self {
            Value::Null => {}
            Value::Bool(flag) => out.push((*flag).into()),
            Value::Integer(digits) => write_exact(Decimal { digits: *digits, scale: 0 }, out),
            Value::Decimal(number) => write_exact(*number, out),
            // As in comparisons, it stands among exact numbers as its shortest spelling.
            Value::Double(number) => {
                let spelt = number.to_string();
                match Value::of_number(spelt.as_bytes()).and_then(|it| it.exact()) {
                    Some(exact) => write_exact(exact, out),
                    None => out.extend(spelt.bytes().chain([0])),
                }
            }
            Value::Text(text) => out.bytes(Some(text.as_bytes())),
            Value::Moment(moment) => out.signed(moment.micros),
            Value::Interval(interval) => out.extend(interval.length().to_be_bytes()),
            Value::List(items) => {
                out.unsigned(items.len() as u64);
                items.iter().for_each(|item| item.write_identity(out));
            }
            Value::Struct(fields) => {
                out.unsigned(fields.len() as u64);
                for (name, field) in by_name(fields) {
                    out.bytes(Some(name.as_bytes()));
                    field.write_identity(out);
                }
            }
        }
    }
}

fn write_exact(mut number: Decimal, out: &mut Vec<u8>) {
    while number.scale > 0 && number.digits % 10 == 0 {
        number = Decimal { digits: number.digits / 10, scale: number.scale - 1 };
    }
    number.write(out);
    out.push(0);
}

#[cfg(test)]
mod tests {
    use brooklet_json::Json;

    use super::*;

    #[test]
    fn values_have_one_identity_exactly_when_they_are_equal() {
        let long = ["a", "b"].map(|last| format!("\"{}{last}\"", "x".repeat(200)));
        let short = r#"1 1.0 1e0 "1" 10 1e1 0 -0.0 -0e0 0.1 1e-1 0.10 0.100000000000000001 1e300 1e-300
            9007199254740993 9007199254740992e0 9007199254740992 true "true" "" [] [1] [1.0] [1,1] [[1],1]
            [[1,1]] [11] ["a","b"] ["ab"] [null] {} {"a":1,"b":2} {"b":2.0,"a":1} {"a":2,"b":1}"#;
        let texts = short.split_whitespace().chain(long.iter().map(String::as_str));
        let values = texts.map(|it| Value::of_json(Json::parse(it.as_bytes()).unwrap()).unwrap());
        let values = Vec::from_iter(values.chain([f64::NAN, f64::INFINITY].map(Value::Double)));
        let identity = |value: &Value<'_>| {
            let mut identity = Vec::new();
            value.identify(&mut identity);
            assert!(identity.len() <= LONGEST);
            identity
        };
        for (one, other) in values.iter().flat_map(|one| values.iter().map(move |it| (one, it))) {
            assert_eq!(identity(one) == identity(other), one.order(other).is_eq(), "{one} {other}");
        }
    }
}
