//! Which of a query's columns read the clock or are random, followed through its subqueries and views.

use std::collections::BTreeSet;

use dripstone_engine::Column;
use dripstone_model::{Dialect, tokens};
use sqlparser::ast::{Expr, Query, Select, SelectItem, SetExpr, TableFactor, TableWithJoins, Visit};

use super::certainty::class_of;
use super::expand::{expand, is_star};
use super::functions::{Class, is_clock};
use super::keys::column_of;
use super::parse::parse;
use super::{Catalog, walk};

#[derive(Debug, Default)]
pub(crate) struct Unsteady {
    /// By position.
    pub columns: BTreeSet<usize>,
    /// Which rows the query gives depends on the clock or on chance too.
    pub rows: bool,
}

/// A query that cannot be read has none.
pub(crate) fn unsteady_columns(
    text: &str,
    columns: &[Column],
    dialect: Dialect,
    catalog: &mut dyn Catalog,
) -> Unsteady {
    let Ok(query) = expand(text, dialect, catalog).map(|it| it.query).or_else(|_| parse(text, dialect)) else {
        return Unsteady::default();
    };
    let mut tracer = Tracer { dialect, rows: false };
    let items = tracer.query(&query);
    let is_one = |item: &&Item| matches!(item, Item::One(..));
    let left = items.iter().take_while(is_one).zip(0..columns.len());
    let placed: Vec<_> = left.chain(items.iter().rev().take_while(is_one).zip((0..columns.len()).rev())).collect();
    let is_unsteady = |at: &usize| match placed.iter().find(|(_, place)| place == at) {
        Some((item, _)) => matches!(item, Item::One(_, true)),
        None => items.iter().flat_map(Item::names).any(|name| name.eq_ignore_ascii_case(&columns[*at].name)),
    };
    Unsteady { columns: (0..columns.len()).filter(is_unsteady).collect(), rows: tracer.rows }
}

/// An item of a select list.
enum Item {
    /// A column's name if it has one, and whether it is unsteady.
    One(Option<String>, bool),
    /// A star, with the names of the unsteady columns among all that it stands for.
    Many(Vec<String>),
}

impl Item {
    fn names(&self) -> Vec<String> {
        match self {
            Self::One(name, is_unsteady) => name.iter().filter(|_| *is_unsteady).cloned().collect(),
            Self::Many(names) => names.clone(),
        }
    }
}

/// The subqueries in a `FROM` clause, each with its unsteady columns.
type Scope = Vec<(String, Vec<String>)>;

struct Tracer {
    dialect: Dialect,
    rows: bool,
}

impl Tracer {
    fn query(&mut self, query: &Query) -> Vec<Item> {
        self.set(&query.body)
    }

    fn set(&mut self, set: &SetExpr) -> Vec<Item> {
        match set {
            SetExpr::Select(select) => self.select(select),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { left, right, .. } => {
                let (mut items, others) = (self.set(left), self.set(right));
                for (item, other) in items.iter_mut().zip(&others) {
                    match (item, other) {
                        (Item::One(_, is_unsteady), Item::One(_, other)) => *is_unsteady |= other,
                        _ => break,
                    }
                }
                items
            }
            _ => Vec::new(),
        }
    }

    fn tables(&mut self, table: &TableWithJoins, scope: &mut Scope) {
        for factor in [&table.relation].into_iter().chain(table.joins.iter().map(|join| &join.relation)) {
            match factor {
                TableFactor::NestedJoin { table_with_joins, .. } => self.tables(table_with_joins, scope),
                TableFactor::Derived { subquery, alias, .. } => {
                    let mut items = self.query(subquery);
                    for (item, column) in items.iter_mut().zip(alias.iter().flat_map(|alias| &alias.columns)) {
                        let Item::One(name, _) = item else { break };
                        *name = Some(column.name.value.trim_matches('"').to_lowercase());
                    }
                    let name = alias.as_ref().map(|alias| alias.name.value.to_lowercase());
                    scope.push((name.unwrap_or_default(), items.iter().flat_map(Item::names).collect()));
                }
                _ => {}
            }
        }
    }

    fn select(&mut self, select: &Select) -> Vec<Item> {
        let mut scope = Scope::new();
        select.from.iter().for_each(|table| self.tables(table, &mut scope));
        self.rows |=
            [&select.selection, &select.having, &select.qualify].into_iter().any(|it| self.reaches(it, &scope));
        let item = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { expr, alias } => {
                Item::One(Some(alias.value.to_lowercase()), self.reaches(expr, &scope))
            }
            SelectItem::UnnamedExpr(expr) => {
                Item::One(column_of(expr).map(|name| name.value.to_lowercase()), self.reaches(expr, &scope))
            }
            item => {
                let table =
                    item.to_string().split_once(".*").map(|(table, _)| table.trim_matches(['"', '`']).to_lowercase());
                let within =
                    scope.iter().filter(|(name, _)| is_star(item) && table.as_ref().is_none_or(|it| it == name));
                Item::Many(within.flat_map(|(_, names)| names.clone()).collect())
            }
        };
        select.projection.iter().map(item).collect()
    }

    fn reaches(&self, node: &impl Visit, scope: &Scope) -> bool {
        let has = |table: Option<&str>, column: &str| {
            let mut within =
                scope.iter().filter(|(name, _)| table.is_none_or(|table| table.eq_ignore_ascii_case(name)));
            within.any(|(_, names)| names.contains(&column.to_lowercase()))
        };
        let reads_clock =
            |expr: &Expr| tokens::words(&expr.to_string(), self.dialect).iter().any(|it| is_clock(it, self.dialect));
        let is_unsteady = |expr: &Expr| match expr {
            Expr::Function(function) => matches!(class_of(function), Class::Clock | Class::Random),
            Expr::Identifier(name) => has(None, &name.value) || reads_clock(expr),
            Expr::CompoundIdentifier(parts) => {
                has(Some(&parts[0].value), &parts[1].value) || has(None, &parts[0].value)
            }
            Expr::Cast { expr, data_type, .. } if matches!(**expr, Expr::Value(_)) => {
                let to = data_type.to_string().to_lowercase();
                (to.contains("date") || to.contains("time")) && reads_clock(expr)
            }
            Expr::TypedString(_) => reads_clock(expr),
            _ => false,
        };
        walk::has_expr(node, is_unsteady)
    }
}
