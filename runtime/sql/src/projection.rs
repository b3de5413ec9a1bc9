//! The columns of a `select`, written as one JSON object.

use std::collections::BTreeSet;

use brooklet_json::Json;
use brooklet_record::limits::RECORD_BYTES;
use brooklet_record::text::quote;

use crate::expr::Expr;
use crate::scope::Scope;
use crate::value::{Value, check_json};

#[derive(Debug)]
pub(crate) enum Column {
    Named {
        name: String,
        quoted: Vec<u8>,
        expr: Expr,
    },
    /// The fields of one side, as they were written.
    All {
        side: usize,
        excluded: Vec<String>,
    },
}

#[derive(Debug, Default)]
pub(crate) struct Projection {
    pub(crate) columns: Vec<Column>,
    /// Some column names an earlier one.
    pub(crate) keeps_columns: bool,
}

impl Column {
    pub(crate) fn named(name: String, expr: Expr) -> Column {
        let mut quoted = Vec::new();
        Value::from(&*name).write_json(&mut quoted);
        Column::Named { name, quoted, expr }
    }

    pub(crate) fn name(&self) -> Option<&str> {
        if let Column::Named { name, .. } = self { Some(name) } else { None }
    }
}

#[inline(always)]
fn begin_field(quoted: &[u8], out: &mut Vec<u8>) {
    if out.len() > 1 {
        out.push(b',');
    }
    out.extend_from_slice(quoted);
    out.push(b':');
}

impl Projection {
    /// Makes `out` the result.
    pub(crate) fn write<'a>(
        &'a self,
        scope: &mut Scope<'a>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        out.clear();
        out.push(b'{');
        let mut copied = BTreeSet::new();
        for column in &self.columns {
            let value = match column {
                Column::Named { name, quoted, expr } => {
                    begin_field(quoted, out);
                    let written = self.write_value(expr, scope, out);
                    written.map_err(|problem| {
                        format!("the column {}: {problem}", quote(name.as_bytes()))
                    })?
                }
                Column::All { side, excluded } => {
                    let document = [scope.row.value, scope.row.partner][*side].unwrap_or(b"{}");
                    scope.budget.spend(document.len())?;
                    self.copy(document, excluded, &mut copied, out).map(|()| Value::Null)?
                }
            };
            scope.columns.extend(self.keeps_columns.then_some(value));
        }
        out.push(b'}');
        Ok(())
    }

    fn write_value<'a>(
        &self,
        expr: &'a Expr,
        scope: &Scope<'a>,
        out: &mut Vec<u8>,
    ) -> Result<Value<'a>, String> {
        let Some(json) = expr.written(scope)? else {
            let value = expr.value(scope)?;
            let least_bytes = if let Value::Text(text) = &value {
                text.len()
            } else {
                value.size() / size_of_val(&value)
            };
            if out.len() + least_bytes > RECORD_BYTES.get() {
                let flag = RECORD_BYTES.flag();
                return Err(format!("the result is past the limit of {RECORD_BYTES} ({flag})"));
            }
            value.write_json(out);
            return Ok(value);
        };
        scope.budget.spend(json.raw().len())?;
        check_json(json.raw())?;
        out.extend_from_slice(json.raw());
        if self.keeps_columns { expr.value(scope) } else { Ok(Value::Null) }
    }

    /// A listed column takes the place of its namesake. Of two sides' namesakes, the later gets `_1`.
    fn copy(
        &self,
        document: &[u8],
        excluded: &[String],
        copied: &mut BTreeSet<Vec<u8>>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        check_json(document)?;
        let members = Json::parse(document).and_then(Json::members);
        let is_listed =
            |name: &[u8]| self.columns.iter().any(|it| it.name().map(str::as_bytes) == Some(name));
        let has_several = self.columns.iter().filter(|it| it.name().is_none()).count() > 1;
        for (name, value) in members
            .map_err(|problem| format!("* cannot be read from {}: {problem}", quote(document)))?
        {
            let text = name.text().unwrap_or_default();
            if is_listed(&text)
                || excluded.iter().any(|it| text.eq_ignore_ascii_case(it.as_bytes()))
            {
                continue;
            }
            let mut suffix = String::new();
            for number in (1..).take_while(|_| has_several) {
                let whole = [&text, suffix.as_bytes()].concat();
                if !is_listed(&whole) && copied.insert(whole) {
                    break;
                }
                if number > 100 {
                    return Err(format!("it has the field {} over and over", quote(&text)));
                }
                suffix = format!("_{number}");
            }
            begin_field(name.raw(), out);
            if !suffix.is_empty() {
                out.splice(out.len() - 2..out.len() - 2, suffix.bytes());
            }
            out.extend_from_slice(value.raw());
        }
        Ok(())
    }
}
