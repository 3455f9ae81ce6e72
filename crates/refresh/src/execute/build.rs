//! Gives a table or view the whole result of its query, whatever was there before.

use dripstone_engine::{Attachment, Column, RelationKind, Role};
use dripstone_model::{Diagnostic, Sql, Strategy, TableName};

use super::increment::{Merging, lookup_columns};
use super::query::Query;
use super::subject::Subject;
use super::table::{finish, relation_kind};
use super::{Outcome, Work};
use crate::plan::finish::partitioning_digest;
use crate::plan::merge::Roles;
use crate::plan::rebuild::{Lifted, Method, Shape, reshape_empty};
use crate::plan::{Batch, Step};
use crate::state::State;

#[derive(Default)]
pub(super) struct Built {
    /// What hung on the table, and the post-operations may create again.
    deferred: Vec<Attachment>,
}

impl Built {
    /// Post-operations are written for a bare new table, so what they did not create comes back only after them.
    pub(super) fn restore_deferred(mut self, work: &mut Work, table: &TableName) -> Outcome<()> {
        if self.deferred.is_empty() {
            return Ok(());
        }
        let present = if work.is_plan() { Vec::new() } else { work.session.attachments(table)? };
        self.deferred.retain(|attachment| !present.iter().any(|it| it.what == attachment.what));
        work.run([Step::Restore(self.deferred, Vec::new())])
    }
}

/// `hooks_define` says that post-operations may create indexes or constraints.
pub(super) fn write(
    work: &mut Work,
    subject: &Subject,
    query: Query,
    same_definition: bool,
    hooks_define: bool,
) -> Outcome<(State, Built)> {
    let (model, planner) = (subject.job.model, work.planner);
    let (stored, old) = (subject.stored.as_ref(), subject.record.state.clone().unwrap_or_default());
    let kind = relation_kind(work, model);
    let (columns, sql): (Vec<Column>, Sql) = match kind {
        RelationKind::Table => (
            query.own.iter().map(|pair| pair.to.clone()).collect(),
            planner.project(query.sql, &query.described, &query.own),
        ),
        RelationKind::View | RelationKind::MaterializedView => (query.described.clone(), query.sql),
    };
    let shape = Shape { table: &model.table, kind, columns: &columns, layout: &model.layout };
    let lookup = lookup_columns(work, model, &columns)?;
    let roles = match model.incremental().map(|it| &it.strategy) {
        Some(Strategy::Merge(merge)) => Some(Roles::new(merge, &columns, model.format)?),
        _ => None,
    };

    let mut attachments = if stored.is_some() { work.session.attachments(&model.table)? } else { Vec::new() };
    attachments.retain(|it| !matches!(&it.role, Role::Index(Some(name)) if old.indexes.contains_key(name)));
    let partitioning = partitioning_digest(&model.layout);
    let same_definition = same_definition && old.definition.is_some();
    let method = planner.method(&shape, stored, &attachments, same_definition, partitioning == old.partitioning)?;
    if stored.is_some_and(|stored| stored.hides_rows) {
        return Err(Diagnostic::new(
            "row security hides some of the table's rows from this user, so it cannot be rebuilt",
        )
        .into());
    }

    let reshape = stored.map(|stored| reshape_empty(&stored.columns, &columns)).unwrap_or_default();
    let disturbs_views = method == Method::Recreate || method != Method::Refresh && !reshape.disturbed().is_empty();
    let views = if disturbs_views { work.session.dependent_views(&model.table)? } else { Vec::new() };
    let is_deferred =
        |it: &Attachment| hooks_define && matches!(it.role, Role::Index(_) | Role::Rule | Role::InboundKey);
    let mut lifted = match method {
        Method::Create | Method::Refresh => Lifted::default(),
        Method::Swap | Method::Recreate => planner.lift_all(&shape, attachments, views),
        Method::Refill => {
            planner.lift_for(&reshape, attachments, views, |it| it.role == Role::InboundKey || is_deferred(it))?
        }
    };

    let stays = matches!(method, Method::Refill | Method::Refresh)
        || kind == RelationKind::View && !planner.capabilities.replaces_tables && method == Method::Swap;
    let untyped = query.own.iter().filter(|pair| query.origins[pair.position].untyped);
    let mut state = State {
        built: true,
        columns: columns.iter().map(|column| column.name.clone()).collect(),
        untyped: untyped.map(|pair| pair.to.name.clone()).collect(),
        partitioning: if method == Method::Refill { old.partitioning } else { partitioning },
        indexes: if stays { old.indexes } else { Default::default() },
        storage: old.storage,
        // Comments that outlive the table are written again, or cleared.
        comments: old.comments.into_keys().map(|name| (name, String::new())).collect(),
        ..State::default()
    };

    let clean = |work: &mut Work, table: String, is_table: bool, state: &mut State| -> Outcome<Batch> {
        let batch = Batch { table, columns: columns.clone() };
        if let Some(roles) = &roles {
            Merging::survey(work, subject, &batch, roles)?.clean_new(work, is_table, state)?;
        }
        Ok(batch)
    };
    // The query may read the old relation, so it runs before that is touched.
    let (sql, staged) = if kind == RelationKind::Table && matches!(method, Method::Recreate | Method::Refill) {
        let (table, stage) = planner.stage("batch", sql);
        work.run([stage])?;
        (Sql::new(format!("SELECT * FROM {table} WHERE FALSE"), None), Some(clean(work, table, false, &mut state)?))
    } else {
        (sql, None)
    };

    work.run(planner.lift(&lifted))?;
    let name = planner.table(&model.table);
    let storage = planner.storage(&shape, method != Method::Refill, &mut state);
    match (method, stored, &staged) {
        (Method::Refill, Some(stored), Some(batch)) => {
            work.run(planner.refill(&model.table, &stored.columns, &reshape, storage, batch))?
        }
        (Method::Refresh, ..) => work.run([Step::run(format!("REFRESH MATERIALIZED VIEW {name}"))])?,
        _ => {
            let dropped = stored.filter(|_| method == Method::Recreate);
            work.run(dropped.map(|stored| Step::run(format!("DROP {} {name}", stored.kind.keyword()))))?;
            work.run(planner.create(&shape, sql, method == Method::Swap))?;
            match &staged {
                Some(batch) => work.run([planner.fill(&model.table, batch.clone(), true)])?,
                None if kind == RelationKind::Table => _ = clean(work, name.clone(), true, &mut state)?,
                None => {}
            }
        }
    }
    work.drop_scratch()?;

    let deferred = lifted.attachments.extract_if(.., |it| is_deferred(it)).collect();
    work.run_among(subject.job.views, [Step::Restore(lifted.attachments, lifted.views)])?;
    finish(work, model, &shape, &lookup, None, &mut state)?;
    if kind == RelationKind::Table {
        work.run(planner.analyze(&name, &lookup).filter(|_| !lookup.is_empty()))?;
    }
    Ok((state, Built { deferred }))
}
