//! `INSERT`, `UPDATE`, `DELETE`, `MERGE` and `TRUNCATE`.

use sqlparser::ast::{Expr, Query, TableWithJoins};

use crate::scope::{Named, Scope};
use crate::syntax::Syntax;
use crate::translator::{Outcome, Translator, list};
use crate::types::{Field, Type};

pub(super) struct Modification {
    path: Vec<String>,
    alias: String,
    /// The other tables of an `UPDATE` or a `MERGE`.
    sources: Vec<TableWithJoins>,
    /// Its `WHERE` or its `ON`.
    condition: Option<Expr>,
    change: Change,
}

enum Change {
    Insert(Vec<String>, Rows),
    Update(Vec<(String, Expr)>),
    Delete,
    /// When each change applies: the kind of match, and a condition.
    Merge(Vec<(&'static str, Option<Expr>, Change)>),
}

enum Rows {
    Values(Vec<Vec<Expr>>),
    Query(Box<Query>),
    /// The source's row, in a `MERGE`.
    Source,
}

fn insertion(syntax: &mut Syntax) -> Outcome<Change> {
    let has_names = syntax.sees("(") && !["( SELECT", "( WITH", "( ("].iter().any(|start| syntax.sees(start));
    let names = if has_names { syntax.enclosed(|syntax| Ok(syntax.name()?.value))? } else { Vec::new() };
    let rows = if syntax.take("VALUES") {
        Rows::Values(syntax.list(|syntax| syntax.enclosed(Syntax::expression))?)
    } else if syntax.take("ROW") {
        Rows::Source
    } else {
        Rows::Query(syntax.query()?)
    };
    Ok(Change::Insert(names, rows))
}

fn assignments(syntax: &mut Syntax, alias: &str) -> Outcome<Change> {
    syntax.expect("SET")?;
    let assignment = |syntax: &mut Syntax| {
        syntax.take(&format!("{alias} ."));
        let name = syntax.name()?.value;
        Ok((name, syntax.expect("=").and_then(|()| syntax.expression())?))
    };
    syntax.list(assignment).map(Change::Update)
}

fn merging(syntax: &mut Syntax, alias: &str) -> Outcome<Change> {
    let mut clauses = Vec::new();
    while syntax.take("WHEN") {
        let kinds = ["MATCHED", "NOT MATCHED BY SOURCE", "NOT MATCHED BY TARGET", "NOT MATCHED"];
        let kind = kinds.into_iter().find(|kind| syntax.take(kind)).ok_or_else(|| syntax.unexpected("MATCHED"))?;
        let condition = syntax.take("AND").then(|| syntax.expression()).transpose()?;
        let change = if syntax.take("THEN UPDATE") {
            assignments(syntax, alias)?
        } else if syntax.take("THEN DELETE") {
            Change::Delete
        } else {
            syntax.expect("THEN INSERT").and_then(|()| insertion(syntax))?
        };
        clauses.push((kind.trim_end_matches(" BY TARGET"), condition, change));
    }
    Ok(Change::Merge(clauses))
}

impl Translator<'_> {
    pub(super) fn modification(&mut self, verb: &str, syntax: &mut Syntax) -> Outcome<Modification> {
        ["INTO", "FROM", "TABLE"].iter().any(|word| syntax.take(word));
        let path = self.name_parts(&syntax.table_name()?)?;
        let has_alias =
            verb != "INSERT" && !syntax.is_at_end() && !["SET", "WHERE", "USING"].iter().any(|it| syntax.sees(it));
        let alias = if syntax.take("AS") || has_alias { syntax.name()?.value } else { path[path.len() - 1].clone() };
        let (mut sources, mut condition) = (Vec::new(), None);
        let change = match verb {
            "INSERT" => insertion(syntax)?,
            "UPDATE" => assignments(syntax, &alias)?,
            "MERGE" => {
                let relation = syntax.expect("USING").and_then(|()| syntax.table())?;
                sources.push(TableWithJoins { relation, joins: Vec::new() });
                condition = Some(syntax.expect("ON").and_then(|()| syntax.expression())?);
                merging(syntax, &alias)?
            }
            _ => Change::Delete,
        };
        if verb == "UPDATE" && syntax.take("FROM") {
            sources = syntax.list(Syntax::joined_tables)?;
        }
        if matches!(verb, "UPDATE" | "DELETE") {
            condition = Some(syntax.expect("WHERE").and_then(|()| syntax.expression())?);
        }
        Ok(Modification { path, alias, sources, condition, change })
    }

    pub(super) fn modify(&mut self, modification: &Modification) -> Outcome<()> {
        let Modification { path, alias, sources, condition, change } = modification;
        if self.leaves_alone(path)? {
            return Ok(());
        }
        let (at, mut target) = (self.at, Scope::default());
        let table = self.table(path, alias, &mut target)?;
        let mut source = Scope::default();
        let from = self.from(sources, &mut source)?.replacen("\nFROM ", "", 1);
        let mut both = target.clone();
        both.sources.extend(source.sources.iter().cloned());
        both.columns.extend(source.columns.iter().cloned());
        let condition = condition.as_ref().map_or(Ok("TRUE".to_owned()), |it| self.condition(it, &both))?;
        let (name, _) = table.rsplit_once(" AS ").unwrap_or_default();
        let (sql, updates) = match change {
            Change::Insert(..) => (format!("INSERT INTO {name} {}", self.change(change, &target, &source)?), false),
            Change::Delete => (format!("DELETE FROM {table} WHERE {condition}"), false),
            Change::Update(_) => {
                let others = if from.is_empty() { String::new() } else { format!("\nFROM {from}") };
                (
                    format!("UPDATE {table} {}{others}\nWHERE {condition}", self.change(change, &target, &both)?),
                    !from.is_empty(),
                )
            }
            Change::Merge(clauses) => {
                let mut sql = format!("MERGE INTO {table}\nUSING {from}\nON {condition}");
                for (kind, test, change) in clauses {
                    let scope = [("MATCHED", &both), ("NOT MATCHED", &source)]
                        .into_iter()
                        .find(|it| it.0 == *kind)
                        .map_or(&target, |it| it.1);
                    let verb = match change {
                        Change::Insert(..) => "INSERT",
                        Change::Update(_) => "UPDATE",
                        _ => "DELETE",
                    };
                    sql += &format!(
                        "\nWHEN {kind}{} THEN {verb} {}",
                        self.clause("AND", test.as_ref(), scope)?,
                        self.change(change, &target, scope)?
                    );
                }
                (sql, clauses.iter().any(|(kind, _, change)| *kind == "MATCHED" && matches!(change, Change::Update(_))))
            }
        };
        self.at = at;
        // The target would let one of them win.
        let row = format!("{}.{}", target.sources[0].alias, self.either("rowid", "ctid"));
        if updates
            && self.finds_row(&format!(
                "SELECT 1 FROM {table}, {from} WHERE {condition} GROUP BY {row} HAVING count(*) > 1"
            ))? == Some(true)
        {
            return Err(self.wrong("UPDATE and MERGE must match at most one source row for each target row"));
        }
        self.execute(&sql)
    }

    /// What follows the verb. Its values can see `scope`.
    fn change(&mut self, change: &Change, target: &Scope, scope: &Scope) -> Outcome<String> {
        match change {
            Change::Update(assignments) => {
                let names: Vec<_> = assignments.iter().map(|(name, _)| name.clone()).collect();
                let fields = self.written_fields(&names, target)?;
                let values = self.expressions(assignments.iter().map(|(_, value)| value), scope)?;
                let values = self.assigned(values, &fields)?;
                Ok(format!(
                    "SET {}",
                    list(fields.iter().zip(values), |(field, value)| format!(
                        "{} = {}",
                        self.id(&field.name),
                        value.sql
                    ))
                ))
            }
            Change::Insert(names, rows) => {
                let fields = self.written_fields(names, target)?;
                let head = if fields.is_empty() {
                    String::new()
                } else {
                    format!("({}) ", list(&fields, |it| self.id(&it.name)))
                };
                let rows = match rows {
                    Rows::Query(query) => return Ok(head + &self.rows_for(query, &fields)?),
                    Rows::Values(rows) => {
                        rows.iter().map(|row| self.expressions(row, scope)).collect::<Outcome<_>>()?
                    }
                    Rows::Source => {
                        vec![scope.columns.iter().filter(|it| it.in_star).map(|it| it.value.clone()).collect()]
                    }
                };
                let row = |values| if fields.is_empty() { Ok(values) } else { self.assigned(values, &fields) };
                let rows = rows.into_iter().map(row).collect::<Outcome<Vec<_>>>()?;
                Ok(format!("{head}VALUES {}", list(rows, |row| format!("({})", list(row, |value| value.sql)))))
            }
            Change::Delete | Change::Merge(_) => Ok(String::new()),
        }
    }

    /// The target's columns of these names, or all that are known.
    fn written_fields(&self, names: &[String], target: &Scope) -> Outcome<Vec<Field>> {
        let field = |column: &Named| Field { name: column.name.clone(), ty: column.value.ty.clone() };
        let named = |name: &String| match self.only(&target.columns, name)? {
            Some(column) => Ok(field(column)),
            None if target.sources[0].is_open => Ok(Field { name: name.clone(), ty: Type::Unknown }),
            None => Err(self.wrong(format!("the table has no column `{name}`"))),
        };
        if names.is_empty() {
            Ok(target.columns.iter().map(field).collect())
        } else {
            names.iter().map(named).collect()
        }
    }
}
