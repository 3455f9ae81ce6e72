//! Whether a query gives the same result for the same rows, and which of its columns do not.

use std::collections::{BTreeSet, HashSet};
use std::ops::ControlFlow;

use dripstone_engine::Column;
use dripstone_model::{Dialect, tokens};
use sqlparser::ast::{
    Distinct, Expr, Function, FunctionArgumentClause, FunctionArguments, NamedWindowDefinition, NamedWindowExpr, Query,
    Select, SelectItem, SetExpr, Visit, Visitor, WindowSpec, WindowType, visit_expressions,
};

use super::expand::{expand, is_star};
use super::functions::{Class, classify, is_ambient, is_clock};
use super::parse::parse;
use super::{Catalog, Why};

fn name_of(function: &Function) -> String {
    let name = function.name.to_string().to_lowercase().replace('"', "");
    name.strip_prefix("pg_catalog.").unwrap_or(&name).to_owned()
}

pub(super) fn class_of(function: &Function) -> Class {
    let arguments = if let FunctionArguments::List(list) = &function.args { list.args.len() } else { 0 };
    classify(&name_of(function), arguments)
}

/// A function's window, followed by those that it builds on.
pub(super) fn window_chain<'a>(over: &'a WindowType, named: &'a [NamedWindowDefinition]) -> Vec<&'a WindowSpec> {
    let (mut chain, mut next) = match over {
        WindowType::WindowSpec(spec) => (vec![spec], spec.window_name.as_ref()),
        WindowType::NamedWindow(name) => (Vec::new(), Some(name)),
    };
    for _ in named {
        let is_next =
            |it: &&NamedWindowDefinition| next.is_some_and(|name| it.0.value.eq_ignore_ascii_case(&name.value));
        match named.iter().find(is_next).map(|it| &it.1) {
            Some(NamedWindowExpr::WindowSpec(spec)) => {
                chain.push(spec);
                next = spec.window_name.as_ref();
            }
            Some(NamedWindowExpr::NamedWindow(name)) => next = Some(name),
            None => break,
        }
    }
    chain
}

/// Gives the names of the functions in a deterministic query.
pub(super) fn check(query: &Query, words: &[String]) -> Result<BTreeSet<String>, Why> {
    if let Some(word) = words.iter().find(|word| is_clock(word)) {
        return Err(format!("`{word}` reads the clock"));
    }
    let sample = words.windows(2).find(|pair| pair[0] == "using" && pair[1] == "sample").map(|pair| &pair[1]);
    if let Some(word) = words.iter().find(|word| is_ambient(word)).or(sample) {
        return Err(format!("`{word}` depends on more than the rows' values"));
    }
    let mut checker = Checker::default();
    query.visit(&mut checker).break_value().map_or(Ok(checker.functions), Err)
}

#[derive(Default)]
struct Checker {
    functions: BTreeSet<String>,
    /// Of each `SELECT` around this place.
    windows: Vec<Vec<NamedWindowDefinition>>,
    /// Whether each query around this place has an `ORDER BY`.
    ordered: Vec<bool>,
}

fn unordered(what: &str) -> ControlFlow<Why> {
    ControlFlow::Break(format!("`{what}` without ORDER BY depends on the order in which rows are read"))
}

impl Visitor for Checker {
    type Break = Why;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Why> {
        let limit = query.limit_clause.as_ref().map(|limit| limit.to_string().trim().to_owned());
        if query.order_by.is_none() && (limit.is_some_and(|limit| limit != "LIMIT 0") || query.fetch.is_some()) {
            return unordered("LIMIT");
        }
        self.ordered.push(query.order_by.is_some());
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Why> {
        self.ordered.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Why> {
        if matches!(select.distinct, Some(Distinct::On(_))) && self.ordered.last() != Some(&true) {
            return unordered("DISTINCT ON");
        }
        self.windows.push(select.named_window.clone());
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, _: &Select) -> ControlFlow<Why> {
        self.windows.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Why> {
        let Expr::Function(function) = expr else { return ControlFlow::Continue(()) };
        let name = name_of(function);
        let named = self.windows.last().map_or(&[][..], Vec::as_slice);
        let chain = function.over.as_ref().map(|over| window_chain(over, named)).unwrap_or_default();
        let sorts = |clause: &FunctionArgumentClause| matches!(clause, FunctionArgumentClause::OrderBy(_));
        let window_sorts = chain.iter().any(|spec| !spec.order_by.is_empty());
        let is_sorted = window_sorts
            || !function.within_group.is_empty()
            || matches!(&function.args, FunctionArguments::List(list) if list.clauses.iter().any(sorts));
        let counts_rows =
            |spec: &&WindowSpec| spec.window_frame.as_ref().is_some_and(|it| it.units.to_string() == "ROWS");
        match class_of(function) {
            Class::Clock => return ControlFlow::Break(format!("`{name}()` reads the clock")),
            Class::Random => return ControlFlow::Break(format!("`{name}()` gives another value each time")),
            Class::Unknown => return ControlFlow::Break(format!("`{name}()` is not known to be deterministic")),
            Class::Aggregate { ordered: true } | Class::Window { ordered: true } if !is_sorted => {
                return unordered(&format!("{name}()"));
            }
            _ if !window_sorts && chain.iter().any(counts_rows) => return unordered("ROWS"),
            _ if matches!(&function.args, FunctionArguments::Subquery(query) if query.order_by.is_none()) => {
                return unordered(&format!("{name}(SELECT …)"));
            }
            _ => {}
        }
        self.functions.insert(name);
        ControlFlow::Continue(())
    }
}

/// What reads the clock or is random in a query.
#[derive(Debug, Default)]
pub(crate) struct Unsteady {
    /// By position.
    pub columns: BTreeSet<usize>,
    /// Which rows it gives depends on that too.
    pub rows: bool,
}

/// Follows columns through subqueries and views by their names. A query that cannot be read has none.
pub(crate) fn unsteady_columns(
    text: &str,
    columns: &[Column],
    dialect: Dialect,
    catalog: &mut dyn Catalog,
) -> Unsteady {
    let Ok(query) = expand(text, dialect, catalog).map(|it| it.query).or_else(|_| parse(text, dialect)) else {
        return Unsteady::default();
    };
    let mut taint = Taint { dialect, names: HashSet::new(), rows: false };
    _ = query.visit(&mut taint);
    let named = columns.iter().enumerate().filter(|(_, column)| taint.names.contains(&column.name.to_lowercase()));
    let mut found: BTreeSet<_> = named.map(|(at, _)| at).collect();
    let mut sets = vec![query.body.as_ref()];
    while let Some(set) = sets.pop() {
        match set {
            SetExpr::SetOperation { left, right, .. } => sets.extend([left.as_ref(), right]),
            SetExpr::Query(query) => sets.push(&query.body),
            SetExpr::Select(select) => {
                let placed = select.projection.iter().take_while(|item| !is_star(item)).zip(0..columns.len());
                found.extend(placed.filter(|(item, _)| taint.reaches(*item)).map(|(_, at)| at));
            }
            _ => {}
        }
    }
    Unsteady { columns: found, rows: taint.rows }
}

struct Taint {
    dialect: Dialect,
    names: HashSet<String>,
    rows: bool,
}

impl Taint {
    fn reaches(&self, node: &impl Visit) -> bool {
        let is_unsteady = |expr: &Expr| match expr {
            Expr::Function(function) => matches!(class_of(function), Class::Clock | Class::Random),
            Expr::Identifier(name) => {
                self.names.contains(&name.value.to_lowercase()) || is_clock(&name.to_string().to_lowercase())
            }
            Expr::CompoundIdentifier(parts) => parts.iter().any(|it| self.names.contains(&it.value.to_lowercase())),
            Expr::Cast { expr, data_type, .. } => {
                let to = data_type.to_string().to_lowercase();
                (to.contains("date") || to.contains("time")) && is_clock(&expr.to_string())
            }
            Expr::TypedString(_) => tokens::words(&expr.to_string(), self.dialect).iter().any(|word| is_clock(word)),
            _ => false,
        };
        visit_expressions(
            node,
            |expr| if is_unsteady(expr) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) },
        )
        .is_break()
    }
}

impl Visitor for Taint {
    type Break = ();

    /// Comes after the subqueries that it reads.
    fn post_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        self.rows |= [&select.selection, &select.having, &select.qualify].into_iter().any(|it| self.reaches(it));
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { expr, alias } = item
                && self.reaches(expr)
            {
                self.names.insert(alias.value.to_lowercase());
            }
        }
        ControlFlow::Continue(())
    }
}
