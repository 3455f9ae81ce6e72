//! Reads a plain query: what it depends on, whether it is deterministic, and how to redo only the part of its result
//! that changed rows can reach. What is not understood is named, never guessed at.
//!
//! In the SQL here, a table or a file is a numbered hole, to be filled with its rows or with its changes.

mod certainty;
mod expand;
mod functions;
mod keys;
mod parse;
mod stages;
mod touched;
mod unsteady;
mod walk;

use std::collections::BTreeSet;

use dripstone_engine::{Column, Readable};
use dripstone_model::{Dialect, TableName};

pub(crate) use self::stages::{Stage, Stages};
pub(crate) use self::touched::Sources;
pub(crate) use self::unsteady::unsteady_columns;

/// Why a query cannot be followed, as the end of a sentence that users read.
pub(crate) type Why = String;

const HOLE: char = '\u{1}';

/// The facts that reading a query needs.
pub(crate) trait Catalog {
    /// What a name in a query stands for. `home` is the schema of the view in which it stands.
    fn find(&mut self, name: &TableName, home: Option<&str>) -> Option<(TableName, Readable)>;

    /// `None` if the query does not bind.
    fn describe(&mut self, query: &str) -> Option<Vec<Column>>;
}

/// A table, or one call that reads files.
#[derive(Debug, Clone)]
pub(crate) struct Input {
    /// What follows `FROM` to read it.
    pub sql: String,
    pub place: Place,
    /// Those that the query may use, and at least one.
    pub columns: Vec<Column>,
}

#[derive(Debug, Clone)]
pub(crate) enum Place {
    Table(TableName, dripstone_engine::Stored),
    /// With whether the engine's own column `filename` tells which file a row is from.
    Files(Vec<String>, bool),
}

impl Input {
    pub(crate) fn name(&self) -> String {
        match &self.place {
            Place::Table(table, _) => table.to_string(),
            Place::Files(patterns, _) => patterns.join(", "),
        }
    }
}

/// A deterministic query, with its views and common table expressions written out.
pub(crate) struct Reading {
    pub inputs: Vec<Input>,
    pub views: Vec<TableName>,
    /// What it calls, spelt as by `Tracking::users_functions`.
    pub functions: BTreeSet<String>,
    query: sqlparser::ast::Query,
    dialect: Dialect,
}

impl Reading {
    pub(crate) fn of(query: &str, dialect: Dialect, catalog: &mut dyn Catalog) -> Result<Self, Why> {
        let expanded = expand::expand(query, dialect, catalog)?;
        let functions = certainty::check(&expanded.query, &expanded.words, dialect)?;
        let inputs = expanded.narrowed();
        Ok(Self { inputs, views: expanded.views, functions, query: expanded.query, dialect })
    }

    /// Changes with the query, with any view behind it, and with the tables that its names stand for.
    pub(crate) fn text(&self) -> String {
        fill(&self.query.to_string(), &|source| self.inputs[source].sql.clone())
    }
}

fn hole(source: usize) -> String {
    format!("{HOLE}{source}{HOLE}")
}

fn holes(sql: &str) -> impl Iterator<Item = usize> {
    sql.split(HOLE).skip(1).step_by(2).filter_map(|number| number.parse().ok())
}

fn fill(sql: &str, with: &dyn Fn(usize) -> String) -> String {
    let piece = |(at, piece): (usize, &str)| piece.parse().ok().filter(|_| at % 2 == 1).map_or(piece.to_owned(), with);
    sql.split(HOLE).enumerate().map(piece).collect()
}
