//! How a table is stored. Engines that lack a feature pass it over.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Layout {
    pub indexes: Vec<Index>,
    pub fillfactor: Option<u8>,
    pub unlogged: bool,
    pub tablespace: Option<String>,
    pub partitioning: Option<Partitioning>,
    /// A materialized view is created without rows.
    pub no_data: bool,
    /// Row security is switched on, and never off again.
    pub row_security: bool,
    /// SQL over the table's columns, as the user typed it, for engines that make partitions by themselves.
    pub partition_by: Vec<String>,
    pub cluster_by: Vec<String>,
    /// Queries must limit the partitions that they read.
    pub require_partition_filter: bool,
    pub partition_expiration_days: Option<u32>,
    pub labels: BTreeMap<String, String>,
    /// The engine's own table options, each with its value as SQL.
    pub options: BTreeMap<String, String>,
    /// SQL: the stored rows that a write need look at, on an engine that bills for reading the others.
    pub update_filters: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Index {
    pub name: Option<String>,
    pub columns: Vec<String>,
    /// `btree`, `hash`, `gin`, `gist` or `brin`.
    pub method: Option<String>,
    pub unique: bool,
    /// SQL: the rows that a partial index covers.
    pub predicate: Option<String>,
    pub include: Vec<String>,
    pub opclass: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Partitioning {
    /// `RANGE`, `LIST` or `HASH`.
    pub kind: String,
    pub columns: Vec<String>,
    pub partitions: Vec<Partition>,
    pub include_default: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Partition {
    pub name: String,
    /// SQL: what follows `FOR VALUES`.
    pub values: String,
    pub partitioning: Option<Box<Partitioning>>,
}
