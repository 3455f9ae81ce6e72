//! How a table is stored. Nothing here changes its rows, so engines that lack a feature pass it over.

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
