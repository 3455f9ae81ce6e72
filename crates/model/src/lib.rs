//! What every format lowers to and every refresh starts from. Knows neither files nor engines.

mod blocks;
mod context;
mod diagnostic;
mod dialect;
mod graph;
mod host;
mod layout;
mod model;
mod name;
mod schedule;
mod secrets;
mod selection;
mod sql;
mod strategy;
mod target;
pub mod tokens;
mod upsert;

pub use context::{Bounds, Context, Definition, Script, Source};
pub use diagnostic::{Diagnostic, Location, SourceFile, nearest};
pub use dialect::Dialect;
pub use graph::Graph;
pub use host::{Host, Notation, Part, Partitioner, Program, Value, Values};
pub use layout::{Index, Layout, Partition, Partitioning};
pub use model::{ColumnDoc, Docs, Format, Kind, Model, OnAssertionFailure, UnitTest};
pub use name::{TableName, TypedName};
pub use schedule::{Calendar, Retry, Schedule, Trigger};
pub use secrets::Secrets;
pub use selection::Selection;
pub use sql::{Anchor, Sql};
pub use strategy::{
    ChangeMode, Grain, Incremental, InsertionMode, Merge, OnSchemaChange, Periods, Strategy, UpdateColumns, Window,
    WriteOptions,
};
pub use target::Target;
pub use upsert::Upsert;
