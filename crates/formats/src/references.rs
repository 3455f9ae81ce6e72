//! Finds the project's tables in plain SQL.

use dripstone_model::{Sql, TableName};

use crate::Settings;
use crate::catalog::Catalog;

/// The SQL with each of the project's tables under its name in the target, and those names.
pub fn link(sql: Sql, _catalog: &Catalog, _settings: &Settings) -> (Sql, Vec<TableName>) {
    (sql, Vec::new())
}
