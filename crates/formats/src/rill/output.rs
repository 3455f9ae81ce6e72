//! How a model's rows are stored: `materialize`, `incremental`, `change_mode` and the strategy under `output`.

use dripstone_model::{ChangeMode, Diagnostic, Format, Kind, OnAssertionFailure, Strategy, WriteOptions};
use serde_json::Value;

use crate::fields::Fields;
use crate::write_options::write_options;

/// ClickHouse's layout options, which change no row here.
const LAYOUT_KEYS: [&str; 15] = [
    "type",
    "columns",
    "engine",
    "engine_full",
    "order_by",
    "primary_key",
    "sample_by",
    "ttl",
    "table_settings",
    "query_settings",
    "distributed_settings",
    "distributed_sharding_key",
    "dictionary_source_user",
    "dictionary_source_password",
    "use_staging_table",
];

#[derive(Default)]
pub struct Output {
    options: WriteOptions,
    materialize: Option<bool>,
    incremental: bool,
    pub on_assertion_failure: OnAssertionFailure,
}

impl Output {
    /// Reads the keys under `output`.
    pub fn read(fields: &mut Fields) -> Self {
        fields.skip(&LAYOUT_KEYS);
        let mut output = Self { options: write_options(fields), ..Self::default() };
        output.read_either(fields);
        output
    }

    /// Reads the keys at the top of the file, which win.
    pub fn read_top(&mut self, fields: &mut Fields) {
        self.read_either(fields);
        match fields.value("incremental") {
            None => {}
            Some(Value::Bool(flag)) => self.incremental = flag,
            Some(Value::String(mode)) if mode.trim().eq_ignore_ascii_case("auto") => {
                self.incremental = true;
                if self.options.incremental_strategy.replace(mode).is_some_and(|it| !it.eq_ignore_ascii_case("auto")) {
                    fields
                        .report("incremental", Diagnostic::new("`incremental: auto` takes no `incremental_strategy`"));
                }
            }
            Some(_) => fields.report("incremental", Diagnostic::new("`incremental` must be true, false or auto")),
        }
    }

    fn read_either(&mut self, fields: &mut Fields) {
        let options = &mut self.options;
        options.on_schema_change = fields.text("on_schema_change").or(options.on_schema_change.take());
        options.change_mode = fields.text("change_mode").or(options.change_mode.take());
        self.materialize = fields.flag("materialize").or(self.materialize);
        let on_failure = fields.parsed("on_assertion_failure", |text| match text {
            "keep" => Ok(OnAssertionFailure::Keep),
            "rollback" => Ok(OnAssertionFailure::Rollback),
            _ => Err(Diagnostic::new("`on_assertion_failure` must be keep or rollback")),
        });
        self.on_assertion_failure = on_failure.unwrap_or(self.on_assertion_failure);
    }

    /// The kind, and whether an edit stops a model that is not incremental.
    pub fn resolve(self, has_partitions: bool, needs_table: bool, fields: &mut Fields) -> (Kind, bool) {
        let resolved = match (WriteOptions { has_partitions, ..self.options }).resolve(Format::Rill) {
            Ok(resolved) => resolved,
            Err((option, error)) => {
                fields.report(&option, error);
                return (Kind::Table, false);
            }
        };
        if self.incremental || resolved.strategy == Strategy::Auto {
            return (Kind::Incremental(Box::new(resolved)), false);
        }
        let matches_rows = !matches!(resolved.strategy, Strategy::Append | Strategy::Sources);
        if has_partitions && matches_rows {
            let error = Diagnostic::new(format!("the {} strategy needs `incremental: true`", resolved.strategy.name()));
            fields.report("output", error);
        }
        let is_table = has_partitions || needs_table || self.materialize == Some(true);
        let kind = if is_table { Kind::Table } else { Kind::View { materialized: false } };
        (kind, resolved.change_mode == ChangeMode::Manual)
    }
}
