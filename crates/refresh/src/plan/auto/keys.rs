//! The key of a `SELECT` that groups or has windows: expressions such that rows with different values of them never
//! affect each other. Any part of a key is a key too, so whatever is doubtful is left out.

use std::ops::ControlFlow;

use dripstone_engine::Column;
use sqlparser::ast::{
    Expr, Function, GroupByExpr, Ident, Query, Select, SelectItem, TableFactor, Value, Visit, Visitor, WindowType,
};

use super::certainty::{class_of, window_chain};
use super::expand::is_star;
use super::functions::Class;
use super::{Why, walk};

/// What a part of a `SELECT` has outside its subqueries.
#[derive(Default)]
pub(super) struct Contents {
    pub aggregate: Option<String>,
    pub windows: Vec<WindowType>,
    pub expanding: Option<String>,
    pub has_subquery: bool,
    depth: usize,
}

impl Contents {
    pub(super) fn of(node: &impl Visit) -> Self {
        Self::default().and(node)
    }

    pub(super) fn and(mut self, node: &impl Visit) -> Self {
        _ = walk::read(node, &mut self);
        self
    }

    /// Whether one row alone decides it.
    pub(super) fn is_of_one_row(&self) -> bool {
        self.aggregate.is_none() && self.windows.is_empty()
    }
}

impl Visitor for Contents {
    type Break = Why;

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<Why> {
        (self.depth, self.has_subquery) = (self.depth + 1, true);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Why> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Why> {
        if let (Expr::Function(function @ Function { name, over, .. }), 0) = (expr, self.depth) {
            match (over, class_of(function)) {
                (Some(over), _) => self.windows.push(over.clone()),
                (None, Class::Aggregate { .. } | Class::Window { .. }) => self.aggregate = Some(name.to_string()),
                (None, Class::Expanding) => self.expanding = Some(name.to_string()),
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }
}

pub(super) fn expr_of(item: &SelectItem) -> Option<&Expr> {
    match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    }
}

fn bare(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

fn is_same_name(one: &Ident, other: &Ident) -> bool {
    let folded = |it: &Ident| if it.quote_style.is_some() { it.value.clone() } else { it.value.to_lowercase() };
    folded(one) == folded(other)
}

/// The name of the column that an expression is.
pub(super) fn column_of(expr: &Expr) -> Option<&Ident> {
    match bare(expr) {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last(),
        _ => None,
    }
}

pub(super) struct Keys<'a> {
    pub select: &'a Select,
    /// Whether an expression can be computed from the `FROM` clause alone.
    pub binds: &'a mut dyn FnMut(&Expr) -> bool,
}

impl<'a> Keys<'a> {
    /// The expression of the select list that has this name, unless that is just the column of the name.
    fn aliased(&self, name: &Ident) -> Option<&'a Expr> {
        self.select.projection.iter().find_map(|item| match item {
            SelectItem::ExprWithAlias { expr, alias } if alias.value.eq_ignore_ascii_case(&name.value) => {
                Some(expr).filter(|expr| !matches!(bare(expr), Expr::Identifier(own) if is_same_name(own, name)))
            }
            _ => None,
        })
    }

    /// A name means a column if there is one, and else an item of the select list.
    fn resolved(&mut self, expr: &'a Expr) -> &'a Expr {
        let aliased = if let Expr::Identifier(name) = bare(expr) { self.aliased(name) } else { None };
        bare(aliased.filter(|_| !(self.binds)(expr)).unwrap_or(expr))
    }

    /// `None` if the `SELECT` has no `GROUP BY`.
    fn groups(&mut self) -> Result<Option<Vec<&'a Expr>>, Why> {
        let items = &self.select.projection;
        let mut listed: Vec<&Expr> = match &self.select.group_by {
            GroupByExpr::All(modifiers) if modifiers.is_empty() => {
                let exprs = items.iter().filter_map(expr_of).filter(|it| Contents::of(*it).is_of_one_row());
                return Ok(Some(exprs.map(bare).collect()));
            }
            GroupByExpr::Expressions(exprs, modifiers) if modifiers.is_empty() => exprs.iter().rev().collect(),
            _ => return Err("ROLLUP".to_owned()),
        };
        let mut groups = (!listed.is_empty()).then(Vec::new);
        while let Some(expr) = listed.pop() {
            let group = match bare(expr) {
                Expr::Rollup(_) => return Err("ROLLUP".to_owned()),
                Expr::Cube(_) => return Err("CUBE".to_owned()),
                Expr::GroupingSets(_) => return Err("GROUPING SETS".to_owned()),
                Expr::Tuple(parts) => {
                    listed.extend(parts.iter().rev().filter(|part| !matches!(bare(part), Expr::Value(_))));
                    continue;
                }
                Expr::Value(value) => match &value.value {
                    Value::Number(number, _) => {
                        let mut placed = items.iter().take_while(|item| !is_star(item)).filter_map(expr_of);
                        number.parse().ok().and_then(|number: usize| placed.nth(number.checked_sub(1)?)).map(bare)
                    }
                    _ => None,
                },
                _ => Some(self.resolved(expr)),
            };
            groups.iter_mut().for_each(|groups| groups.extend(group));
        }
        Ok(groups)
    }

    /// Engines differ on whether a window takes such a name for the column or for the item.
    fn is_ambiguous(&mut self, expr: &Expr) -> bool {
        walk::has_expr(expr, |expr| match expr {
            Expr::Identifier(name) => {
                self.aliased(name).is_some_and(|it| column_of(it) != Some(name)) && (self.binds)(expr)
            }
            _ => false,
        })
    }

    /// `None` if rows do not affect each other at all. An error names the construct that leaves no key.
    pub(super) fn find(&mut self, contents: &'a Contents) -> Result<Option<Vec<Expr>>, Why> {
        let mut keys = self.groups()?;
        let mut lack = "GROUP BY on nothing that Dripstone can compute".to_owned();
        if keys.is_none() && (contents.aggregate.is_some() || self.select.having.is_some()) {
            return Err(format!("`{}()` over all rows", contents.aggregate.as_deref().unwrap_or("count")));
        }
        for window in &contents.windows {
            let chain = window_chain(window, &self.select.named_window);
            let listed: Vec<_> = chain.into_iter().flat_map(|spec| &spec.partition_by).collect();
            if listed.is_empty() {
                return Err("a window without PARTITION BY".to_owned());
            }
            let mut parts = Vec::new();
            for expr in listed {
                parts.extend((!self.is_ambiguous(expr)).then(|| self.resolved(expr)));
            }
            parts.retain(|part| keys.as_ref().is_none_or(|keys| keys.iter().any(|key| self.is_same(key, part))));
            keys = Some(parts);
            lack = "windows and groups that share no PARTITION BY column".to_owned();
        }
        let Some(keys) = keys else { return Ok(None) };
        let mut usable: Vec<Expr> = Vec::new();
        for key in keys {
            let contents = Contents::of(key);
            let is_plain = contents.is_of_one_row() && !contents.has_subquery && !matches!(key, Expr::Value(_));
            if is_plain && !usable.contains(key) && (self.binds)(key) {
                usable.push(key.clone());
            }
        }
        if usable.is_empty() { Err(lack) } else { Ok(Some(usable)) }
    }

    fn has_one_table(&self) -> bool {
        matches!(&self.select.from[..], [table] if table.joins.is_empty())
    }

    fn is_same(&self, one: &Expr, other: &Expr) -> bool {
        let name_and_table = |name: &Expr, qualified: &Expr| match (name, qualified) {
            // After `USING`, a bare name may be the other table's column.
            (Expr::Identifier(name), Expr::CompoundIdentifier(parts)) if parts.len() == 2 => {
                let tables = self
                    .select
                    .from
                    .iter()
                    .flat_map(|it| it.joins.iter().map(|join| &join.relation).chain([&it.relation]));
                let is_named = |table: &TableFactor| match table {
                    TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } => {
                        alias.as_ref().is_some_and(|alias| is_same_name(&alias.name, &parts[0]))
                    }
                    _ => false,
                };
                let has_using = self.select.from.iter().any(|table| table.to_string().contains("USING"));
                is_same_name(name, &parts[1]) && tables.into_iter().any(is_named) && !has_using
            }
            (Expr::Identifier(one), Expr::Identifier(other)) => is_same_name(one, other),
            _ => false,
        };
        let (one, other) = (bare(one), bare(other));
        one.to_string() == other.to_string() || name_and_table(one, other) || name_and_table(other, one)
    }

    /// Where a key stands among the `columns` of the result.
    pub(super) fn place(&self, key: &Expr, columns: &[Column]) -> Option<usize> {
        let items = &self.select.projection;
        let from_left = items.iter().take_while(|item| !is_star(item)).zip(0..);
        let from_right = items.iter().rev().take_while(|item| !is_star(item)).zip((0..columns.len()).rev());
        let mut placed = from_left.chain(from_right);
        let listed = placed.find(|(item, _)| expr_of(item).is_some_and(|expr| self.is_same(expr, key)));
        listed.map(|(_, at)| at).or_else(|| {
            let Expr::Identifier(name) = key else { return None };
            let is_plain = |item: &SelectItem| ["REPLACE", "RENAME"].iter().all(|it| !item.to_string().contains(it));
            let is_named = |item: &SelectItem| match item {
                SelectItem::ExprWithAlias { alias, .. } => alias.value.eq_ignore_ascii_case(&name.value),
                item => !is_star(item) && item.to_string().to_lowercase().contains(&name.value.to_lowercase()),
            };
            let mut stars = items.iter().filter(|item| is_star(item));
            let is_all = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_)) || self.has_one_table();
            let mut named = columns.iter().enumerate().filter(|(_, it)| it.name.eq_ignore_ascii_case(&name.value));
            let (star, at) = (stars.next()?, named.next()?.0);
            let is_only = stars.next().is_none() && named.next().is_none() && !items.iter().any(is_named);
            (is_only && is_plain(star) && is_all(star)).then_some(at)
        })
    }
}
