//! Gathers the facts that the planner asks for, and runs the steps that it gives.

mod assertion;
mod build;
mod cells;
mod contents;
mod failure;
mod feed;
mod fit;
mod host;
mod increment;
mod loading;
mod merging;
mod operation;
mod partitioned;
mod periods;
mod publish;
mod query;
mod restore;
mod run;
mod subject;
mod table;
mod translation;
mod upkeep;
mod upsert;
mod verify;
mod window;
mod work;
mod worker;

use std::collections::HashMap;

use dripstone_model::{Dialect, Graph, Kind, Model, TableName};

pub(crate) use self::contents::drop_unchanged;
pub(crate) use self::failure::{Failure, Outcome};
pub(crate) use self::operation::{calls_upsert, query};
pub(crate) use self::partitioned::list as list_parts;
pub use self::periods::{Period, Spread};
pub(crate) use self::restore::restore;
pub(crate) use self::run::Run;
pub(crate) use self::translation::Handling;
pub(crate) use self::upkeep::prune;
pub(crate) use self::upsert::upsert;
pub(crate) use self::work::Work;
pub(crate) use self::worker::{Connection, Worker};
use crate::Request;
use crate::state::Identity;

/// The project's own views by folded name. They can be made again from their models.
pub(crate) type Views<'a> = HashMap<TableName, &'a Model>;

pub(crate) fn views_of(graph: &Graph, dialect: Dialect) -> Views<'_> {
    let views = graph.models().iter().filter(|model| matches!(model.kind, Kind::View { .. } | Kind::Assertion { .. }));
    views.map(|model| (model.table.folded(dialect), model)).collect()
}

/// One model to refresh, and its surroundings.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub model: &'a Model,
    /// The model's own.
    pub assertions: &'a [&'a Model],
    pub views: &'a Views<'a>,
    pub request: &'a Request,
    pub identity: &'a Identity,
    /// Something that the model reads was refreshed before it in this run. In a plan, that has not happened yet.
    pub follows_refresh: bool,
    /// A scheduled model reads it.
    pub is_needed: bool,
}

impl Job<'_> {
    /// For a write that is no run of the model.
    pub(crate) fn alone<T>(model: &Model, views: &Views, body: impl FnOnce(&Job) -> T) -> T {
        let (request, identity) = (&Request::default(), &Identity::default());
        body(&Job { model, assertions: &[], views, request, identity, follows_refresh: false, is_needed: false })
    }
}
