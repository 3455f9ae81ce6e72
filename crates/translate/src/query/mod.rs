//! Queries: `WITH`, set operations, `ORDER BY` and `LIMIT`.

mod from;
mod join;
mod pivot;
mod select;
mod star;
mod tables;

use sqlparser::ast::{
    Cte, Expr, LimitClause, OrderByExpr, OrderByKind, OrderBySort, Query, SetExpr, SetOperator, SetQuantifier,
};

use crate::marks::{self, VOLATILE};
use crate::scope::{Named, Scope};
use crate::translator::{OTHER_DIALECT, Outcome, Translator, list, same_name};
use crate::types::Type;
use crate::value::{Known, Value};

/// What a query's result is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    /// A table: a struct's fields become columns, and columns keep their names even if missing or repeated.
    Stored,
    Rows,
    /// An array, in the order of the one that it reads.
    Elements,
}

#[derive(Debug, Clone)]
pub(crate) struct Output {
    /// Empty if it has none.
    pub name: String,
    /// Its name in the translation, which no other column has.
    pub stored: String,
    pub ty: Type,
    /// The literal that it is in every row.
    pub constant: Option<Value>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Relation {
    pub sql: String,
    pub columns: Vec<Output>,
    /// Its rows are the values of its one column.
    pub is_value: bool,
    /// It may have more columns than are known.
    pub is_open: bool,
}

/// One key of an `ORDER BY`.
pub(crate) struct Key {
    pub value: Value,
    /// Direction and place of NULLs.
    pub order: &'static str,
}

impl Translator<'_> {
    pub(crate) fn stored_query(&mut self, query: &Query) -> Outcome<Relation> {
        self.query(query, &Scope::default(), Use::Stored)
    }

    pub(crate) fn query(&mut self, query: &Query, outer: &Scope, purpose: Use) -> Outcome<Relation> {
        self.refuse_if(query.fetch.is_some() || !query.locks.is_empty() || query.for_clause.is_some(), "FETCH or FOR")?;
        let (in_sight, mut head) = (self.named_queries.len(), String::new());
        if let Some(with) = &query.with {
            let tables = with.cte_tables.iter().map(|table| self.named_query(table, with.recursive, outer));
            let tables = tables.collect::<Outcome<Vec<_>>>()?.join(",\n");
            head = format!("WITH {}{tables}\n", if with.recursive { "RECURSIVE " } else { "" });
        }
        let order = match query.order_by.as_ref().map(|order| &order.kind) {
            Some(OrderByKind::Expressions(keys)) => &keys[..],
            Some(OrderByKind::All(_)) => return Err(self.refuse("ORDER BY ALL")),
            None => &[],
        };
        let limit = self.limit(query.limit_clause.as_ref())?;
        let body = self.nested(|this| match &*query.body {
            SetExpr::Select(select) => this.select(select, order, outer, purpose),
            SetExpr::Query(inner) if order.is_empty() && limit.is_empty() && head.is_empty() => {
                this.query(inner, outer, purpose)
            }
            other => this.combined(other, outer).and_then(|rows| this.arranged(rows, order, outer, purpose)),
        })?;
        self.named_queries.truncate(in_sight);
        Ok(Relation { sql: format!("{head}{}{limit}", body.sql), ..body })
    }

    fn named_query(&mut self, table: &Cte, is_recursive: bool, outer: &Scope) -> Outcome<String> {
        let name = self.name(&table.alias.name)?.to_lowercase();
        self.refuse_if(!table.alias.columns.is_empty(), "a column list in WITH")?;
        let stored = self.id(&self.session.target.fit_name(&name));
        if let (true, SetExpr::SetOperation { left, .. }) = (is_recursive, &*table.query.body) {
            // The part that starts the recursion gives the columns.
            let start = self.combined(left, outer)?;
            self.named_queries.push((name.clone(), Relation { sql: stored.clone(), ..start }));
        }
        let relation = self.query(&table.query, outer, Use::Rows)?;
        let text = format!("{stored} AS (\n{}\n)", relation.sql);
        self.named_queries.push((name, Relation { sql: stored, ..relation }));
        Ok(text)
    }

    fn limit(&mut self, clause: Option<&LimitClause>) -> Outcome<String> {
        let mut count = |word: &str, count: Option<&Expr>| match count {
            Some(count) => Ok(format!("\n{word} {}", self.typed(count, &Type::Int, &Scope::default())?.sql)),
            None => Outcome::Ok(String::new()),
        };
        match clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                Ok(count("LIMIT", limit.as_ref())? + &count("OFFSET", offset.as_ref().map(|offset| &offset.value))?)
            }
            Some(other) => Err(self.refuse(format!("`{}`", other.to_string().trim()))),
            None => Ok(String::new()),
        }
    }

    /// The rows of a set operation, or of one of its operands.
    fn combined(&mut self, body: &SetExpr, outer: &Scope) -> Outcome<Relation> {
        let (operator, quantifier) = match body {
            SetExpr::Select(select) => return self.select(select, &[], outer, Use::Rows),
            SetExpr::Query(query) => return self.query(query, outer, Use::Rows),
            SetExpr::SetOperation { op, set_quantifier, .. } => (*op, *set_quantifier),
            other => return Err(self.refuse(format!("`{other}`")).hint(OTHER_DIALECT)),
        };
        let (mut operands, mut rest) = (Vec::new(), body);
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = rest
            && (*op, *set_quantifier) == (operator, quantifier)
        {
            operands.push(&**right);
            rest = left;
        }
        let operands = [rest].into_iter().chain(operands.into_iter().rev());
        let mut operands =
            operands.map(|it| self.nested(|this| this.combined(it, outer))).collect::<Outcome<Vec<_>>>()?;
        let word = match (operator, quantifier) {
            (SetOperator::Union, SetQuantifier::All | SetQuantifier::AllByName) => "UNION ALL".to_owned(),
            (_, SetQuantifier::Distinct | SetQuantifier::DistinctByName) => operator.to_string(),
            _ => return Err(self.wrong(format!("BigQuery has no `{operator}` without DISTINCT")).hint(OTHER_DIALECT)),
        };
        if !operands.iter().any(|operand| operand.is_open) {
            let by_name = matches!(quantifier, SetQuantifier::AllByName | SetQuantifier::DistinctByName);
            operands = self.aligned(operands, by_name)?;
        }
        let sql = operands.iter().map(|it| format!("({})", it.sql)).collect::<Vec<_>>().join(&format!("\n{word}\n"));
        let (is_open, first) = (operands.iter().any(|operand| operand.is_open), operands.swap_remove(0));
        let columns = first.columns.into_iter().map(|column| Output { constant: None, ..column }).collect();
        Ok(Relation { sql, columns, is_open, ..first })
    }

    /// Gives the operands of a set operation the same columns in the same types.
    fn aligned(&mut self, operands: Vec<Relation>, by_name: bool) -> Outcome<Vec<Relation>> {
        let first = operands[0].columns.clone();
        let mut rows = Vec::new();
        for operand in &operands {
            let find = |(at, wanted): (usize, &Output)| match by_name {
                true => operand.columns.iter().find(|column| same_name(&column.name, &wanted.name)),
                false => operand.columns.get(at),
            };
            let found: Option<Vec<_>> = first.iter().enumerate().map(find).collect();
            let found = found.filter(|found| found.len() == operand.columns.len());
            let found = found.ok_or_else(|| self.wrong("the queries of a set operation have different columns"))?;
            let value = |column: &Output| column.constant.clone().unwrap_or_else(|| self.output("_s", column));
            rows.push(found.into_iter().map(value).collect::<Vec<_>>());
        }
        let mut columns = first;
        for (at, column) in columns.iter_mut().enumerate() {
            let values: Vec<_> = rows.iter().map(|row| row[at].clone()).collect();
            column.ty = self.supertype(&values, &format!("the queries' columns `{}`", column.stored))?;
        }
        let align = |(operand, row): (Relation, Vec<Value>)| {
            // DuckDB gives a bare NULL the type of the other operands.
            let fits = |(value, column): (&Value, &Output)| {
                value.ty == column.ty || value.ty == Type::Null && self.is_duckdb()
            };
            let mut sql = operand.sql;
            if by_name || !row.iter().zip(&columns).all(fits) {
                let item = |(value, column): (Value, &Output)| {
                    Ok(format!("{} AS {}", self.coerce(value, &column.ty)?.sql, self.id(&column.stored)))
                };
                let items = row.into_iter().zip(&columns).map(item).collect::<Outcome<Vec<_>>>()?;
                sql = format!("SELECT {} FROM (\n{sql}\n) AS _s", items.join(", "));
            }
            Ok(Relation { sql, columns: columns.clone(), ..operand })
        };
        operands.into_iter().zip(rows).map(align).collect()
    }

    pub(crate) fn output(&self, alias: &str, column: &Output) -> Value {
        match column.ty {
            Type::Null => Value::null(),
            _ => Value::new(format!("{alias}.{}", self.id(&column.stored)), column.ty.clone()),
        }
    }

    /// Orders a query that is not a plain `SELECT`, and makes it fit its purpose.
    fn arranged(&mut self, rows: Relation, order: &[OrderByExpr], outer: &Scope, purpose: Use) -> Outcome<Relation> {
        let changes = |it: &Output| matches!(it.ty, Type::Array(_)) || rows.is_value && it.ty.is_nested();
        let spreads = purpose == Use::Stored && !rows.is_open && rows.columns.iter().any(changes);
        let is_enclosed = rows.sql.starts_with('(');
        if order.is_empty() && !spreads && is_enclosed {
            return Ok(rows);
        }
        let mut scope = Scope::inside(outer);
        scope.add(self.source_of(&rows, ""));
        let (alias, columns) = (scope.sources[0].alias.clone(), scope.columns.clone());
        let keys = self.keys(order, &columns, &scope)?;
        let tail = format!("FROM (\n{}\n) AS {alias}{}", rows.sql, self.order_by("\n", &keys, &[]));
        if spreads {
            let (items, columns) = self.outputs(&columns, purpose)?;
            return Ok(Relation {
                sql: format!("SELECT {}\n{tail}", items.join(", ")),
                columns,
                ..Relation::default()
            });
        }
        Ok(Relation { sql: format!("SELECT * {tail}"), ..rows })
    }

    /// A whole number stands for one of `selected`, if there are any.
    pub(crate) fn keys(&mut self, order: &[OrderByExpr], selected: &[Named], scope: &Scope) -> Outcome<Vec<Key>> {
        let key = |key: &OrderByExpr| {
            let descends = key.options.sort == Some(OrderBySort::Desc);
            let order = match (descends, key.options.nulls_first.unwrap_or(!descends)) {
                (false, true) => "NULLS FIRST",
                (false, false) => "NULLS LAST",
                (true, true) => "DESC NULLS FIRST",
                (true, false) => "DESC NULLS LAST",
            };
            Ok(Key { value: self.selected_or(&key.expr, selected, scope)?, order })
        };
        order.iter().map(key).collect()
    }

    /// An item of the select list by its number or its name, or else any expression.
    pub(crate) fn selected_or(&mut self, expression: &Expr, selected: &[Named], scope: &Scope) -> Outcome<Value> {
        if let Expr::Identifier(name) = expression
            && let Some(item) = self.only(selected, &name.value)?
        {
            return Ok(item.value.clone());
        }
        let value = self.expression(expression, scope)?;
        match (expression, &value.known) {
            (Expr::Value(_), Some(Known::Int(number))) if !selected.is_empty() => {
                match selected.get((*number as usize).wrapping_sub(1)) {
                    Some(item) => Ok(item.value.clone()),
                    None if scope.sources.iter().any(|source| source.is_open) => {
                        Ok(Value::new(value.sql, Type::Unknown))
                    }
                    None => Err(self.wrong(format!("the select list has no column {number}"))),
                }
            }
            _ => Ok(value),
        }
    }

    /// The clause after `before`, or nothing. A key that is one of `selected` and cannot be repeated goes by its number.
    pub(crate) fn order_by(&self, before: &str, keys: &[Key], selected: &[Named]) -> String {
        let spell = |key: &Key| {
            let number = selected.iter().position(|item| item.value.sql == key.value.sql);
            match number.filter(|_| key.value.sql.contains([VOLATILE, marks::SUBQUERY]) && key.value.ty != Type::String)
            {
                Some(at) => format!("{} {}", at + 1, key.order),
                // NaN comes before every other number.
                None if key.value.ty == Type::Float && !key.value.sql.contains(VOLATILE) => {
                    format!("{0} <> 'NaN' {1}, {0} {1}", key.value.sql, key.order)
                }
                None => format!("{} {}", self.sortable(key.value.clone()).sql, key.order),
            }
        };
        let keys: Vec<_> = keys.iter().filter(|key| !key.value.is_literal()).collect();
        if keys.is_empty() { String::new() } else { format!("{before}ORDER BY {}", list(keys, spell)) }
    }
}
