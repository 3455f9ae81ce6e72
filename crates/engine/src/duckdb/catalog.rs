//! What DuckDB knows about a table. Its catalog functions list every table before they filter,
//! so the questions asked of each model on each run avoid them.

use dripstone_model::{Dialect, TableName, tokens};
use serde_json::Value;

use super::session::{DuckDbSession, text};
use super::spelling::data_type;
use crate::{
    Attachment, Column, DependentView, Error, ErrorKind, Generated, Relation, RelationKind, Result, Role, Row, Session,
};

const SQL: Dialect = Dialect::DuckDb;
/// Separates the items of a list in one cell.
const UNIT: char = '\u{1f}';

/// Runs a statement that may not bind.
fn if_bound(session: &mut DuckDbSession, sql: &str) -> Result<Option<Vec<Row>>> {
    match session.attempt(sql) {
        Err(error) if error.kind == ErrorKind::Statement => Ok(None),
        other => other.map(Some),
    }
}

/// Picks one table's rows from a catalog function whose `name` column holds tables' names.
pub(super) fn about(table: &TableName, name: &str) -> String {
    let equals = |column: &str, part: &str| format!("{column} COLLATE NOCASE = {}", SQL.literal(part));
    let schema = equals("schema_name", table.schema.as_deref().unwrap_or("main"));
    format!("database_name = current_database() AND {schema} AND {}", equals(name, &table.name))
}

pub(super) fn inspect(session: &mut DuckDbSession, table: &TableName) -> Result<Option<Relation>> {
    let name = SQL.table(table);
    let view = |columns| Relation::plain(RelationKind::View, columns, false);
    let described = match session.attempt(&format!("FROM pragma_show({})", SQL.literal(&name))) {
        Ok(rows) => rows,
        Err(error) if error.kind == ErrorKind::Cancelled => return Err(error),
        // Either nothing has the name, or a view does whose tables or files are gone.
        Err(error) => {
            return match session.attempt(&format!("FROM pragma_storage_info({}) LIMIT 0", SQL.literal(&name))) {
                Err(other) if other.message.contains("does not exist") => Ok(None),
                Err(other) if other.kind == ErrorKind::Statement => Ok(Some(view(Vec::new()))),
                _ => Err(error),
            };
        }
    };
    let mut columns: Vec<_> = described.iter().map(|row| Column::new(text(row, 0), data_type(text(row, 1)))).collect();

    // Only tables have a hidden `rowid`, and a column of that name hides it.
    let hidden = !columns.iter().any(|column| column.name.eq_ignore_ascii_case("rowid"));
    let views = format!("SELECT 1 FROM duckdb_views() WHERE {}", about(table, "view_name"));
    if !hidden && !session.query(&views)?.is_empty() {
        return Ok(Some(view(columns)));
    }
    let Some(first) = if_bound(session, &format!("SELECT rowid IS NULL FROM {name} LIMIT 1"))? else {
        return Ok(Some(view(columns)));
    };

    if described.iter().any(|row| row[4].is_some()) {
        let defaults = format!(
            "SELECT column_index, is_generated FROM duckdb_columns() WHERE {} AND column_default IS NOT NULL",
            about(table, "table_name")
        );
        for row in session.query(&defaults)? {
            let column = text(&row, 0).parse().ok().and_then(|number: usize| columns.get_mut(number - 1));
            if let Some(column) = column {
                column.generated = if text(&row, 1) == "true" { Generated::Always } else { Generated::Default };
            }
        }
    }
    let has_key = described.iter().any(|row| row[3].is_some());
    let watched = has_key && !inbound_keys(session, table)?.is_empty() || !triggers(session, table)?.is_empty();
    let row_id = (hidden && !watched).then_some("rowid");
    Ok(Some(Relation { kind: RelationKind::Table, is_empty: first.is_empty(), row_id, ..view(columns) }))
}

fn fixed(what: String, role: Role, columns: Vec<String>) -> Attachment {
    Attachment { what, role, columns, remove: Vec::new(), restore: None }
}

fn list(cell: &str) -> Vec<String> {
    cell.split_terminator(UNIT).map(str::to_owned).collect()
}

fn inbound_keys(session: &mut DuckDbSession, table: &TableName) -> Result<Vec<Attachment>> {
    let keys = session.query(&format!(
        "SELECT table_name, array_to_string(referenced_column_names, '{UNIT}') FROM duckdb_constraints() \
         WHERE constraint_type = 'FOREIGN KEY' AND {}",
        about(table, "referenced_table")
    ))?;
    let key = |row: &Row| fixed(format!("the foreign key of `{}`", text(row, 0)), Role::InboundKey, list(text(row, 1)));
    Ok(keys.iter().map(key).collect())
}

fn triggers(session: &mut DuckDbSession, table: &TableName) -> Result<Vec<Attachment>> {
    if !session.may_have_triggers {
        return Ok(Vec::new());
    }
    let sql = format!("SELECT trigger_name FROM duckdb_triggers() WHERE {}", about(table, "table_name"));
    let trigger = |row: &Row| fixed(format!("trigger `{}`", text(row, 0)), Role::Trigger, Vec::new());
    Ok(session.query(&sql)?.iter().map(trigger).collect())
}

pub(super) fn attachments(session: &mut DuckDbSession, table: &TableName) -> Result<Vec<Attachment>> {
    let Some(relation) = inspect(session, table)?.filter(|relation| relation.kind == RelationKind::Table) else {
        return Ok(Vec::new());
    };
    let (name, this) = (SQL.table(table), about(table, "table_name"));
    let alter = |clause: String| Some(vec![format!("ALTER TABLE {name} {clause}")]);
    let mut found = triggers(session, table)?;

    if relation.columns.iter().any(|column| column.generated != Generated::No) {
        let defaults = format!(
            "SELECT column_name, column_default, is_generated FROM duckdb_columns() \
             WHERE {this} AND column_default IS NOT NULL"
        );
        found.extend(session.query(&defaults)?.iter().map(|row| {
            let (column, default) = (text(row, 0), text(row, 1));
            if text(row, 2) == "true" {
                return fixed(format!("generated column `{column}`"), Role::Rule, mentioned(default, &relation));
            }
            let restore = alter(format!("ALTER {} SET DEFAULT {default}", SQL.identifier(column)));
            Attachment { restore, ..fixed(format!("the default of `{column}`"), Role::OfColumn, vec![column.into()]) }
        }));
    }

    // A table cannot be altered once it has an index, so the order matters.
    let constraints = session.query(&format!(
        "SELECT constraint_type, constraint_text, array_to_string(constraint_column_names, '{UNIT}') \
         FROM duckdb_constraints() WHERE {this} ORDER BY constraint_type <> 'NOT NULL', constraint_index"
    ))?;
    for row in &constraints {
        let (clause, columns) = (text(row, 1), list(text(row, 2)));
        found.push(match text(row, 0) {
            "NOT NULL" => Attachment {
                restore: alter(format!("ALTER {} SET NOT NULL", SQL.identifier(text(row, 2)))),
                ..fixed(format!("NOT NULL on `{}`", text(row, 2)), Role::OfColumn, columns)
            },
            "PRIMARY KEY" | "UNIQUE" => Attachment {
                restore: alter(format!("ADD {clause}")),
                ..fixed(clause.into(), Role::Index(None), columns)
            },
            _ => fixed(clause.into(), Role::Rule, columns),
        });
    }
    if found.iter().any(|attachment| attachment.role == Role::Index(None)) {
        found.extend(inbound_keys(session, table)?);
    }

    let indexes = session.query(&format!("SELECT index_name, sql, expressions FROM duckdb_indexes() WHERE {this}"))?;
    found.extend(indexes.iter().map(|row| {
        let index = text(row, 0);
        Attachment {
            what: format!("index `{index}`"),
            role: Role::Index(Some(index.to_owned())),
            columns: mentioned(text(row, 2), &relation),
            remove: vec![format!("DROP INDEX {}", SQL.table(&TableName { name: index.into(), ..table.clone() }))],
            restore: Some(vec![text(row, 1).to_owned()]),
        }
    }));
    Ok(found)
}

fn mentions(sql: &str, name: &str) -> bool {
    sql.to_lowercase().contains(&name.to_lowercase().replace('"', "\"\""))
        && tokens::words(&sql.replace('\'', " "), SQL)
            .iter()
            .any(|word| word.eq_ignore_ascii_case(&SQL.identifier(name)) || *word == name.to_lowercase())
}

fn mentioned(sql: &str, relation: &Relation) -> Vec<String> {
    relation.columns.iter().map(|column| column.name.clone()).filter(|name| mentions(sql, name)).collect()
}

/// DuckDB records no dependencies for views, so this lists every view that mentions the name. One too many only
/// costs a check.
pub(super) fn dependent_views(session: &mut DuckDbSession, table: &TableName) -> Result<Vec<DependentView>> {
    let mut views = session.query(
        "SELECT schema_name, view_name, sql FROM duckdb_views() WHERE database_name = current_database() AND NOT internal",
    )?;
    let (mut found, mut names) = (Vec::new(), vec![table.name.clone()]);
    while let Some(name) = names.pop() {
        for row in views.extract_if(.., |row| mentions(text(row, 2), &name)).collect::<Vec<_>>() {
            let view = TableName::new(text(&row, 0), text(&row, 1));
            if view.folded(SQL) != table.folded(SQL) && session.describe(&format!("FROM {}", SQL.table(&view))).is_ok()
            {
                names.push(view.name.clone());
                found.push(DependentView { name: view, columns: None, bound: None });
            }
        }
    }
    Ok(found)
}

pub(super) fn tables_read(session: &mut DuckDbSession, query: &str) -> Result<Vec<TableName>> {
    let serialized = session.query(&format!("SELECT CAST(json_serialize_sql({}) AS VARCHAR)", SQL.literal(query)))?;
    let unreadable = |cause: &str| Error::other(format!("cannot tell which tables the query reads: {cause}"));
    let tree: Value = serde_json::from_str(text(&serialized[0], 0)).map_err(|error| unreadable(&error.to_string()))?;
    if let Some(cause) = tree["error_message"].as_str() {
        return Err(unreadable(cause));
    }
    let mut named = Vec::new();
    collect_tables(&tree, &[], &mut named);

    let mut tables = Vec::new();
    for mut table in named {
        let is_scratch = table.schema.as_deref().is_none_or(|schema| schema == "temp")
            && inspect(session, &TableName::new("temp", &table.name))?.is_some();
        table.schema.get_or_insert_with(|| "main".to_owned());
        // What is neither a table nor a view is a file.
        if !is_scratch && inspect(session, &table)?.is_some() {
            tables.push(TableName { database: None, ..table });
        }
    }
    Ok(tables)
}

/// Walks DuckDB's syntax tree. `visible` are the common table expressions in scope.
fn collect_tables(node: &Value, visible: &[&str], found: &mut Vec<TableName>) {
    let fields = match node {
        Value::Array(items) => return items.iter().for_each(|item| collect_tables(item, visible, found)),
        Value::Object(fields) => fields,
        _ => return,
    };
    let part = |key: &str| node[key].as_str().filter(|part| !part.is_empty());
    if let (Some("BASE_TABLE"), Some(name)) = (part("type"), part("table_name")) {
        if part("schema_name").is_some() || !visible.iter().any(|cte| cte.eq_ignore_ascii_case(name)) {
            let owned = |key: &str| part(key).map(str::to_owned);
            found.push(TableName { database: owned("catalog_name"), schema: owned("schema_name"), name: name.into() });
        }
        return;
    }
    let mut visible = visible.to_vec();
    if part("type") == Some("RECURSIVE_CTE_NODE") {
        visible.extend(part("cte_name"));
    }
    for cte in node["cte_map"]["map"].as_array().into_iter().flatten() {
        collect_tables(&cte["value"], &visible, found);
        visible.extend(cte["key"].as_str());
    }
    fields.iter().filter(|(key, _)| *key != "cte_map").for_each(|(_, child)| collect_tables(child, &visible, found));
}
