//! The page's files, which the binary carries.

use axum::http::{Uri, header};
use axum::response::IntoResponse;
use dripstone_model::Diagnostic;

use super::Refused;

macro_rules! files {
    ($($path:literal),+ $(,)?) => { &[$(($path, include_str!(concat!("../../page/", $path)))),+] };
}

const FILES: &[(&str, &str)] = files![
    "actions.js",
    "api.js",
    "chart.js",
    "code.js",
    "detail.js",
    "dom.js",
    "graph/diagram.js",
    "graph/map.js",
    "graph/stage.js",
    "graph/viewport.js",
    "header.js",
    "icon.svg",
    "index.html",
    "keys.js",
    "main.js",
    "overlays.js",
    "overview.js",
    "sidebar.js",
    "store.js",
    "style/base.css",
    "style/graph.css",
    "style/panel.css",
    "style/shell.css",
    "style/status.css",
    "tabs/columns.js",
    "tabs/partitions.js",
    "tabs/periods.js",
    "tabs/plan.js",
    "tabs/rows.js",
    "tabs/runs.js",
    "tabs/source.js",
    "tabs/state.js",
    "tabs/verify.js",
    "widgets.js",
    "words.js",
];

fn find(path: &str) -> Option<&'static (&'static str, &'static str)> {
    let path = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    FILES.iter().find(|file| file.0 == path)
}

/// These hold nothing of the project's, and so need no token.
pub fn is_asset(path: &str) -> bool {
    find(path).is_some()
}

pub async fn asset(uri: Uri) -> Result<impl IntoResponse, Refused> {
    let (path, text) = find(uri.path()).ok_or_else(|| Refused::not_found(Diagnostic::new("there is nothing here")))?;
    let kind = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(([(header::CONTENT_TYPE, kind)], *text))
}
