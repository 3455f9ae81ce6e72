//! Assembles the query that a request asks of an explore.

use std::sync::Arc;

use dripstone_model::Diagnostic;

use super::fields::Field;
use super::joins::{self, Join};
use super::request::{Mention, filters};
use super::{Compiler, Filter, Increment, Place, Query, Request, column_name, within_limit};
use crate::lookml::Outcome;
use crate::lookml::draft::plain;
use crate::lookml::syntax::Node;
use crate::lookml::time::Timeframe;

/// The parameters of an explore that decide the rows of its queries, besides its joins.
const DECISIVE: [&str; 8] = [
    "from",
    "view_name",
    "sql_table_name",
    "sql_always_where",
    "sql_always_having",
    "sql_preamble",
    "always_join",
    "case_sensitive",
];

pub struct Selected {
    pub sql: String,
    pub increment: Option<Increment>,
}

pub struct Column {
    pub name: String,
    pub field: Field,
}

/// All of a query but its `FROM` clause.
pub struct Clauses {
    pub values: Vec<String>,
    pub row_tests: Vec<String>,
    group_tests: Vec<String>,
    order: String,
}

impl Compiler<'_> {
    /// A request that `is_inlined` is part of the current query, whose filters and zone it may take over.
    pub fn select(&mut self, request: &Request, is_inlined: bool) -> Outcome<Selected> {
        let zone = request.zone(is_inlined.then(|| self.query.zone.clone()))?;
        let outer = std::mem::replace(&mut self.query, Query { zone, ..Query::default() });
        let selected = self.assemble(request, is_inlined.then_some(&outer));
        self.query = outer;
        selected.map_err(|error| error.at(request.node.at.clone()))
    }

    /// The field that `sql` was filled from, if it is just a column of a native table.
    pub(super) fn native_column(&mut self, place: &Place, sql: &str) -> Option<Field> {
        let source = place.view.get("derived_table")?.get("explore_source")?;
        let text = plain(sql).replace(['"', '`'], "");
        let name = text.split_once('.').filter(|(alias, _)| alias.eq_ignore_ascii_case(&place.alias))?.1;
        let column = source.all("column").find(|column| column.text.eq_ignore_ascii_case(name))?;
        let outer = std::mem::take(&mut self.query);
        let reference = column.word("field").unwrap_or(&column.text);
        let field = self.enter(&source.text).and_then(|(_, base)| self.field(reference, &base));
        self.query = outer;
        field.ok()
    }

    fn enter(&mut self, name: &str) -> Outcome<(Arc<Node>, Place)> {
        let explore = self.scope.explores.get(name)?;
        explore.refuse_slips(&["sql_always_where", "sql_always_having"])?;
        DECISIVE.iter().filter_map(|key| explore.get(key)).for_each(|node| self.basis.add(name, node));
        let alias = explore.word("view_name").unwrap_or(name);
        let view = self.scope.views.get(explore.word("from").unwrap_or(alias));
        let base = Place { alias: alias.to_owned(), view: view.map_err(|error| error.at(explore.at.clone()))? };
        (self.query.explore, self.query.base) = (Some(Arc::clone(&explore)), Some(base.clone()));
        Ok((explore, base))
    }

    fn assemble(&mut self, request: &Request, outer: Option<&Query>) -> Outcome<Selected> {
        let (explore, base) = self.enter(&request.explore)?;
        let columns = self.columns(request, &base)?;
        let filtered = self.apply_filters(request, &base, outer)?;
        if let Some(preamble) = explore.sql("sql_preamble") {
            let preamble = self.sql(preamble, &base)?;
            self.preambles.extend((!self.preambles.contains(&preamble)).then_some(preamble));
        }

        // The joins follow from the fields, and the measures from the joins, so this goes round until they agree.
        let (clauses, joins, increment) = loop {
            let mut clauses = self.clauses(request, &explore, &base, &columns, &filtered)?;
            let increment = self.native_increment(request, &base, &columns, &mut clauses)?;
            let joins = self.joins(&explore, &base)?;
            let (repeated, optional) = joins::effects(&joins, &base.alias);
            if repeated.is_subset(&self.query.repeated) && optional.is_subset(&self.query.optional) {
                break (clauses, joins, increment);
            }
            self.query.repeated.extend(repeated);
            self.query.optional.extend(optional);
        };

        let source = self.source(&explore, &base)?;
        let mut sql = self.spell(&columns, clauses, &source, joins);
        for derived in request.node.all("derived_column") {
            let (value, name) = (self.sql(derived.required("sql")?, &base)?, self.speller.name(&derived.text));
            sql = format!("SELECT *, {value} AS {name} FROM (\n{sql}\n) AS grouped");
            within_limit(&sql)?;
        }
        Ok(Selected { sql, increment })
    }

    fn spell(&self, columns: &[Column], mut clauses: Clauses, source: &str, joins: Vec<Join>) -> String {
        let list =
            clauses.values.iter().zip(columns).map(|(value, it)| format!("{value} AS {}", self.speller.name(&it.name)));
        let mut sql = format!("SELECT\n  {}\nFROM {source}", list.collect::<Vec<_>>().join(",\n  "));
        for join in joins {
            sql.extend((!join.clause.is_empty()).then(|| format!("\n{}", join.clause)));
            clauses.row_tests.extend(join.row_test.and_then(bracketed));
            clauses.group_tests.extend(join.group_test.and_then(bracketed));
        }
        let groups = dimension_positions(columns).collect();
        let lists = [
            ("WHERE", clauses.row_tests, " AND "),
            ("GROUP BY", groups, ", "),
            ("HAVING", clauses.group_tests, " AND "),
        ];
        for (keyword, items, separator) in lists.into_iter().filter(|(_, items, _)| !items.is_empty()) {
            sql += &format!("\n{keyword} {}", items.join(separator));
        }
        sql + &clauses.order
    }

    fn columns(&mut self, request: &Request, base: &Place) -> Outcome<Vec<Column>> {
        let mut columns: Vec<Column> = Vec::new();
        for wanted in &request.columns {
            let field = self.field(&wanted.field, base).map_err(|error| error.at(wanted.at.clone()))?;
            let generated = || self.settings.target.dialect().fit_name(&column_name(&field.full_name()));
            let name = if wanted.value.is_empty() { generated() } else { wanted.value.clone() };
            match columns.iter().find(|column| column.name.eq_ignore_ascii_case(&name)) {
                Some(twin) if twin.field.full_name() == field.full_name() => {}
                Some(_) => {
                    return Err(Diagnostic::new(format!("two columns are called `{name}`")).at(wanted.at.clone()));
                }
                None => columns.push(Column { name, field }),
            }
        }
        if columns.is_empty() {
            return Err(Diagnostic::new(format!("`{}` selects no field", request.node.key)));
        }
        self.query.selected = columns.iter().map(|column| column.field.full_name()).collect();
        Ok(columns)
    }

    /// Makes the request's filters known to Liquid, and gives those that are also conditions on rows.
    fn apply_filters(
        &mut self,
        request: &Request,
        base: &Place,
        outer: Option<&Query>,
    ) -> Outcome<Vec<(Field, Mention)>> {
        let (node, mut wanted) = (&request.node, filters(&request.node)?);
        let binds_all = node.get("bind_all_filters").filter(|_| node.flag("bind_all_filters") == Some(true));
        for binding in node.all("bind_filters").chain(binds_all) {
            let outer =
                outer.ok_or_else(|| binding.error(format!("a persistent table cannot have `{}`", binding.key)))?;
            for Filter { field, expression } in &outer.filters {
                let target = match binding.word("from_field") {
                    Some(from) if from == field => &binding.required("to_field")?.text,
                    None if binding.key == "bind_all_filters" && self.can_filter(field, base) => field,
                    _ => continue,
                };
                wanted.push(Mention::new(target, expression, binding));
            }
        }
        let mut conditions = Vec::new();
        for filter in wanted.into_iter().filter(|filter| !filter.value.trim().is_empty()) {
            let field = self.field(&filter.field, base).map_err(|error| error.at(filter.at.clone()))?;
            self.query.filters.push(Filter { field: field.full_name(), expression: filter.value.clone() });
            let only_for_liquid =
                field.node.key == "parameter" || field.node.key == "filter" && field.node.sql("sql").is_none();
            conditions.extend((!only_for_liquid).then_some((field, filter)));
        }
        Ok(conditions)
    }

    /// Whether the field's view is in the explore, and is not the very table being inlined.
    fn can_filter(&self, full_name: &str, base: &Place) -> bool {
        let alias = full_name.split('.').next().unwrap_or_default();
        let is_inlining = self.place(alias, base).is_ok_and(|place| self.trail.contains(&place.view.text));
        !is_inlining && (alias == base.alias || self.join(alias).is_some())
    }

    fn clauses(
        &mut self,
        request: &Request,
        explore: &Node,
        base: &Place,
        columns: &[Column],
        filtered: &[(Field, Mention)],
    ) -> Outcome<Clauses> {
        let value =
            |column: &Column| self.selected(&column.field).map_err(|error| error.at(column.field.node.at.clone()));
        let values = columns.iter().map(value).collect::<Outcome<_>>()?;
        let (mut row_tests, mut group_tests) = (Vec::new(), Vec::new());
        for (field, filter) in filtered {
            let test = self.condition(field, &filter.value).map_err(|error| error.at(filter.at.clone()))?;
            if field.is_measure() { group_tests.push(test) } else { row_tests.push(test) }
        }
        for (key, tests) in [("sql_always_where", &mut row_tests), ("sql_always_having", &mut group_tests)] {
            tests.extend(explore.sql(key).map(|sql| self.sql(sql, base)).transpose()?.and_then(bracketed));
        }
        if let Some(expression) = request.node.sql("expression_custom_filter") {
            row_tests.push(self.expression(expression, base)?);
        }
        Ok(Clauses { values, row_tests, group_tests, order: self.order(request, base, columns)? })
    }

    /// A table's rows have no order, so sorts matter only to a limit.
    fn order(&mut self, request: &Request, base: &Place, columns: &[Column]) -> Outcome<String> {
        let Some(limit) = request.node.number::<u64>("limit", "a whole number")? else { return Ok(String::new()) };
        let mut keys = Vec::new();
        for sort in request.sorts()? {
            let key = self.sort_key(&sort.field, base, columns).map_err(|error| error.at(sort.at))?;
            keys.push((key, sort.value));
        }
        if keys.is_empty() {
            let is_date =
                |it: &Column| !it.field.is_measure() && it.field.timeframe().and_then(Timeframe::periods).is_some();
            let first = columns.iter().position(is_date).or(columns.iter().position(|it| it.field.is_measure()));
            keys.extend(first.map(|position| ((position + 1).to_string(), "DESC".to_owned())));
        }
        // Ties are broken by the dimensions, so that every build keeps the same rows.
        for position in dimension_positions(columns) {
            if keys.iter().all(|(key, _)| *key != position) {
                keys.push((position, "ASC".to_owned()));
            }
        }
        let keys: Vec<_> = keys.iter().map(|(key, direction)| format!("{key} {direction} NULLS LAST")).collect();
        Ok(format!("\nORDER BY {}\nLIMIT {limit}", keys.join(", ")))
    }

    fn column_order(&mut self, position: usize, columns: &[Column]) -> Outcome<String> {
        let field = &columns[position].field;
        let Some(other) = field.node.word("order_by_field") else { return Ok((position + 1).to_string()) };
        let other = self.field(other, &field.place)?;
        let value = self.selected(&other)?;
        Ok(if other.is_measure() { value } else { format!("MIN({value})") })
    }

    fn sort_key(&mut self, reference: &str, base: &Place, columns: &[Column]) -> Outcome<String> {
        let field = self.field(reference, base);
        let name = field.as_ref().map(Field::full_name).ok();
        match columns.iter().position(|it| Some(it.field.full_name()) == name || it.name == reference) {
            Some(position) => self.column_order(position, columns),
            None if field.as_ref().is_ok_and(|field| !field.is_measure()) => {
                Err(Diagnostic::new(format!("`{reference}` must be among the columns to be sorted by")))
            }
            None => self.value(&field?),
        }
    }
}

fn dimension_positions(columns: &[Column]) -> impl Iterator<Item = String> {
    columns.iter().enumerate().filter(|(_, it)| !it.field.is_measure()).map(|(position, _)| (position + 1).to_string())
}

/// Liquid may leave nothing of a condition.
fn bracketed(test: String) -> Option<String> {
    (!plain(&test).trim().is_empty()).then(|| format!("({test})"))
}
