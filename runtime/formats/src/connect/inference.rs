//! A schema of Kafka Connect's for values that came with none.

use std::collections::BTreeMap;

use brooklet_json::{Decimal, Json};
use serde_json::{Value, json};

use crate::datum::text_of;
use crate::decimal::Scaled;
use crate::fault::Fault;
use crate::output::deeper;
use crate::types::Logical;

/// One that all of `values` fit, as the elements of an array must. Every field is optional.
pub(super) fn schema_of(values: &[Json<'_>], depth: usize) -> Result<Value, Fault> {
    let values = Vec::from_iter(values.iter().copied().filter(|value| !value.is_null()));
    let all_begin = |firsts: &[u8]| values.iter().all(|value| firsts.contains(&value.raw()[0]));
    let mut schema = match () {
        () if all_begin(b"\"") => json!({ "type": "string" }),
        () if all_begin(b"tf") => json!({ "type": "boolean" }),
        () if all_begin(b"-0123456789") => of_numbers(&values)?,
        () if all_begin(b"[") => {
            let elements = values.iter().map(|it| it.elements()).collect::<Result<Vec<_>, _>>()?;
            json!({ "type": "array", "items": schema_of(&elements.concat(), deeper(depth)?)? })
        }
        () if all_begin(b"{") => of_objects(&values, deeper(depth)?)?,
        () => return Err("holds values of several types, and Kafka Connect has no unions".into()),
    };
    schema["optional"] = json!(depth > 0);
    Ok(schema)
}

fn of_numbers(values: &[Json<'_>]) -> Result<Value, Fault> {
    let texts = values.iter().map(|value| text_of(*value)).collect::<Result<Vec<_>, _>>()?;
    let is_double = |text: &str| {
        text.parse::<f64>()
            .is_ok_and(|it| Decimal::parse(&format!("{it:e}")) == Decimal::parse(text))
    };
    if texts.iter().all(|text| text.parse::<i64>().is_ok()) {
        return Ok(json!({ "type": "int64" }));
    } else if texts.iter().all(|text| is_double(text)) {
        return Ok(json!({ "type": "double" }));
    }
    let widest = |most: i32, text: &str| Ok::<_, Fault>(most.max(Scaled::of(text, None)?.scale));
    let scale = texts.iter().map(|text| &**text).try_fold(0, widest)?;
    let name = Logical::Decimal { scale, precision: None }.connect_name();
    let parameters = json!({ "scale": scale.to_string() });
    Ok(json!({ "type": "bytes", "name": name, "version": 1, "parameters": parameters }))
}

fn of_objects(objects: &[Json<'_>], depth: usize) -> Result<Value, Fault> {
    let (mut names, mut columns) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for object in objects {
        for (name, value) in object.members()? {
            let name = text_of(name)?;
            names.extend((!columns.contains_key(&name)).then(|| name.clone()));
            columns.entry(name).or_default().push(value);
        }
    }
    let fields = names.iter().map(|name| {
        let mut field = schema_of(&columns[name], depth).map_err(|fault| fault.within(name))?;
        field["field"] = json!(name);
        Ok(field)
    });
    Ok(json!({ "type": "struct", "fields": fields.collect::<Result<Vec<_>, Fault>>()? }))
}
