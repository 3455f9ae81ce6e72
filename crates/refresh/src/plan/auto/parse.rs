//! Parses a query within limits, and only if the tree says all that the text does.

use std::ops::ControlFlow;

use dripstone_model::{Dialect, tokens};
use sqlparser::ast::{Expr, Query, Statement, Visitor};
use sqlparser::dialect::{BigQueryDialect, DuckDbDialect, GenericDialect, PostgreSqlDialect};
use sqlparser::parser::{Parser, ParserOptions};

use super::{HOLE, Why, walk};

const MOST_DEPTH: usize = 200;

/// The tree of a query, provided that writing it out again gives the same query.
pub(super) fn parse(text: &str, dialect: Dialect) -> Result<Query, Why> {
    let grammar: &dyn sqlparser::dialect::Dialect = match dialect {
        Dialect::DuckDb => &DuckDbDialect {},
        Dialect::Postgres => &PostgreSqlDialect {},
        Dialect::BigQuery => &BigQueryDialect {},
        Dialect::Trino => &GenericDialect {},
    };
    let essence = |text: &str| -> Vec<String> {
        let words = tokens::words(text, dialect).into_iter().filter(|word| !["as", ",", ";"].contains(&word.as_str()));
        // `d.t` in backticks is written out as two names.
        let words = words.map(|word| if word.starts_with('`') { word.replace('`', "") } else { word });
        words.map(|word| if word == "!=" { "<>".to_owned() } else { word }).collect()
    };
    let given = essence(text);
    // Each operator of a chain nests the tree, and trees are walked and dropped by recursion.
    if text.contains(HOLE) || given.len() > 20_000 {
        return Err("the query is too long to analyse".to_owned());
    }
    let options = ParserOptions::new().with_unescape(false).with_trailing_commas(dialect != Dialect::Postgres);
    let unread = |cause: String| format!("the query has syntax that Dripstone does not analyse ({cause})");
    let read = |grammar| {
        let parser = Parser::new(grammar).with_recursion_limit(MOST_DEPTH / 2).with_options(options.clone());
        parser.try_with_sql(text).and_then(|mut parser| parser.parse_statements())
    };
    // The generic grammar has some of DuckDB's syntax that its own lacks, such as IGNORE NULLS.
    let statements = read(grammar).or_else(|error| {
        if dialect == Dialect::DuckDb { read(&GenericDialect {}).map_err(|_| error) } else { Err(error) }
    });
    let query = match statements.map_err(|error| unread(error.to_string().replace("sql parser error: ", "")))?.pop() {
        Some(Statement::Query(query)) => *query,
        _ => return Err(unread(given.first().cloned().unwrap_or_default().to_uppercase())),
    };
    walk::read(&query, &mut Depth(0)).break_value().map_or(Ok(()), Err)?;
    // Operators of several characters are cut into tokens by their spacing.
    let (written, wanted) = (essence(&query.to_string()), given.concat());
    if written.concat() != wanted {
        let same = given.iter().zip(&written).take_while(|(one, other)| one == other).count();
        return Err(unread(format!("near `{}`", given.get(same).map_or("the end", String::as_str))));
    }
    Ok(query)
}

struct Depth(usize);

impl Visitor for Depth {
    type Break = Why;

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<Why> {
        self.0 += 1;
        if self.0 > MOST_DEPTH {
            ControlFlow::Break("the query nests too deeply to analyse".to_owned())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Why> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}
