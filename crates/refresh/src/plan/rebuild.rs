//! Replacing a table, or changing its columns, so that all that hangs on it survives.

use dripstone_engine::{Attachment, Column, DependentView, Generated, Relation, RelationKind, Role};
use dripstone_model::{Diagnostic, Layout, Sql, TableName};

use super::columns::{Reshape, position};
use super::{Batch, Effect, Planner, Step, list};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Method {
    /// Nothing is there yet.
    Create,
    /// `CREATE OR REPLACE`.
    Swap,
    /// Drop, then create.
    Recreate,
    /// Alter the columns, delete every row and insert the new ones.
    Refill,
    /// `REFRESH MATERIALIZED VIEW`.
    Refresh,
}

/// What a relation is to become.
pub(crate) struct Shape<'a> {
    pub table: &'a TableName,
    pub kind: RelationKind,
    pub columns: &'a [Column],
    pub layout: &'a Layout,
}

/// What hangs on a relation and has to be taken off while it changes.
#[derive(Debug, Default)]
pub(crate) struct Lifted {
    pub attachments: Vec<Attachment>,
    pub views: Vec<DependentView>,
}

/// The changes that give `stored` the columns `wanted`, once it is empty. Columns that the engine fills stay.
pub(crate) fn reshape_empty(stored: &[Column], wanted: &[Column]) -> Reshape {
    let find = |columns: &'_ [Column], name: &str| columns.iter().position(|column| column.name == name);
    let mut reshape = Reshape::default();
    for column in wanted {
        match find(stored, &column.name).map(|at| &stored[at]) {
            None => reshape.add.push(column.clone()),
            Some(old) if old.data_type != column.data_type && old.generated != Generated::Always => {
                reshape.retype.push((Column { generated: old.generated, ..column.clone() }, "NULL".to_owned()));
            }
            Some(_) => {}
        }
    }
    let is_gone = |column: &&Column| find(wanted, &column.name).is_none() && column.generated == Generated::No;
    reshape.drop = stored.iter().filter(is_gone).map(|column| column.name.clone()).collect();
    reshape
}

fn fixed<'a>(attachments: impl IntoIterator<Item = &'a Attachment>, change: &str) -> Result<(), Diagnostic> {
    let fixed: Vec<_> = attachments.into_iter().filter(|attachment| attachment.restore.is_none()).collect();
    if fixed.is_empty() {
        return Ok(());
    }
    Err(Diagnostic::new(format!("{} would not survive {change}", list(fixed, |attachment| attachment.what.clone())))
        .hint("remove it first, if it is no longer needed"))
}

impl Planner {
    /// `same_definition` compares the model with what built the stored relation. A table `can_stay` unless its
    /// partitions differ, or its post-operations left something on it that cannot be taken off.
    pub(crate) fn method(
        &self,
        shape: &Shape,
        stored: Option<&Relation>,
        attachments: &[Attachment],
        same_definition: bool,
        can_stay: bool,
    ) -> Result<Method, Diagnostic> {
        let Some(stored) = stored else {
            return Ok(Method::Create);
        };
        let same = |old: &Column, new: &Column| old.name == new.name && old.data_type == new.data_type;
        let extends = stored.columns.len() <= shape.columns.len()
            && stored.columns.iter().zip(shape.columns).all(|(a, b)| same(a, b));
        let restorable = attachments.iter().all(|attachment| attachment.restore.is_some());
        let method = match shape.kind {
            kind if kind != stored.kind => Method::Recreate,
            RelationKind::View if self.capabilities.replaces_tables || extends => Method::Swap,
            RelationKind::MaterializedView
                if same_definition && extends && stored.columns.len() == shape.columns.len() =>
            {
                Method::Refresh
            }
            RelationKind::View | RelationKind::MaterializedView => Method::Recreate,
            RelationKind::Table if !restorable => Method::Refill,
            RelationKind::Table if self.capabilities.replaces_tables => Method::Swap,
            RelationKind::Table => {
                let refilled = reshape_empty(&stored.columns, shape.columns).applied_to(&stored.columns);
                let order = refilled.iter().filter_map(|column| position(shape.columns, &column.name));
                if order.is_sorted() && can_stay { Method::Refill } else { Method::Recreate }
            }
        };
        let retypes = || !reshape_empty(&stored.columns, shape.columns).retype.is_empty();
        match method {
            Method::Refill if !self.capabilities.transactional_ddl && retypes() => {
                fixed(attachments, "a change of a column's type")?
            }
            Method::Recreate => fixed(attachments, "replacing it")?,
            Method::Refill => fixed(attachments.iter().filter(|it| it.role == Role::InboundKey), "a rebuild")?,
            Method::Create | Method::Swap | Method::Refresh => {}
        }
        Ok(method)
    }

    /// Everything, for a relation that is replaced by one of `shape`.
    pub(crate) fn lift_all(
        &self,
        shape: &Shape,
        mut attachments: Vec<Attachment>,
        views: Vec<DependentView>,
    ) -> Lifted {
        let has = |name: &String| position(shape.columns, name).is_some();
        attachments
            .retain(|it| it.role != Role::OfColumn || shape.kind == RelationKind::Table && it.columns.iter().all(has));
        Lifted { attachments, views }
    }

    /// What is in the way of `reshape`, and what `also` picks, for a table that stays.
    pub(crate) fn lift_for(
        &self,
        reshape: &Reshape,
        mut attachments: Vec<Attachment>,
        mut views: Vec<DependentView>,
        also: impl Fn(&Attachment) -> bool,
    ) -> Result<Lifted, Diagnostic> {
        let loses_column =
            |it: &&Attachment| it.role != Role::OfColumn && it.columns.iter().any(|name| reshape.drop.contains(name));
        fixed(attachments.iter().filter(loses_column), &format!("dropping {}", super::quoted(&reshape.drop)))?;

        let disturbed = reshape.disturbed();
        let is_disturbed = |columns: &[String]| columns.iter().any(|name| disturbed.contains(&name.as_str()));
        attachments.retain(|it| {
            let in_the_way = it.role != Role::OfColumn && is_disturbed(&it.columns);
            it.restore.is_some() && !it.remove.is_empty() && (in_the_way || also(it))
        });
        views.retain(|view| view.columns.as_deref().is_none_or(is_disturbed));
        Ok(Lifted { attachments, views })
    }

    /// Deleting rows only to insert them again must not set off other tables' `ON DELETE` actions.
    pub(crate) fn lift_inbound(&self, mut attachments: Vec<Attachment>) -> Lifted {
        attachments.retain(|it| it.role == Role::InboundKey && it.restore.is_some());
        Lifted { attachments, views: Vec::new() }
    }

    pub(crate) fn lift(&self, lifted: &Lifted) -> Vec<Step> {
        let attachments = lifted.attachments.iter().rev().flat_map(|attachment| &attachment.remove);
        let views = lifted.views.iter().rev().filter_map(|view| view.bound.as_ref()).flat_map(|view| {
            let inbound = view.attachments.iter().filter(|attachment| attachment.role == Role::InboundKey);
            inbound.flat_map(|attachment| &attachment.remove).chain([&view.drop])
        });
        attachments.chain(views).map(Step::run).collect()
    }

    pub(crate) fn alter(&self, table: &TableName, reshape: &Reshape) -> Vec<Step> {
        let add =
            reshape.add.iter().map(|column| format!("ADD COLUMN {} {}", self.id(&column.name), column.data_type.sql));
        let retype = reshape.retype.iter().map(|(column, value)| {
            format!("ALTER COLUMN {} TYPE {} USING {value}", self.id(&column.name), column.data_type.sql)
        });
        let drop = reshape.drop.iter().map(|name| format!("DROP COLUMN {}", self.id(name)));
        let table = self.table(table);
        add.chain(retype).chain(drop).map(|clause| Step::run(format!("ALTER TABLE {table} {clause}"))).collect()
    }

    /// Changes the columns of a table that keeps its rows.
    pub(crate) fn reshape(
        &self,
        shape: &Shape,
        reshape: &Reshape,
        attachments: Vec<Attachment>,
        views: Vec<DependentView>,
    ) -> Result<Vec<Step>, Diagnostic> {
        let indexed = attachments.iter().any(|attachment| matches!(attachment.role, Role::Index(_)));
        // Several changes of type must not be left half made.
        let copies = !self.capabilities.transactional_ddl && !reshape.retype.is_empty();
        let (lifted, change) = if copies || indexed && !self.capabilities.alters_under_indexes {
            fixed(&attachments, &format!("a change of {}", super::quoted(reshape.disturbed())))?;
            let value = |column: &Column| {
                let retyped =
                    reshape.retype.iter().find(|(new, _)| new.name == column.name).map(|(_, value)| value.clone());
                let value = if reshape.add.contains(column) { Some("NULL".to_owned()) } else { retyped };
                let name = self.id(&column.name);
                value.map_or(name.clone(), |value| format!("CAST({value} AS {}) AS {name}", column.data_type.sql))
            };
            let copy =
                Sql::new(format!("SELECT {} FROM {}", list(shape.columns, value), self.table(shape.table)), None);
            let swap = self.spelling.create_table(shape.table, shape.columns, shape.layout, copy, true);
            (
                self.lift_all(shape, attachments, views),
                swap.into_iter().map(|sql| Step::Run(sql, Effect::None)).collect(),
            )
        } else {
            (self.lift_for(reshape, attachments, views, |_| false)?, self.alter(shape.table, reshape))
        };
        let mut steps = self.lift(&lifted);
        steps.extend(change);
        steps.push(Step::Restore(lifted.attachments, lifted.views));
        Ok(steps)
    }

    pub(crate) fn create(&self, shape: &Shape, query: Sql, replace: bool) -> Vec<Step> {
        let table = self.table(shape.table);
        let mut statements = match shape.kind {
            RelationKind::Table => self.spelling.create_table(shape.table, shape.columns, shape.layout, query, replace),
            RelationKind::MaterializedView => {
                vec![self.spelling.create_materialized_view(shape.table, shape.layout, query)]
            }
            RelationKind::View => {
                let (verb, clauses) = (
                    if replace { "CREATE OR REPLACE" } else { "CREATE" },
                    self.spelling.layout_clauses(shape.kind, shape.layout),
                );
                vec![query.wrapped(&format!("{verb} VIEW {table}{clauses} AS\n"), "")]
            }
        };
        let has_rows = shape.kind != RelationKind::View && !shape.layout.no_data;
        let last =
            statements.pop().map(|sql| Step::Run(sql, if has_rows { Effect::Creates(table) } else { Effect::None }));
        statements.into_iter().map(|sql| Step::Run(sql, Effect::None)).chain(last).collect()
    }

    /// Deleting, unlike truncating or swapping, shows a reader with an older snapshot the old rows.
    /// `storage` changes how the table is stored, which may rewrite it as a change of type does.
    pub(crate) fn refill(
        &self,
        table: &TableName,
        stored: &Relation,
        reshape: &Reshape,
        storage: Vec<Step>,
        batch: &Batch,
    ) -> Vec<Step> {
        let is_written = |column: &Column| {
            column.generated != Generated::Always && batch.columns.iter().any(|own| own.name == column.name)
        };
        let written: Vec<_> = reshape.applied_to(&stored.columns).into_iter().filter(is_written).collect();
        let is_rewritten = !reshape.retype.is_empty() || !storage.is_empty() || stored.refuses_deletes;
        let name = self.table(table);
        let empty = if stored.refuses_deletes {
            format!("TRUNCATE {name}")
        } else {
            format!("DELETE FROM {name} AS _t WHERE TRUE")
        };
        let mut steps: Vec<_> = self.alter(table, reshape).into_iter().chain(storage).collect();
        // DDL that commits must not come between the delete and the insert.
        steps.insert(if self.capabilities.transactional_ddl { 0 } else { steps.len() }, Step::run(empty));
        steps.push(self.fill(table, Batch { table: batch.table.clone(), columns: written }, is_rewritten));
        steps
    }

    /// Inserts a whole batch. A table that `is_new`, or rewritten, has no old rows to show older snapshots.
    pub(crate) fn fill(&self, table: &TableName, batch: Batch, is_new: bool) -> Step {
        let insert =
            self.insert(&self.table(table), &batch.columns, &format!("{} AS _s", batch.table), Effect::Inserts);
        if is_new { Step::Load { table: table.clone(), batch, insert: Box::new(insert) } } else { insert }
    }
}
