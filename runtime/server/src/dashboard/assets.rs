//! The styles and scripts, which are built into the binary as they are written.

use axum::extract::Path;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use brooklet_control::Error as ControlError;

use crate::api::Problem;

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../assets/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "frame.css",
    "parts.css",
    "drawings.css",
    "code.css",
    "logo.svg",
    "actions.js",
    "dom.js",
    "draft.js",
    "editor.js",
    "forms.js",
    "live.js",
    "main.js",
    "patch.js",
    "requests.js",
    "sheet.js",
    "tail.js",
    "theme.js",
    "toast.js",
];

pub(super) fn style_sheets() -> impl Iterator<Item = &'static str> {
    FILES.iter().map(|(name, _)| *name).filter(|name| name.ends_with(".css"))
}

pub(super) async fn serve(Path(name): Path<String>) -> Result<impl IntoResponse, Problem> {
    let name = name.as_str();
    let file = FILES.iter().find(|(known, _)| *known == name);
    let (_, content) = file.ok_or_else(|| ControlError::not_found("asset", name))?;
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        _ => "image/svg+xml",
    };
    Ok(([(CONTENT_TYPE, media_type)], *content))
}
