//! Ascend's built-in tests, as queries for the rows at fault.

use std::sync::Arc;

use dripstone_model::{Anchor, Context, Diagnostic, Dialect, Host, Location, Program, Script, Sql, TableName};
use serde_json::Value;

use super::options::{self, is_lenient, named_items, one_of, required, sql_type};
use crate::fields::Fields;

pub struct Check {
    /// What follows the component's name in the assertion's.
    pub label: String,
    pub lenient: bool,
    pub at: Location,
    pub script: Script,
}

/// The table under test.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub table: &'a TableName,
    pub dialect: Dialect,
}

#[derive(Clone, Copy)]
enum Rule {
    NotNull,
    NotEmpty,
    Unique,
    InRange,
    /// An aggregate function whose result must be in the range.
    SummaryInRange(&'static str),
    Compare(&'static str),
    InSet,
    Substring,
    Count(&'static str),
    CountDistinct,
    Schema,
}

const RULES: [(&str, Rule); 21] = [
    ("not_null", Rule::NotNull),
    ("not_empty", Rule::NotEmpty),
    ("unique", Rule::Unique),
    ("combination_unique", Rule::Unique),
    ("in_range", Rule::InRange),
    ("date_in_range", Rule::InRange),
    ("mean_in_range", Rule::SummaryInRange("avg")),
    ("stddev_in_range", Rule::SummaryInRange("stddev_samp")),
    ("greater_than", Rule::Compare(">")),
    ("greater_than_or_equal", Rule::Compare(">=")),
    ("less_than", Rule::Compare("<")),
    ("less_than_or_equal", Rule::Compare("<=")),
    ("in_set", Rule::InSet),
    ("substring_match", Rule::Substring),
    ("count_equal", Rule::Count("=")),
    ("count_greater_than", Rule::Count(">")),
    ("count_greater_than_or_equal", Rule::Count(">=")),
    ("count_less_than", Rule::Count("<")),
    ("count_less_than_or_equal", Rule::Count("<=")),
    ("count_distinct_equal", Rule::CountDistinct),
    ("schema", Rule::Schema),
];

impl Subject<'_> {
    /// Reads `tests`: a list as code gives it, or YAML's map of `columns`, `component` and `schema`.
    pub fn read(self, fields: &mut Fields) -> Vec<Check> {
        match fields.value("tests") {
            Some(map @ Value::Object(_)) => fields.within("tests", map, |tests| {
                let columns = tests.typed("columns", "a map from columns to tests", |it| it.as_object().cloned());
                let mut checks = Vec::new();
                for (column, list) in columns.into_iter().flatten() {
                    checks.extend(tests.within(&column, Value::Null, |at| self.list(at, list, Some(&column))));
                }
                let schema = tests.value("schema").map(|schema| Value::from_iter([("schema", schema)]));
                for list in tests.value("component").into_iter().chain(schema) {
                    checks.extend(self.list(tests, list, None));
                }
                checks
            }),
            Some(list) => fields.within("tests", Value::Null, |tests| self.list(tests, list, None)),
            None => Vec::new(),
        }
    }

    fn list(self, fields: &mut Fields, list: Value, column: Option<&str>) -> Vec<Check> {
        let Some(items) = named_items(list) else {
            fields.report("tests", Diagnostic::new("a test is a name, or a name with its options"));
            return Vec::new();
        };
        let start = fields.locate("tests");
        let read = |(name, given): (String, Value)| {
            let at = start.find(&name);
            fields.within(&name, given, |fields| self.check(&name, column, fields, at))
        };
        items.into_iter().filter_map(read).collect()
    }

    pub fn check(self, name: &str, column: Option<&str>, fields: &mut Fields, at: Location) -> Option<Check> {
        let lenient = is_lenient(fields);
        let rule = one_of(name, &RULES).map_err(|mut error| {
            error.message = format!("there is no test called `{name}`");
            fields.report(name, error.at(at.clone()));
            fields.skip_rest();
        });
        let (columns, script) = match rule.ok()? {
            Rule::Schema => {
                let program = self.schema_check(fields, &at);
                (Vec::new(), Script { program: Some(Arc::new(program)), ..Script::default() })
            }
            rule => {
                let mut columns = options::columns(fields, "columns").unwrap_or_default();
                columns.extend(fields.text("column").or(column.map(str::to_owned)));
                let query = self.query(rule, &columns, fields).map_err(|needed| {
                    fields.report(name, Diagnostic::new(format!("the test `{name}` needs {needed}")).at(at.clone()));
                });
                let anchors = vec![Anchor { offset: 0, line: at.line }];
                (
                    columns,
                    Script { query: Some(Sql { anchors, ..Sql::new(query.ok()?, at.clone()) }), ..Script::default() },
                )
            }
        };
        Some(Check { label: [vec![name.to_owned()], columns].concat().join("_"), lenient, at, script })
    }

    /// The error is what the test lacks.
    fn query(self, rule: Rule, columns: &[String], fields: &mut Fields) -> Result<String, &'static str> {
        let table = self.dialect.table(self.table);
        let quoted: Vec<_> = columns.iter().map(|column| self.dialect.identifier(column)).collect();
        let column = || if let [column] = &quoted[..] { Ok(column) } else { Err("one `column`") };
        let rows = |holds: String| format!("SELECT * FROM {table} WHERE NOT ({holds})");
        let summary = |value: String, holds: String| {
            format!("SELECT * FROM (SELECT {value} AS found FROM {table}) AS summary WHERE NOT ({holds})")
        };
        let mut value = |key| fields.typed(key, "a number or text", |value| self.literal(&value));
        let mut range = |of: &str| {
            let limits = [("min", ">="), ("max", "<=")].into_iter();
            let limits = limits.filter_map(|(key, sign)| Some(format!("{of} {sign} {}", value(key)?)));
            limits.reduce(|low, high| format!("{low} AND {high}")).ok_or("`min` or `max`")
        };
        Ok(match rule {
            Rule::NotNull => rows(format!("{} IS NOT NULL", column()?)),
            Rule::NotEmpty if columns.is_empty() => summary("count(*)".to_owned(), "found > 0".to_owned()),
            Rule::NotEmpty => rows(format!("CAST({} AS {}) <> ''", column()?, self.dialect.type_name("text"))),
            Rule::Unique => {
                let known = quoted.iter().map(|column| format!("{column} IS NOT NULL"));
                let (key, known) = (quoted.join(", "), known.reduce(|a, b| format!("{a} OR {b}")).ok_or("`column`")?);
                format!(
                    "SELECT {key}, count(*) AS copies FROM {table} WHERE {known} GROUP BY {key} HAVING count(*) > 1"
                )
            }
            Rule::InRange => rows(range(column()?)?),
            Rule::SummaryInRange(function) => summary(format!("{function}({})", column()?), range("found")?),
            Rule::Compare(sign) => rows(format!("{} {sign} {}", column()?, value("value").ok_or("`value`")?)),
            Rule::Substring => {
                let part = required(fields, "substring").ok_or("`substring`")?;
                rows(format!("strpos({}, {}) > 0", column()?, self.dialect.literal(&part)))
            }
            Rule::Count(sign) => {
                summary("count(*)".to_owned(), format!("found {sign} {}", value("count").ok_or("`count`")?))
            }
            Rule::CountDistinct => {
                let holds = format!("found = {}", value("count").ok_or("`count`")?);
                summary(format!("count(DISTINCT {})", column()?), holds)
            }
            Rule::InSet | Rule::Schema => {
                let literals = |list: Value| list.as_array()?.iter().map(|it| self.literal(it)).collect();
                let values: Option<Vec<_>> = fields.typed("values", "a list of numbers or texts", literals);
                let values = values.filter(|values| !values.is_empty()).ok_or("`values`")?;
                rows(format!("{} IN ({})", column()?, values.join(", ")))
            }
        })
    }

    fn literal(self, value: &Value) -> Option<String> {
        match value {
            Value::String(text) => Some(self.dialect.literal(text)),
            Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
            _ => None,
        }
    }

    fn schema_check(self, fields: &mut Fields, at: &Location) -> SchemaCheck {
        let is_exact = fields.parsed("match", |text| one_of(text, &[("exact", true), ("ignore_missing", false)]));
        let typed = |(column, kind): (String, String)| (column, sql_type(&kind));
        let mut columns = Vec::new();
        for (column, kind) in fields.text_map("columns").into_iter().map(typed) {
            columns.extend(kind.map_err(|error| fields.report(&column, error)).ok().map(|kind| (column, kind)));
        }
        let table = self.dialect.table(self.table);
        SchemaCheck { table, columns, is_exact: is_exact.unwrap_or(true), dialect: self.dialect, at: at.clone() }
    }
}

struct SchemaCheck {
    table: String,
    columns: Vec<(String, String)>,
    /// The table may have no other columns.
    is_exact: bool,
    dialect: Dialect,
    at: Location,
}

impl Program for SchemaCheck {
    fn run(&self, _: &Context, host: &mut dyn Host) -> Result<Option<Sql>, Diagnostic> {
        let actual = host.columns(&format!("SELECT * FROM {}", self.table))?.unwrap_or_default();
        let mut faults = Vec::new();
        for (name, kind) in &self.columns {
            // The engine knows which spellings mean one type.
            let sample = format!("SELECT CAST(NULL AS {}) AS wanted", self.dialect.type_name(kind));
            let spelt = host.columns(&sample)?.and_then(|mut it| it.pop());
            let unknown = || Diagnostic::new(format!("{} has no type `{kind}`", self.dialect)).at(self.at.clone());
            let (_, wanted) = spelt.ok_or_else(unknown)?;
            let found = actual.iter().find(|(column, _)| column.eq_ignore_ascii_case(name));
            let found = found.map_or("no such column", |(_, found)| found);
            let is_text = |kind: &str| kind == "text" || kind.starts_with("character varying");
            if found != wanted && !(is_text(found) && is_text(&wanted)) {
                faults.push([name.as_str(), kind, found]);
            }
        }
        let is_listed = |name: &str| self.columns.iter().any(|(column, _)| column.eq_ignore_ascii_case(name));
        let extra = actual.iter().filter(|(name, _)| self.is_exact && !is_listed(name));
        faults.extend(extra.map(|(name, found)| [name.as_str(), "no such column", found]));
        let row = |fault: [&str; 3]| {
            let [name, expected, found] = fault.map(|text| self.dialect.literal(text));
            format!("SELECT {name} AS name, {expected} AS expected, {found} AS found")
        };
        let query = faults.into_iter().map(row).reduce(|all, next| format!("{all} UNION ALL {next}"));
        Ok(query.map(|query| Sql::new(query, self.at.clone())))
    }
}
