//! The API's spelling of what other crates give. Secrets are hidden here unless they have been already.

use dripstone_engine::{Column, Row};
use dripstone_model::{Diagnostic, Graph, Kind, Secrets, Strategy};
use dripstone_refresh::{Check, Difference, Report, Tally};
use serde_json::{Value, json};

/// In characters. A page cannot show more, and a table of documents would stall it.
const LONGEST_CELL: usize = 2000;
const MOST_PERIODS: usize = 100;

pub fn diagnostic(error: &Diagnostic, secrets: &Secrets) -> Value {
    let at = error.location.as_ref();
    let code = at.and_then(|at| at.file.text.lines().nth(at.line.saturating_sub(1)));
    json!({
        "message": secrets.redact(&error.message),
        "file": at.map(|at| &at.file.path),
        "line": at.map(|at| at.line),
        "code": code.map(|code| shortened(&secrets.redact(code))),
        "hints": error.hints.iter().map(|hint| secrets.redact(hint)).collect::<Vec<_>>(),
    })
}

pub fn diagnostics<'a>(errors: impl IntoIterator<Item = &'a Diagnostic>, secrets: &Secrets) -> Value {
    errors.into_iter().map(|error| diagnostic(error, secrets)).collect()
}

fn shortened(text: &str) -> String {
    text.char_indices().nth(LONGEST_CELL).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

pub fn table(columns: &[Column], rows: &[Row]) -> Value {
    let column =
        |it: &Column| json!({ "name": it.name, "type": it.data_type.sql, "number": it.data_type.family.is_number() });
    let row = |row: &Row| row.iter().map(|cell| json!(cell.as_deref().map(shortened))).collect::<Value>();
    json!({ "columns": columns.iter().map(column).collect::<Value>(), "rows": rows.iter().map(row).collect::<Value>() })
}

pub fn report(report: &Report, secrets: &Secrets) -> Value {
    let mut shown = report.to_json();
    shown["reason"] = json!(secrets.redact(&report.reason));
    shown["errors"] = diagnostics(&report.errors, secrets);
    shown["sample"] = json!(report.sample.as_ref().map(|sample| table(&sample.columns, &sample.rows)));
    shown["difference"] = json!(report.difference.as_ref().map(|it| difference(it, secrets)));
    shown
}

fn difference(difference: &Difference, secrets: &Secrets) -> Value {
    let Difference { rows, key, sample, periods, .. } = difference;
    let period = |(period, it): &(String, Tally)| json!({ "period": secrets.redact(period), "missing": it.missing, "extra": it.extra, "changed": it.changed });
    json!({
        "missing": rows.missing,
        "extra": rows.extra,
        "changed": rows.changed,
        "key": key,
        "sample": table(&sample.columns, &sample.rows),
        "period_count": periods.len(),
        "periods": periods.iter().rev().take(MOST_PERIODS).map(period).collect::<Value>(),
    })
}

/// What the files alone say of a model.
pub fn model(graph: &Graph, index: usize) -> Value {
    let model = &graph.models()[index];
    let incremental = model.incremental();
    json!({
        "name": model.table.to_string(),
        "label": model.table.name,
        "kind": model.kind.name(),
        "format": model.format.name(),
        "strategy": model.strategy_name(),
        "file": model.origin.as_ref().map(|origin| &origin.file.path),
        "description": model.docs.description,
        "tags": model.tags,
        "parents": graph.parents(index),
        "has_rows": model.has_relation() || model.kind == Kind::Declaration,
        "protected": incremental.is_some_and(|it| it.protected),
        "verifiable": Check::applies_to(model),
        "partitioned": model.partitioner.is_some(),
        "windowed": incremental.is_some_and(|it| matches!(it.strategy, Strategy::Window(_))),
        "scheduled": !model.schedule.triggers.is_empty(),
    })
}
