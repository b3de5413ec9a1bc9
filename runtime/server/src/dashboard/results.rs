//! A topic's latest records as a table, with a column for each field of their JSON.

use brooklet_kafka::StoredRecord;
use brooklet_record::Record;
use maud::{Markup, html};
use serde_json::{Map, Value};

use super::figures::{count, decimal, instant, period};
use super::parts::table;
use super::records::cut;

/// Records with more fields than this between them are shown whole, in one column.
const FIELD_COLUMNS: usize = 12;
const CELL_BYTES: usize = 400;

pub(super) struct Table {
    has_windows: bool,
    /// Empty if the values are shown whole.
    fields: Vec<String>,
    /// The last written first.
    rows: Vec<Row>,
}

struct Row {
    when: String,
    key: Cell,
    values: Vec<Cell>,
}

#[derive(Debug, PartialEq)]
enum Cell {
    Text(String),
    Number {
        shown: String,
        exact: String,
    },
    /// Our words, not the record's.
    Remark(String),
}

impl Table {
    pub(super) fn new(records: &[StoredRecord]) -> Table {
        let records: Vec<_> =
            records.iter().rev().map(|it| (&it.record, fields_of(&it.record))).collect();
        let mut fields: Vec<String> = Vec::new();
        for name in records.iter().flat_map(|(_, object)| object.iter().flat_map(Map::keys)) {
            if fields.len() <= FIELD_COLUMNS && !fields.contains(name) {
                fields.push(name.clone());
            }
        }
        if fields.len() > FIELD_COLUMNS {
            fields.clear();
        }
        let row = |(record, object): &(&Record, Option<Map<String, Value>>)| Row {
            when: when(record),
            key: Cell::of_bytes(record.key.as_deref(), "none"),
            values: match object {
                Some(object) if !fields.is_empty() => {
                    fields.iter().map(|name| Cell::of_json(object.get(name))).collect()
                }
                _ => vec![Cell::of_bytes(record.value.as_deref(), "deleted")],
            },
        };
        let rows = records.iter().map(row).collect();
        Table { has_windows: records.iter().any(|(it, _)| it.window.is_some()), fields, rows }
    }

    fn render(&self, label: &str) -> Markup {
        let columns = self.fields.len().max(1);
        let is_numeric = |column: usize| {
            let mut split = self.rows.iter().filter(|row| row.values.len() == columns);
            split.any(|row| matches!(row.values[column], Cell::Number { .. }))
        };
        let head = html! {
            th { @if self.has_windows { "Window (UTC)" } @else { "Time (UTC)" } }
            th { "Key" }
            @if self.fields.is_empty() { th { "Value" } }
            @for (column, name) in self.fields.iter().enumerate() {
                th.number[is_numeric(column)] { (cut(name, CELL_BYTES)) }
            }
        };
        let rows = html! {
            @for row in &self.rows {
                tr {
                    td.when { (row.when) }
                    (row.key.render(1))
                    @for cell in &row.values { (cell.render(columns / row.values.len())) }
                }
            }
        };
        table(label, head, rows)
    }
}

/// The value's fields, less those that only repeat the record's key or window.
fn fields_of(record: &Record) -> Option<Map<String, Value>> {
    let mut fields: Map<String, Value> = serde_json::from_slice(record.value.as_ref()?).ok()?;
    fields.retain(|name, value| match (name.as_str(), record.window) {
        ("key", _) => value.as_str().map(str::as_bytes) != record.key.as_deref(),
        ("windowStart" | "window_start", Some(window)) => *value != window.start.0,
        ("windowEnd" | "window_end", Some(window)) => *value != window.end.0,
        _ => true,
    });
    Some(fields)
}

fn when(record: &Record) -> String {
    match record.window {
        Some(window) if window.is_final => period(window.start.0, window.end.0),
        Some(window) => format!("{} (so far)", period(window.start.0, window.end.0)),
        None => record.time.finite().map_or_else(|| "–".into(), instant),
    }
}

impl Cell {
    fn of_bytes(bytes: Option<&[u8]>, if_null: &str) -> Cell {
        match bytes.map(|bytes| (bytes.len(), str::from_utf8(bytes))) {
            None => Cell::Remark(if_null.into()),
            Some((0, _)) => Cell::Remark("empty".into()),
            Some((_, Ok(text))) if !text.contains('\0') => Cell::Text(cut(text, CELL_BYTES)),
            Some((length, _)) => Cell::Remark(format!("binary, {} B", count(length as u64))),
        }
    }

    fn of_json(value: Option<&Value>) -> Cell {
        match value {
            None => Cell::Remark(String::new()),
            Some(Value::Null) => Cell::Remark("null".into()),
            Some(Value::String(text)) => Cell::Text(cut(text, CELL_BYTES)),
            Some(Value::Number(number)) => {
                let exact = number.to_string();
                let shown = number.as_f64().filter(|_| number.is_f64()).map(decimal);
                Cell::Number { shown: shown.unwrap_or_else(|| exact.clone()), exact }
            }
            Some(other) => Cell::Text(cut(&other.to_string(), CELL_BYTES)),
        }
    }

    fn render(&self, columns: usize) -> Markup {
        let span = (columns > 1).then_some(columns);
        html! {
            @match self {
                Cell::Text(text) => td.text colspan=[span] title=(text) { (text) },
                Cell::Number { shown, exact } => td.number title=(exact) { (shown) },
                Cell::Remark(remark) => td.remark colspan=[span] { (remark) },
            }
        }
    }
}

/// `latest` is None while the topic is first being read.
pub(super) fn show(
    label: &str,
    latest: Option<&Result<Table, String>>,
    if_empty: Markup,
) -> Markup {
    html! {
        @match latest {
            None => div.nothing { p.working { "Reading the topic…" } },
            Some(Err(cause)) => div.nothing {
                p.cause { "The topic cannot be read: " (cause) }
                p { "Check that Kafka is running and has the topic; this table recovers by itself." }
            },
            Some(Ok(table)) if table.rows.is_empty() => (if_empty),
            Some(Ok(table)) => (table.render(label)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table_of(lines: &[&str]) -> Table {
        let stored = |line: &&str| StoredRecord {
            topic: "t".into(),
            partition: 0,
            offset: 0,
            record: Record::parse(line.as_bytes()).unwrap(),
        };
        Table::new(&lines.iter().map(stored).collect::<Vec<_>>())
    }

    #[test]
    fn fields_become_columns_and_odd_values_span_them() {
        let table = table_of(&[
            r#"{"key":"a","value":{"key":"a","windowEnd":5,"n":1},"window":{"start":0,"end":5,"final":true}}"#,
            r#"{"key":"a","value":null}"#,
            r#"{"key":"a","base64":"/w=="}"#,
            r#"{"key":"a","value":{"key":"b"}}"#,
        ]);
        assert_eq!(table.fields, ["key", "n"]);
        assert_eq!(table.rows[1].values, [Cell::Remark("binary, 1 B".into())]);
        assert_eq!(table.rows[2].values, [Cell::Remark("deleted".into())]);
        assert!(table.render("t").into_string().contains(r#"colspan="2">deleted<"#));
    }
}
