//! What every format lowers to and every refresh starts from. Knows neither files nor engines.

mod diagnostic;
mod dialect;
mod graph;
mod layout;
mod model;
mod name;
mod selection;
mod sql;
mod strategy;
mod target;
pub mod tokens;
mod upsert;

pub use diagnostic::{Diagnostic, Location, SourceFile, nearest};
pub use dialect::Dialect;
pub use graph::Graph;
pub use layout::{Index, Layout, Partition, Partitioning};
pub use model::{ColumnDoc, Docs, Format, Kind, Model, OnAssertionFailure, UnitTest};
pub use name::{TableName, TypedName};
pub use selection::Selection;
pub use sql::{Anchor, Context, Definition, Script, Sql};
pub use strategy::{
    ChangeMode, Grain, Incremental, InsertionMode, Merge, OnSchemaChange, Strategy, UpdateColumns, Window, WriteOptions,
};
pub use target::Target;
pub use upsert::Upsert;
