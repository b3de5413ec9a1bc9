//! Records whole, as the routes that look into a pipeline give them.

use brooklet_record::RecordLine;
use brooklet_record::text::shorten;
use maud::{Markup, html};

use super::figures::{instant, period};
use super::parts::table;

const KEY_BYTES: usize = 400;
const PAYLOAD_BYTES: usize = 2000;

pub(super) fn cut(text: &str, bytes: usize) -> String {
    format!("{}{}", shorten(text, bytes), if text.len() > bytes { "…" } else { "" })
}

/// Its window, or else its time.
pub(super) fn when(record: &RecordLine) -> String {
    match record.window {
        Some(window) => period(window.start.0, window.end.0),
        None => record.time.as_i64().map_or_else(|| "–".into(), instant),
    }
}

pub(super) fn key(record: &RecordLine) -> Markup {
    html! {
        @if record.key.is_null() { span.remark { "none" } } @else { (cut(&record.key_text(), KEY_BYTES)) }
    }
}

pub(super) fn payload(record: &RecordLine) -> Markup {
    breakable(&record.payload_text())
}

/// JSON has few spaces, and would otherwise wrap in the middle of a number.
pub(super) fn breakable(text: &str) -> Markup {
    html! { @for piece in cut(text, PAYLOAD_BYTES).split_inclusive(',') { (piece) wbr; } }
}

pub(super) fn list(label: &str, records: &[RecordLine]) -> Markup {
    let has_sinks = records.iter().any(|record| record.sink.is_some());
    let head = html! {
        @if has_sinks { th { "Sink" } }
        th { "Time (UTC)" } th { "Key" } th { "Value" }
    };
    let rows = html! {
        @for record in records {
            tr {
                @if has_sinks { td { (record.sink.as_deref().unwrap_or_default()) } }
                td.when { (when(record)) }
                td.text { (key(record)) }
                td.payload { (payload(record)) }
            }
        }
    };
    table(label, head, rows)
}
