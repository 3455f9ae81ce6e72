//! Gathers the facts that the planner asks for, and runs the steps that it gives.

mod assertion;
mod build;
mod failure;
mod fit;
mod increment;
mod operation;
mod restore;
mod table;
mod upsert;
mod work;
mod worker;

use std::collections::HashMap;

use dripstone_model::{Dialect, Graph, Kind, Model, TableName};

pub(crate) use self::failure::{Failure, Outcome};
pub(crate) use self::operation::{calls_upsert, query};
pub(crate) use self::restore::restore;
pub(crate) use self::upsert::upsert;
pub(crate) use self::work::Work;
pub(crate) use self::worker::{Connection, Worker};
use crate::{Report, Request};

/// The project's own views by folded name. They can be made again from their models.
pub(crate) type Views<'a> = HashMap<TableName, &'a Model>;

pub(crate) fn views_of(graph: &Graph, dialect: Dialect) -> Views<'_> {
    let views = graph.models().iter().filter(|model| matches!(model.kind, Kind::View { .. } | Kind::Assertion { .. }));
    views.map(|model| (model.table.folded(dialect), model)).collect()
}

/// One model to refresh, and its surroundings.
pub(crate) struct Job<'a> {
    pub model: &'a Model,
    /// The model's own.
    pub assertions: Vec<&'a Model>,
    pub views: &'a Views<'a>,
    pub request: &'a Request,
    /// Something that the model reads comes before it in this run. In a plan, that has not happened yet.
    pub upstream_changes: bool,
}

pub(crate) fn refresh(worker: &mut Worker, job: &Job) -> Report {
    worker.report(job.model, |worker| match job.model.kind {
        Kind::Operation { .. } | Kind::Declaration => operation::run(worker, job),
        Kind::Table | Kind::View { .. } | Kind::Incremental(_) => table::refresh(worker, job),
        Kind::Assertion { .. } => assertion::run(worker, job),
    })
}
