//! Turns what Kafka Connect writes for decimals, times and maps into plain JSON. All else is copied.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use brooklet_json::Json;

use crate::datum::text_of;
use crate::decimal;
use crate::fault::Fault;
use crate::output::{Output, deeper};
use crate::types::{Kind, Logical, Type, TypeId, Types};

fn bytes_of(json: Json<'_>) -> Result<Vec<u8>, Fault> {
    Ok(BASE64.decode(json.text()?).map_err(|_| "is a decimal, and not in base64")?)
}

/// `json` must be valid.
pub(crate) fn to_plain(
    types: &Types,
    id: TypeId,
    json: Json<'_>,
    depth: usize,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    let Type { kind, logical } = &types[types.without_null(id)];
    let is_number = matches!(json.raw(), [b'-' | b'0'..=b'9', ..]);
    match (kind, *logical, json.raw()) {
        (_, Some(Logical::Temporal(_)), _) if is_number => {
            out.integer(text_of(json)?.parse().map_err(|_| "is no whole number")?, *logical);
        }
        (_, Some(Logical::Decimal { .. }), [b'"', ..]) => out.binary(&bytes_of(json)?, *logical)?,
        (_, Some(Logical::Json), [b'"', ..]) => out.text(&text_of(json)?, *logical),
        (_, Some(Logical::VariableDecimal), [b'{', ..]) => {
            let members = json.members()?;
            let part = |wanted: &[u8]| members.iter().find(|(name, _)| name.raw() == wanted);
            let parts = part(b"\"scale\"").zip(part(b"\"value\""));
            let ((_, scale), (_, unscaled)) = parts.ok_or("lacks its scale or its value")?;
            let scale = text_of(*scale)?.parse().map_err(|_| "has no whole scale")?;
            decimal::write(&bytes_of(*unscaled)?, scale, out)?;
        }
        (Kind::Array(items), _, [b'[', ..]) => {
            let depth = deeper(depth)?;
            out.push(b'[');
            for (index, element) in json.elements()?.into_iter().enumerate() {
                to_plain(types, *items, element, depth, out).map_err(|it| it.within(index))?;
                out.next()?;
            }
            out.close(b']');
        }
        (Kind::Record(_) | Kind::Map { .. }, _, [b'{', ..]) | (Kind::Map { .. }, _, [b'[', ..]) => {
            object(types, kind, json, deeper(depth)?, out)?;
        }
        _ => out.extend_from_slice(json.raw()),
    }
    Ok(())
}

fn object(
    types: &Types,
    kind: &Kind,
    json: Json<'_>,
    depth: usize,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    // A map whose keys are no strings is a list of pairs.
    let pair = |pair: Json<'_>| pair.elements().is_ok_and(|parts| parts.len() == 2);
    let members = match json.elements() {
        Ok(pairs) if !pairs.iter().copied().all(pair) => return Err("is no list of pairs".into()),
        Ok(pairs) => pairs.iter().flat_map(|it| it.elements()).map(|it| (it[0], it[1])).collect(),
        Err(_) => json.members()?,
    };
    out.push(b'{');
    for (name, value) in members {
        let name = text_of(name)?;
        out.json(&name);
        out.push(b':');
        let of = match kind {
            Kind::Map { values, .. } => Some(*values),
            Kind::Record(record) => record.position(name.as_bytes()).map(|it| record.fields[it].of),
            _ => None,
        };
        match of {
            Some(of) => to_plain(types, of, value, depth, out).map_err(|it| it.within(name))?,
            None => out.extend_from_slice(value.raw()),
        }
        out.next()?;
    }
    out.close(b'}');
    Ok(())
}
