//! From records of JSON to a topic's records.

use brooklet_record::batch::{Row, headers};
use brooklet_record::fields::tuple;
use brooklet_record::text::quote;

use crate::encoding::{Encoding, Format, Formats, Part};
use crate::fault::Fault;
use crate::framing::{self, KEY_HEADER, VALUE_HEADER};
use crate::output::Output;
use crate::schema::Chosen;
use crate::types::{Kind, Types};
use crate::{connect, datum};

pub struct Encoder<'a> {
    formats: &'a Formats,
    key: Vec<u8>,
    value: Vec<u8>,
    headers: Vec<u8>,
}

impl<'f> Encoder<'f> {
    pub fn new(formats: &'f Formats) -> Encoder<'f> {
        Encoder { formats, key: Vec::new(), value: Vec::new(), headers: Vec::new() }
    }

    /// A null stays null. So does all else whose schema is only in a registry that was not asked.
    pub fn write<'a>(&'a mut self, row: Row<'a>) -> Result<Row<'a>, String> {
        let Encoder { formats, key, value, headers: kept } = self;
        let key = encode(Part::Key, &formats.key, row.key, key)?;
        let value = encode(Part::Value, &formats.value, row.value, value)?;
        // Readers would go by these, and not by the framing.
        let stale = [(KEY_HEADER, key.is_some()), (VALUE_HEADER, value.is_some())];
        let is_stale = |name: &[u8]| stale.iter().any(|it| it.1 && it.0.as_bytes() == name);
        headers::copy_unless(row.headers, is_stale, kept);
        Ok(Row { key: key.or(row.key), value: value.or(row.value), headers: kept, ..row })
    }
}

/// None where the bytes stay as they are.
fn encode<'a>(
    part: Part,
    encoding: &Encoding,
    text: Option<&[u8]>,
    out: &'a mut Vec<u8>,
) -> Result<Option<&'a [u8]>, String> {
    let (format, chosen) = (encoding.format(), encoding.chosen()?);
    let is_unknown = format == Format::Json || (format.is_framed() && chosen.is_none());
    let Some(text) = text.filter(|_| !is_unknown) else { return Ok(None) };
    let mut write = |json: &[u8]| {
        out.clear();
        match (format, chosen) {
            (Format::ConnectJson, None) => connect::Schema::inferred(json)?.write(json, out),
            (Format::ConnectJson, Some(chosen)) => chosen.write(json, out),
            (_, Some(chosen)) => {
                let id = encoding.pinned.as_ref().and_then(|pinned| pinned.id);
                framing::write(id.unwrap_or_default(), chosen.path(), out);
                chosen.write(json, out)
            }
            (_, None) => java_number(format, json, out),
        }
    };
    let written = match part {
        Part::Value => write(text),
        Part::Key => {
            let mut tries = readings_of_key(text, chosen).into_iter().map(|json| write(&json));
            let first = tries.next().unwrap_or(Err("is not text".into()));
            first.or_else(|fault| tries.find(Result::is_ok).unwrap_or(Err(fault)))
        }
    };
    written.map(|()| Some(&out[..])).map_err(|fault| {
        let name = encoding.file.as_ref().or(encoding.subject.as_ref());
        let name =
            name.map_or_else(|| format!("its {} format", format.name()), |it| format!("{it:?}"));
        match part {
            Part::Key => format!("the key {} does not fit {name}: {fault}", quote(text)),
            Part::Value => format!("the value does not fit {name}: {fault}"),
        }
    })
}

fn java_number(format: Format, json: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    let mut types = Types::default();
    types.add(match format {
        Format::Long => Kind::signed(64),
        Format::Int => Kind::signed(32),
        _ => Kind::Double,
    });
    match datum::fit(&types, json)? {
        datum::Datum::Integer(number) if format == Format::Int => {
            out.extend((number as i32).to_be_bytes());
        }
        datum::Datum::Integer(number) => out.extend((number as i64).to_be_bytes()),
        datum::Datum::Double(number) => out.extend(number.to_be_bytes()),
        _ => {}
    }
    Ok(())
}

/// A key is text that has lost its type: `7` may be a number, a string, or a record's only field.
/// These are the JSON values that it may stand for, the likeliest first.
fn readings_of_key(key: &[u8], chosen: Option<&Chosen>) -> Vec<Vec<u8>> {
    let types = chosen.map(Chosen::types);
    let root = types.map(|types| (types, &types[types.without_null(types.root)]));
    let (as_json, as_string) = (as_json(key), as_string(key));
    let is_object = as_json.is_some() && key.starts_with(b"{");
    let readings = match root.map(|(types, root)| (types, &root.kind, root.logical)) {
        Some((types, Kind::Record(record), None)) if !is_object => {
            let parts = match record.fields.len() {
                1 => vec![key.to_vec()],
                _ => tuple::parts(key)
                    .unwrap_or_else(|| key.split(|it| *it == b' ').map(Vec::from).collect()),
            };
            let members = record.fields.iter().zip(&parts).map(|(field, part)| {
                let is_text = matches!(types[types.without_null(field.of)].kind, Kind::Text);
                let value = self::as_json(part).filter(|_| !is_text).or(self::as_string(part))?;
                Some([field.label.as_bytes(), &value].concat())
            });
            let members = members.collect::<Option<Vec<_>>>();
            let members = members.filter(|_| parts.len() == record.fields.len());
            [members.map(|it| [&b"{"[..], &it.join(&b','), b"}"].concat()), as_string]
        }
        Some((_, Kind::Text | Kind::Bytes | Kind::Fixed(_), None)) => [as_string, None],
        _ => [as_json, as_string],
    };
    readings.into_iter().flatten().collect()
}

/// None also where it would not read back as the same key, as `007`, `1.0` or `"a"` would not.
fn as_json(text: &[u8]) -> Option<Vec<u8>> {
    let json = datum::parse(text).ok().filter(|json| !json.is_null())?;
    let is_container = matches!(text, [b'{' | b'[', ..]);
    (is_container || *json.canonical_text().ok()? == *text).then(|| text.into())
}

fn as_string(text: &[u8]) -> Option<Vec<u8>> {
    let mut json = Vec::new();
    json.json(str::from_utf8(text).ok()?);
    Some(json)
}
