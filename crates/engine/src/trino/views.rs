//! Who reads what. Trino keeps no such record, and its plans show only the tables behind views, so the text has to tell.

use dripstone_model::TableName;
use dripstone_model::tokens::{self, Token};

use super::catalog::{describe, kind, place};
use super::client::Client;
use super::{OWN_SCHEMA, SQL, cell};
use crate::{DependentView, ErrorKind, Result, Row};

struct Text(Vec<Token>);

impl Text {
    fn new(query: &str) -> Self {
        Self(tokens::scan(query, SQL).unwrap_or_default().into_iter().map(|(token, _)| token).collect())
    }

    fn word(&self, at: usize) -> Option<String> {
        if let Token::Word(word) = self.0.get(at)? { Some(word.value.to_lowercase()) } else { None }
    }

    fn is(&self, at: usize, keywords: &[&str]) -> bool {
        self.word(at).is_some_and(|word| keywords.contains(&word.as_str()))
    }

    /// The names that stand where a table may. Some are not tables.
    fn tables(&self) -> Vec<TableName> {
        let names_query = |at: &usize| self.is(at + 1, &["as"]) && self.0.get(at + 2) == Some(&Token::LParen);
        let own_queries: Vec<_> = (0..self.0.len()).filter(names_query).filter_map(|at| self.word(at)).collect();
        let table = |start: usize| {
            let continues = |at: &usize| *at == start || self.0.get(at - 1) == Some(&Token::Period);
            let mut parts: Vec<_> = (start..).step_by(2).take_while(continues).map_while(|at| self.word(at)).collect();
            let is_read = self.is(start - 1, &["from", "join"]) || self.0[start - 1] == Token::Comma && parts.len() > 1;
            let name = parts.pop().filter(|name| is_read && !(parts.is_empty() && own_queries.contains(name)))?;
            Some(TableName { name, schema: parts.pop(), database: parts.pop() })
        };
        (1..self.0.len()).filter_map(table).collect()
    }

    /// Every word, since any may be a column. `None` if it selects all of some table's.
    fn columns(&self) -> Option<Vec<String>> {
        let starts_item =
            |at: usize| self.is(at, &["select", "distinct"]) || matches!(self.0[at], Token::Comma | Token::Period);
        let has_star = (1..self.0.len()).any(|at| self.0[at] == Token::Mul && starts_item(at - 1));
        (!has_star).then(|| (0..self.0.len()).filter_map(|at| self.word(at)).collect())
    }
}

pub(super) fn tables_read(client: &mut Client, query: &str) -> Result<Vec<TableName>> {
    let mut found = Vec::new();
    for named in Text::new(query).tables() {
        let [catalog, schema, name] = place(client, &named);
        let is_own = schema == OWN_SCHEMA;
        let database = Some(catalog).filter(|it| *it != client.server.config.catalog);
        let table = TableName { database, ..TableName::new(schema, name) };
        if !is_own && !found.contains(&table) && matches!(kind(client, &table), Ok(Some(_))) {
            found.push(table);
        }
    }
    Ok(found)
}

/// The working views of the table's own catalog that name it. A name without a schema is taken to be in the view's.
pub(super) fn reading(client: &mut Client, table: &TableName) -> Result<Vec<DependentView>> {
    let [catalog, schema, name] = place(client, table);
    let listed = client.query(&format!(
        "SELECT table_schema, table_name, view_definition FROM {}.information_schema.views \
         WHERE strpos(lower(view_definition), {}) > 0",
        SQL.identifier(&catalog),
        SQL.literal(&name.replace('"', "\"\"")),
    ))?;
    let reader = |row: &Row| {
        let text = Text::new(cell(row, 2));
        let is_table = |it: &TableName| {
            it.name == name
                && it.schema.as_deref().unwrap_or(cell(row, 0)) == schema
                && it.database.as_ref().is_none_or(|database| *database == catalog)
        };
        let name = TableName { database: table.database.clone(), ..TableName::new(cell(row, 0), cell(row, 1)) };
        text.tables().iter().any(is_table).then(|| DependentView { name, columns: text.columns(), bound: None })
    };
    let mut working = Vec::new();
    for view in listed.iter().filter_map(reader) {
        match describe(client, &format!("SELECT * FROM {}", SQL.table(&view.name))) {
            Err(error) if matches!(error.kind, ErrorKind::Statement | ErrorKind::Permission) => {}
            described => working.push(described.map(|_| view)?),
        }
    }
    Ok(working)
}
