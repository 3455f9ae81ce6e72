//! Scripts: variables, temporary functions, blocks and conditions.

mod definition;
mod modification;
mod structure;

use sqlparser::ast::Expr;

use self::structure::Statement;
use crate::marks::{AGGREGATE, SUBQUERY, VOLATILE, WINDOW};
use crate::scope::{Named, Scope};
use crate::syntax::Syntax;
use crate::translator::{Outcome, Translator, same_name};
use crate::types::Type;
use crate::value::Value;

/// Functions may call each other this deep.
const DEEPEST: usize = 30;

pub(crate) struct Variable {
    name: String,
    /// Its name in the target.
    stored: String,
    value: Value,
}

/// A temporary SQL function, which is written out wherever it is called.
pub(crate) struct Routine {
    /// Without a type for `ANY TYPE`.
    parameters: Vec<(String, Option<Type>)>,
    result: Option<Type>,
    body: Expr,
}

impl Translator<'_> {
    pub(crate) fn script(&mut self, syntax: &mut Syntax) -> Outcome<()> {
        let statements = syntax.whole(|syntax| self.block(syntax))?;
        self.run_all(&statements)
    }

    fn run_all(&mut self, statements: &[(usize, Statement)]) -> Outcome<()> {
        for (at, statement) in statements {
            self.at = *at;
            self.aliases.clear();
            self.run_statement(statement)?;
        }
        Ok(())
    }

    fn run_statement(&mut self, statement: &Statement) -> Outcome<()> {
        let (at, nothing) = (self.at, Scope::default());
        match statement {
            Statement::Declare { names, ty, default } => {
                let value = default.as_ref().map_or(Ok(Value::null()), |default| self.expression(default, &nothing))?;
                let ty = ty.clone().unwrap_or(if value.ty == Type::Null { Type::Int } else { value.ty.clone() });
                let mut value = self.coerce(value, &ty)?;
                for name in names {
                    value = self.declare(name, value)?;
                }
                Ok(())
            }
            Statement::Set { names, value } => {
                self.expression(value, &nothing).and_then(|value| self.set(names, value))
            }
            Statement::Block(statements) => {
                let in_sight = self.session.variables.len();
                self.run_all(statements)?;
                self.session.variables.truncate(in_sight);
                Ok(())
            }
            Statement::If { branches, otherwise } => {
                for (condition, statements) in branches {
                    match self.holds(condition)? {
                        Some(true) => return self.run_all(statements),
                        Some(false) => {}
                        // A plan lists every branch.
                        None => self.run_all(statements)?,
                    }
                }
                self.run_all(otherwise)
            }
            Statement::Assert { condition, description } => match self.holds(condition)? {
                Some(false) => {
                    self.at = at;
                    Err(self.wrong(description.clone().unwrap_or_else(|| format!("assertion failed: {condition}"))))
                }
                _ => Ok(()),
            },
            Statement::Raise(message) => match self.holds(&Expr::value(sqlparser::ast::Value::Boolean(true)))? {
                Some(_) => Err(self.wrong(message)),
                None => Ok(()),
            },
            Statement::Query(_) if self.is_rehearsal => Ok(()),
            Statement::Query(query) => {
                let query = self.query(query, &nothing, crate::query::Use::Rows)?;
                self.execute(&query.sql)
            }
            Statement::Definition(definition) => self.define(definition),
            Statement::Modification(modification) => self.modify(modification),
            Statement::Skipped(what) => {
                self.skip(what);
                Ok(())
            }
            Statement::Transaction => Ok(()),
        }
    }

    /// Whether a rehearsal leaves out a statement that changes this table.
    fn leaves_alone(&mut self, path: &[String]) -> Outcome<bool> {
        let table = self.table_name(path)?;
        Ok(self.is_rehearsal && table != self.temporary(&table.name))
    }

    fn skip(&mut self, what: &str) {
        let place = self.source.locate(self.at).map(|at| format!(" ({}:{})", at.file.path, at.line));
        self.engine.notice(format!("skipped BigQuery's {what}{}", place.unwrap_or_default()));
    }

    fn execute(&mut self, sql: &str) -> Outcome<()> {
        let statement = self.finish(&format!("{}{sql}", self.here()))?;
        self.engine.execute(statement)
    }

    /// `None` in a plan.
    fn finds_row(&mut self, query: &str) -> Outcome<Option<bool>> {
        let query = self.finish(&format!("{}{query}", self.here()))?;
        self.engine.finds_row(query)
    }

    fn holds(&mut self, condition: &Expr) -> Outcome<Option<bool>> {
        let condition = self.condition(condition, &Scope::default())?;
        self.finds_row(&format!("SELECT 1 WHERE {condition}"))
    }

    pub(crate) fn variable(&mut self, name: &str) -> Outcome<Option<Value>> {
        match self.session.variables.iter().rfind(|variable| same_name(&variable.name, name)) {
            Some(_) if self.in_view => Err(self.wrong(format!("a view cannot use the script's variable `{name}`"))),
            found => Ok(found.map(|variable| variable.value.clone())),
        }
    }

    fn declare(&mut self, name: &str, value: Value) -> Outcome<Value> {
        let stored = self.session.target.fit_name(&format!(
            "_dripstone_{}_{}",
            name.to_lowercase(),
            self.session.variables.len()
        ));
        let value = self.store(&stored, value)?;
        self.session.variables.push(Variable { name: name.to_owned(), stored, value: value.clone() });
        Ok(value)
    }

    /// Computes a value now, and gives one that reads it. A literal needs no storing, and can still be a format.
    fn store(&mut self, stored: &str, value: Value) -> Outcome<Value> {
        if value.is_literal() {
            return Ok(value);
        }
        let (name, typed) =
            (self.id(stored), if value.ty == Type::Unknown { value.clone() } else { self.retyped(&value, &value.ty) });
        if self.is_duckdb() {
            self.execute(&format!("SET VARIABLE {name} = {}", value.sql))?;
            // The name of the type is all that a plan has to go by.
            let read = Value::new(format!("getvariable({})", self.string(stored).sql), value.ty.clone());
            return Ok(if value.ty == Type::Unknown { read } else { self.retyped(&read, &value.ty) });
        }
        self.execute(&format!("CREATE TEMPORARY TABLE _dripstone_value AS SELECT {} AS value", typed.sql))?;
        self.execute(&format!("DROP TABLE IF EXISTS pg_temp.{name}"))?;
        self.execute(&format!("ALTER TABLE pg_temp._dripstone_value RENAME TO {name}"))?;
        Ok(Value::new(format!("(SELECT value FROM pg_temp.{name})"), value.ty))
    }

    fn set(&mut self, names: &[String], value: Value) -> Outcome<()> {
        let values = match (&value.ty, names.len()) {
            (_, 1) => vec![value],
            (Type::Unknown, count) => vec![value; count],
            (Type::Struct(fields), count) if fields.len() == count => {
                // All are computed before any is assigned.
                let whole = if value.known.is_some() { value } else { self.store("_dripstone_assigned", value)? };
                let fields = self.fields(&whole).into_iter().enumerate();
                fields
                    .map(|(at, (_, it))| self.store(&format!("_dripstone_assigned_{at}"), it))
                    .collect::<Outcome<_>>()?
            }
            _ => return Err(self.wrong("SET needs a struct with a field for each variable")),
        };
        for (name, value) in names.iter().zip(values) {
            let at = self.session.variables.iter().rposition(|variable| same_name(&variable.name, name));
            let at = at.ok_or_else(|| {
                self.wrong(format!("the variable `{name}` is not declared")).hint(crate::translator::OTHER_DIALECT)
            })?;
            let Variable { stored, value: Value { ty, .. }, .. } = &self.session.variables[at];
            let (stored, ty) = (stored.clone(), ty.clone());
            let value = self.coerce(value, &ty)?;
            self.session.variables[at].value = self.store(&stored, value)?;
        }
        Ok(())
    }

    pub(crate) fn inline(&mut self, routine: &Routine, arguments: Vec<Value>) -> Outcome<Value> {
        if arguments.len() != routine.parameters.len() {
            return Err(self.wrong(format!("the function takes {} arguments", routine.parameters.len())));
        }
        self.refuse_if(self.inlined >= DEEPEST, "a function that calls itself")?;
        let typed = |(value, (_, ty)): (Value, &(String, Option<Type>))| {
            ty.as_ref().map_or(Ok(value.clone()), |ty| self.coerce(value, ty))
        };
        let arguments = arguments.into_iter().zip(&routine.parameters).map(typed).collect::<Outcome<Vec<_>>>()?;
        let has = |marks: &[char]| arguments.iter().any(|argument| argument.sql.contains(marks));
        let (is_random, is_aggregate) = (has(&[VOLATILE]), has(&[AGGREGATE, WINDOW]));
        let body = |this: &mut Self, arguments: Vec<Value>| {
            let parameters = routine.parameters.iter().zip(arguments).map(|((name, _), value)| Named::new(name, value));
            let named_queries = std::mem::take(&mut this.named_queries);
            this.inlined += 1;
            let references = this.references.len();
            let value = this.expression(&routine.body, &Scope::of_columns(parameters.collect()))?;
            this.references.truncate(references);
            (this.inlined, this.named_queries) = (this.inlined - 1, named_queries);
            routine.result.as_ref().map_or(Ok(value.clone()), |ty| this.coerce(value, ty))
        };
        let value = if is_random { self.bind(arguments, body)? } else { body(self, arguments)? };
        self.refuse_if(is_aggregate && value.sql.contains(SUBQUERY), "an aggregate in a function that has a subquery")?;
        self.check_length(&value.sql)?;
        Ok(value)
    }
}
