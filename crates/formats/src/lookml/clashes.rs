//! Looker keeps its tables in a schema of their own, so a view may share its name with a table that the project reads.
//! Built beside that table, it would replace it.

use std::collections::HashMap;

use dripstone_model::tokens::{self, Token};
use dripstone_model::{Diagnostic, Sql, TableName, Target};

use super::draft::plain;
use super::schedule::When;
use super::versions::Named;
use crate::catalog::Catalog;
use crate::{Settings, references};

/// Fails each table whose place any table's SQL reads by a plain name. `places` has one for each of `tables`.
pub fn refuse(tables: &mut [Named], places: &[&TableName], settings: &Settings) {
    let own = catalog(places);
    let mut readers = HashMap::new();
    for (reader, named) in tables.iter().enumerate() {
        let Ok(compiled) = &named.table.compiled else { continue };
        let trigger = if let When::Changed(query) = &compiled.persistence.when { Some(query) } else { None };
        for draft in compiled.drafts().chain(trigger) {
            for source in sources(&plain(draft), &own, settings) {
                readers.entry(source).or_insert((reader, named.name.clone()));
            }
        }
    }
    for (position, (named, place)) in tables.iter_mut().zip(places).enumerate() {
        let Some((reader, name)) = readers.get(*place).filter(|_| named.table.compiled.is_ok()) else { continue };
        let reader = if *reader == position { "it".to_owned() } else { format!("`{name}`") };
        named.table.compiled = Err(Diagnostic::new(format!("`{place}` would replace the table that {reader} reads"))
            .hint("rename the view, or set `schema` in dripstone.yaml to keep persistent tables apart")
            .hint("to read a persistent table, write ${VIEW.SQL_TABLE_NAME}"));
    }
}

fn catalog(tables: &[&TableName]) -> Catalog {
    let mut catalog = Catalog::default();
    tables.iter().for_each(|table| catalog.add(table, table, true));
    catalog
}

/// Those of `own` that the engine would read.
fn sources(sql: &str, own: &Catalog, settings: &Settings) -> Vec<TableName> {
    let mut words = sql.split(|c| !super::is_word(c));
    if !words.any(|word| own.named_in_any_case(word).next().is_some()) {
        return Vec::new();
    }
    let sql = without_database(sql, settings);
    let link = |catalog: &Catalog| references::link(Sql::new(sql.as_str(), None), catalog, settings);
    // A name that has to be respelt to mean a table means another as it stands.
    link(own).1.into_iter().filter(|table| link(&catalog(&[table])).0.text == sql).collect()
}

/// Leaves out the target's database where names spell it, as the project's own names do.
fn without_database(sql: &str, settings: &Settings) -> String {
    let (tokens, mut kept, mut from) = (tokens::scan(sql, settings.dialect).unwrap_or_default(), String::new(), 0);
    let is_period = |at: usize| matches!(tokens.get(at), Some((Token::Period, _)));
    for (at, (token, range)) in tokens.iter().enumerate() {
        let Token::Word(word) = token else { continue };
        let is_database = match &settings.target {
            Target::DuckDb(path) => path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(&word.value)),
            Target::Postgres(_) => is_period(at + 3),
            Target::Trino(url) => {
                is_period(at + 3) && url.path().split('/').nth(1).is_some_and(|it| it.eq_ignore_ascii_case(&word.value))
            }
            Target::BigQuery(_) => false,
        };
        if is_database && is_period(at + 1) && !is_period(at.wrapping_sub(1)) {
            kept += &sql[from..range.start];
            from = tokens[at + 1].1.end;
        }
    }
    kept + &sql[from..]
}
