//! `CREATE`, `DROP` and `ALTER`.

use std::sync::Arc;

use sqlparser::ast::Query;

use super::Routine;
use super::structure::Statement;
use crate::query::Use;
use crate::scope::{Named, Scope};
use crate::syntax::Syntax;
use crate::translator::{OTHER_DIALECT, Outcome, Translator, list};
use crate::types::{Field, Type};
use crate::value::Value;

pub(super) enum Definition {
    Function(String, Arc<Routine>),
    Relation(Box<Relation>),
    /// The text before and after a table's name.
    About(String, Vec<String>, String),
    Schema(String),
}

#[derive(Default)]
pub(super) struct Relation {
    path: Vec<String>,
    is_view: bool,
    is_temporary: bool,
    replaces: bool,
    only_if_missing: bool,
    /// Each with whether it is `NOT NULL`.
    columns: Vec<(Field, bool)>,
    query: Option<Box<Query>>,
    has_options: bool,
}

impl Translator<'_> {
    pub(super) fn definition(&mut self, verb: &str, syntax: &mut Syntax) -> Outcome<Statement> {
        let at = self.at;
        let replaces = syntax.take("OR REPLACE");
        let is_temporary = syntax.take("TEMP") || syntax.take("TEMPORARY");
        let kind = syntax.peek().to_string().to_uppercase();
        syntax.expect(&kind)?;
        let guard = ["IF NOT EXISTS", "IF EXISTS"].into_iter().find(|words| syntax.take(words)).unwrap_or_default();
        let skipped = |syntax: &mut Syntax, what: String| {
            syntax.skip_until(&[]);
            Ok(Statement::Skipped(what))
        };
        let definition = match (verb, kind.as_str()) {
            (_, "SEARCH" | "VECTOR") => return skipped(syntax, format!("{kind} INDEX")),
            ("CREATE", "FUNCTION") if is_temporary => self.routine(syntax)?,
            ("CREATE", "FUNCTION") => return Err(self.refuse("a function that is not temporary")),
            ("CREATE", "SCHEMA") => {
                let name = self.name_parts(&syntax.table_name()?)?.pop().unwrap_or_default();
                syntax.skip_until(&[]);
                Definition::Schema(name)
            }
            ("CREATE", "TABLE" | "VIEW") if !syntax.sees("FUNCTION") => {
                let (path, is_view) = (self.name_parts(&syntax.table_name()?)?, kind == "VIEW");
                let relation = Relation {
                    path,
                    is_view,
                    is_temporary,
                    replaces,
                    only_if_missing: !guard.is_empty(),
                    ..Relation::default()
                };
                Definition::Relation(Box::new(self.relation(relation, syntax)?))
            }
            ("DROP", "TABLE" | "VIEW") => Definition::About(
                format!("DROP {kind} {guard}"),
                self.name_parts(&syntax.table_name()?)?,
                String::new(),
            ),
            ("ALTER", "TABLE" | "VIEW" | "SCHEMA") => {
                let path = self.name_parts(&syntax.table_name()?)?;
                if syntax.take("ADD COLUMN") {
                    let only_new = if syntax.take("IF NOT EXISTS") { "IF NOT EXISTS " } else { "" };
                    let (column, _) = self.column(syntax)?;
                    let added = format!("ADD COLUMN {only_new}{} {}", self.id(&column.name), self.spell(&column.ty));
                    return Ok(Statement::Definition(Definition::About(format!("ALTER TABLE {guard}"), path, added)));
                }
                let words = syntax.skip_until(&[]).join(" ");
                let is_about = |action: &str| {
                    ["SET OPTIONS", "PRIMARY KEY", "FOREIGN KEY", "DROP CONSTRAINT"]
                        .iter()
                        .any(|it| action.contains(it))
                };
                self.at = at;
                self.refuse_if(!words.split(',').all(is_about), &format!("ALTER {kind} … {words}"))?;
                return Ok(Statement::Skipped("options and unenforced keys".to_owned()));
            }
            _ => return Err(self.refuse(format!("{verb} {kind}")).hint(OTHER_DIALECT)),
        };
        Ok(Statement::Definition(definition))
    }

    fn routine(&mut self, syntax: &mut Syntax) -> Outcome<Definition> {
        let name = self.name(&syntax.name()?)?;
        let parameters = syntax.enclosed(|syntax| {
            let name = syntax.name()?.value;
            Ok((name, if syntax.take("ANY TYPE") { None } else { Some(self.data_type(&syntax.data_type()?)?) }))
        })?;
        let result = if syntax.take("RETURNS") { Some(self.data_type(&syntax.data_type()?)?) } else { None };
        let words = syntax.skip_until(&["AS"]);
        self.refuse_if(words.iter().any(|word| word == "LANGUAGE"), &format!("the JavaScript function {name}"))?;
        let body = syntax.expect("AS").and_then(|()| syntax.expression())?;
        syntax.skip_until(&[]);
        Ok(Definition::Function(name.to_uppercase(), Arc::new(Routine { parameters, result, body })))
    }

    fn column(&mut self, syntax: &mut Syntax) -> Outcome<(Field, bool)> {
        let field = Field { name: self.name(&syntax.name()?)?, ty: self.data_type(&syntax.data_type()?)? };
        let is_required = syntax.take("NOT NULL");
        let rest = syntax.skip_until(&[",", ")"]);
        self.refuse_if(
            rest.iter().any(|word| word == "DEFAULT" || word == "COLLATE"),
            "a column's DEFAULT or COLLATE",
        )?;
        Ok((field, is_required))
    }

    fn relation(&mut self, mut relation: Relation, syntax: &mut Syntax) -> Outcome<Relation> {
        if syntax.sees("(") {
            self.refuse_if(relation.is_view, "a view's column list")?;
            let is_key =
                |syntax: &Syntax| ["PRIMARY KEY", "FOREIGN KEY", "CONSTRAINT"].iter().any(|it| syntax.sees(it));
            let columns = syntax.enclosed(|syntax| match is_key(syntax) {
                true => {
                    syntax.skip_until(&[",", ")"]);
                    Ok(None)
                }
                false => self.column(syntax).map(Some),
            })?;
            relation.columns = columns.into_iter().flatten().collect();
        }
        if ["PARTITION BY", "CLUSTER BY", "OPTIONS"].iter().any(|words| syntax.sees(words)) {
            relation.has_options = !syntax.skip_until(&["AS"]).is_empty();
        }
        if syntax.take("AS") || relation.columns.is_empty() {
            relation.query = Some(syntax.query()?);
        }
        Ok(relation)
    }

    pub(super) fn define(&mut self, definition: &Definition) -> Outcome<()> {
        match definition {
            Definition::Function(name, routine) => {
                self.session.functions.insert(name.clone(), Arc::clone(routine));
                Ok(())
            }
            Definition::Schema(_) if self.is_rehearsal => Ok(()),
            Definition::About(_, path, _) if self.leaves_alone(path)? => Ok(()),
            Definition::Relation(relation) if self.is_rehearsal && !relation.is_temporary => Ok(()),
            Definition::Schema(name) => self.execute(&format!("CREATE SCHEMA IF NOT EXISTS {}", self.id(name))),
            Definition::About(before, path, after) => {
                let (table, _) = self.look_up(path)?;
                self.execute(format!("{before} {} {after}", self.session.target.table(&table)).trim_end())
            }
            Definition::Relation(relation) => self.create(relation),
        }
    }

    fn create(&mut self, relation: &Relation) -> Outcome<()> {
        let (at, name) = (self.at, &relation.path[relation.path.len() - 1]);
        if relation.has_options {
            self.skip("table options");
        }
        let mut fields: Vec<_> = relation.columns.iter().map(|(field, _)| field.clone()).collect();
        self.in_view = relation.is_view;
        let body = match &relation.query {
            Some(query) if fields.is_empty() => {
                let rows = self.stored_query(query)?;
                let field = |it: &crate::query::Output| Field { name: it.name.clone(), ty: it.ty.clone() };
                fields = rows.columns.iter().map(field).filter(|_| !rows.is_open).collect();
                format!("AS\n{}", rows.sql)
            }
            Some(query) => format!("AS\n{}", self.rows_for(query, &fields)?),
            None => {
                let column = |(field, is_required): &(Field, bool)| {
                    format!(
                        "{} {}{}",
                        self.id(&field.name),
                        self.spell(&field.ty),
                        if *is_required { " NOT NULL" } else { "" }
                    )
                };
                format!("({})", list(&relation.columns, column))
            }
        };
        (self.in_view, self.at) = (false, at);
        let table = if relation.is_temporary { self.temporary(name) } else { self.table_name(&relation.path)? };
        if relation.is_temporary {
            self.session.tables.insert(name.to_lowercase(), fields);
        }
        let (quoted, kind) = (self.session.target.table(&table), if relation.is_view { "VIEW" } else { "TABLE" });
        let temporary = if relation.is_temporary { "TEMPORARY " } else { "" };
        if relation.only_if_missing && self.engine.columns(&table)?.is_some() {
            return Ok(());
        }
        if !relation.replaces || self.is_duckdb() || relation.is_view {
            let verb = if relation.replaces { "CREATE OR REPLACE" } else { "CREATE" };
            return self.execute(&format!("{verb} {temporary}{kind} {quoted} {body}"));
        }
        // The query may read the table that it replaces.
        let draft = dripstone_model::TableName { name: "_dripstone_replacement".to_owned(), ..table.clone() };
        let draft = self.session.target.table(&draft);
        self.execute(&format!("CREATE {temporary}TABLE {draft} {body}"))?;
        self.execute(&format!("DROP TABLE IF EXISTS {quoted}"))?;
        self.execute(&format!("ALTER TABLE {draft} RENAME TO {}", self.id(&table.name)))
    }

    /// A query whose columns take the names and types of `fields`, in their order.
    pub(super) fn rows_for(&mut self, query: &Query, fields: &[Field]) -> Outcome<String> {
        let rows = self.query(query, &Scope::default(), Use::Rows)?;
        if rows.is_open || fields.is_empty() {
            return Ok(rows.sql);
        }
        let source = self.source_of(&rows, "");
        let constant = |at: usize| rows.columns.get(at).and_then(|it| it.constant.clone()).filter(|_| !rows.is_value);
        let values = source.columns.iter().enumerate().map(|(at, it)| constant(at).unwrap_or_else(|| it.value.clone()));
        let values = self.assigned(values.collect(), fields)?;
        let items: Vec<_> = fields.iter().zip(values).map(|(field, value)| Named::new(&field.name, value)).collect();
        Ok(format!(
            "SELECT {} FROM (\n{}\n) AS {}",
            self.outputs(&items, Use::Rows)?.0.join(", "),
            rows.sql,
            source.alias
        ))
    }

    /// The target would round a FLOAT64 into an INT64 column, where BigQuery refuses.
    pub(super) fn assigned(&mut self, values: Vec<Value>, fields: &[Field]) -> Outcome<Vec<Value>> {
        if values.len() != fields.len() {
            return Err(self.wrong(format!("there are {} values for {} columns", values.len(), fields.len())));
        }
        let assign = |(value, field): (Value, &Field)| match (&value.ty, &field.ty) {
            // A local column without a zone stands for a TIMESTAMP too.
            (Type::Timestamp, Type::Datetime) => self.cast(value, &field.ty),
            _ => self.coerce(value, &field.ty).and_then(|value| self.storable(value)),
        };
        values.into_iter().zip(fields).map(assign).collect()
    }
}
