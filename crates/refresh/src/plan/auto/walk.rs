//! Walks syntax trees. The library's walk is compiled anew for each type of visitor, at some cost, so there are two.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Query, Select, Statement, TableFactor, Visit, VisitMut, Visitor, VisitorMut};

use super::Why;

macro_rules! forward {
    ($($method:ident($node:ty)),+) => {
        type Break = Why;

        $(fn $method(&mut self, node: $node) -> ControlFlow<Why> {
            self.0.$method(node)
        })+
    };
}

struct Reader<'a>(&'a mut dyn Visitor<Break = Why>);

impl Visitor for Reader<'_> {
    forward!(
        pre_visit_query(&Query),
        post_visit_query(&Query),
        pre_visit_select(&Select),
        post_visit_select(&Select),
        pre_visit_expr(&Expr),
        post_visit_expr(&Expr)
    );
}

struct Editor<'a>(&'a mut dyn VisitorMut<Break = Why>);

impl VisitorMut for Editor<'_> {
    forward!(
        pre_visit_statement(&mut Statement),
        pre_visit_query(&mut Query),
        post_visit_query(&mut Query),
        pre_visit_select(&mut Select),
        post_visit_select(&mut Select),
        post_visit_table_factor(&mut TableFactor),
        pre_visit_expr(&mut Expr)
    );
}

pub(super) fn read(node: &impl Visit, visitor: &mut dyn Visitor<Break = Why>) -> ControlFlow<Why> {
    node.visit(&mut Reader(visitor))
}

pub(super) fn edit(query: &mut Query, visitor: &mut dyn VisitorMut<Break = Why>) -> ControlFlow<Why> {
    VisitMut::visit(query, &mut Editor(visitor))
}

struct Search<F>(F);

impl<F: FnMut(&Expr) -> bool> Visitor for Search<F> {
    type Break = Why;

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Why> {
        if self.0(expr) { ControlFlow::Break(Why::new()) } else { ControlFlow::Continue(()) }
    }
}

/// Whether an expression at any depth passes the test.
pub(super) fn has_expr(node: &impl Visit, test: impl FnMut(&Expr) -> bool) -> bool {
    read(node, &mut Search(test)).is_break()
}
