//! Writes out a query's views and common table expressions until only tables and files are left.

use std::collections::HashSet;
use std::ops::ControlFlow;

use dripstone_engine::{Column, Readable};
use dripstone_model::{Dialect, TableName, tokens};
use sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, Statement, TableAlias, TableAliasColumnDef, TableFactor, VisitorMut,
};

use super::functions::{Class, classify};
use super::parse::parse;
use super::{Catalog, HOLE, Input, Place, Why, hole, holes, walk};

/// With all that is written out. Common table expressions that each use the last one twice would never end.
const MOST_BYTES: usize = 1 << 20;
const READERS: [&str; 8] = [
    "parquet_scan",
    "read_csv",
    "read_csv_auto",
    "read_json",
    "read_json_auto",
    "read_ndjson",
    "read_ndjson_auto",
    "read_parquet",
];

pub(super) struct Expanded {
    pub query: Query,
    /// Of the query and of its views.
    pub words: Vec<String>,
    pub views: Vec<TableName>,
    inputs: Vec<Input>,
    /// The inputs whose columns may be used without being named.
    whole: HashSet<usize>,
}

impl Expanded {
    /// The inputs, with only the columns whose names occur.
    pub(super) fn narrowed(&self) -> Vec<Input> {
        let unquoted = |word: &String| word.trim_matches(['"', '`']).replace("\"\"", "\"").to_lowercase();
        let named: HashSet<_> = self.words.iter().map(unquoted).collect();
        let narrow = |(at, input): (usize, &Input)| {
            let is_whole = self.whole.contains(&at) || named.contains("natural");
            let is_used = |it: &&Column| is_whole || it.name.contains('"') || named.contains(&it.name.to_lowercase());
            let used: Vec<_> = input.columns.iter().filter(is_used).cloned().collect();
            let mut input = input.clone();
            if let Place::Files(_, is_tagged) = &mut input.place {
                *is_tagged &= !named.contains("filename");
            }
            Input { columns: if used.is_empty() { input.columns[..1].to_vec() } else { used }, ..input }
        };
        self.inputs.iter().enumerate().map(narrow).collect()
    }
}

pub(super) fn expand(query: &str, dialect: Dialect, catalog: &mut dyn Catalog) -> Result<Expanded, Why> {
    let mut expander = Expander { dialect, catalog, found: Found::default(), scope: Vec::new(), home: None };
    let mut query = expander.text(query)?;
    _ = walk::edit(&mut query, &mut Unqualifier { tables: &expander.found.qualified, dialect });
    let Found { words, views, inputs, mut whole, aliases, bare, has_row_star, .. } = expander.found;
    // A table's name in place of a column is its whole row.
    whole.extend(aliases.into_iter().filter(|(alias, _)| has_row_star || bare.contains(alias)).map(|(_, at)| at));
    Ok(Expanded { query, words, views, inputs, whole })
}

/// Turns `schema.table.column` into `table.column`, since tables are now known by an alias.
struct Unqualifier<'a> {
    tables: &'a HashSet<(String, String)>,
    dialect: Dialect,
}

impl Unqualifier<'_> {
    fn is_table(&self, schema: Option<&Ident>, name: Option<&Ident>) -> bool {
        schema.zip(name).is_some_and(|(schema, name)| {
            self.tables.contains(&(folded(schema, self.dialect), folded(name, self.dialect)))
        })
    }
}

impl VisitorMut for Unqualifier<'_> {
    type Break = Why;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Why> {
        for item in &mut select.projection {
            if let SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(ObjectName(parts)), _) =
                item
                && let [schema, name] = &parts[..]
                && self.is_table(schema.as_ident(), name.as_ident())
            {
                parts.remove(0);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Why> {
        if let Expr::CompoundIdentifier(parts) = expr
            && parts.len() > 2
            && self.is_table(parts.first(), parts.get(1))
        {
            parts.remove(0);
        }
        ControlFlow::Continue(())
    }
}

/// An identifier as the engine takes it.
pub(super) fn folded(ident: &Ident, dialect: Dialect) -> String {
    match ident.quote_style {
        None if dialect != Dialect::BigQuery => ident.value.to_ascii_lowercase(),
        _ => dialect.fold(&ident.value.replace("\"\"", "\"")),
    }
}

#[derive(Default)]
struct Found {
    words: Vec<String>,
    views: Vec<TableName>,
    inputs: Vec<Input>,
    whole: HashSet<usize>,
    /// The names by which inputs are known, and the names that stand alone in expressions.
    aliases: Vec<(String, usize)>,
    bare: HashSet<String>,
    has_row_star: bool,
    /// The schemas and names of the tables that had no alias.
    qualified: HashSet<(String, String)>,
    bytes: usize,
    depth: usize,
}

/// A common table expression's name, and unless it is recursive its query and the names of its columns.
type Named = (String, Option<(Query, Vec<TableAliasColumnDef>)>);

struct Expander<'a> {
    dialect: Dialect,
    catalog: &'a mut dyn Catalog,
    found: Found,
    /// For each query around this place.
    scope: Vec<Vec<Named>>,
    home: Option<String>,
}

fn flow(outcome: Result<(), Why>) -> ControlFlow<Why> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Expander<'_> {
    type Break = Why;

    fn pre_visit_statement(&mut self, _: &mut Statement) -> ControlFlow<Why> {
        ControlFlow::Break("the query writes to a table".to_owned())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Why> {
        let mut sets = vec![query.body.as_ref()];
        while let Some(set) = sets.pop() {
            match set {
                SetExpr::SetOperation { left, right, .. } => sets.extend([left.as_ref(), right]),
                SetExpr::Table(_) => return ControlFlow::Break("the query uses `TABLE name`".to_owned()),
                _ => {}
            }
        }
        let recursive = query.with.iter().filter(|with| with.recursive).flat_map(|with| &with.cte_tables);
        self.scope.push(recursive.map(|cte| (folded(&cte.alias.name, self.dialect), None)).collect());
        for mut cte in query.with.take_if(|with| !with.recursive).into_iter().flat_map(|with| with.cte_tables) {
            walk::edit(&mut cte.query, self)?;
            let named = (folded(&cte.alias.name, self.dialect), Some((*cte.query, cte.alias.columns)));
            if let Some(names) = self.scope.last_mut() {
                names.push(named);
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Why> {
        self.scope.pop();
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Why> {
        if select.projection.is_empty() || select.projection.iter().any(is_star) {
            let mut tables: Vec<_> = select.from.iter().collect();
            while let Some(table) = tables.pop() {
                for factor in [&table.relation].into_iter().chain(table.joins.iter().map(|join| &join.relation)) {
                    match factor {
                        TableFactor::NestedJoin { table_with_joins, .. } => tables.push(table_with_joins),
                        TableFactor::Derived { .. } => {}
                        other => self.found.whole.extend(holes(&other.to_string())),
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Why> {
        match expr {
            Expr::Identifier(ident) => _ = self.found.bare.insert(ident.value.to_lowercase()),
            Expr::Wildcard(_) | Expr::QualifiedWildcard(..) => self.found.has_row_star = true,
            Expr::CompoundIdentifier(parts) => self.found.bare.extend(parts.last().map(|it| it.value.to_lowercase())),
            Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) => {
                let counts_rows = name.to_string().eq_ignore_ascii_case("count") && list.to_string() == "*";
                self.found.has_row_star |= !counts_rows && list.args.iter().any(|it| value_of(it).is_none());
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Why> {
        flow(self.factor(factor))
    }
}

pub(super) fn is_star(item: &SelectItem) -> bool {
    matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..))
}

fn value_of(argument: &FunctionArg) -> Option<&Expr> {
    let (FunctionArg::Named { arg, .. } | FunctionArg::ExprNamed { arg, .. } | FunctionArg::Unnamed(arg)) = argument;
    if let FunctionArgExpr::Expr(expr) = arg { Some(expr) } else { None }
}

/// The paths in a reader's first argument, if they are constants.
fn paths(argument: &Expr) -> Option<Vec<String>> {
    match argument {
        Expr::Value(value) => Some(vec![value.value.clone().into_string()?.replace("''", "'")]),
        Expr::Array(array) => array.elem.iter().map(paths).collect::<Option<Vec<_>>>().map(|all| all.concat()),
        _ => None,
    }
}

impl Expander<'_> {
    fn text(&mut self, text: &str) -> Result<Query, Why> {
        let mut query = parse(text, self.dialect)?;
        self.found.words.extend(tokens::words(text, self.dialect));
        walk::edit(&mut query, self).break_value().map_or(Ok(query), Err)
    }

    fn factor(&mut self, factor: &mut TableFactor) -> Result<(), Why> {
        let (name, alias, args) = match factor {
            TableFactor::Table { name, alias, args, version: None, sample: None, inheritance: None, .. } => {
                (name, alias, args)
            }
            TableFactor::Derived { sample: None, .. } | TableFactor::NestedJoin { .. } | TableFactor::UNNEST { .. } => {
                return Ok(());
            }
            TableFactor::Function { name, .. } => return gives_rows(name),
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => {
                self.found.has_row_star = true;
                return Ok(());
            }
            _ => return Err("the query reads a sample, a past version or a part of a table".to_owned()),
        };
        let parts: Vec<_> = name.0.iter().filter_map(|part| part.as_ident()).cloned().collect();
        let last = parts.last().cloned().ok_or("a table's name is computed")?;
        let mut known_as =
            alias.clone().unwrap_or(TableAlias { explicit: true, name: last.clone(), columns: Vec::new(), at: None });

        let input = if let Some(arguments) = args {
            if parts.len() > 1 || !READERS.contains(&last.value.to_lowercase().as_str()) {
                return gives_rows(name);
            }
            if walk::has_expr(&arguments.args, |expr| matches!(expr, Expr::Function(_))) {
                return Err(format!("an argument of `{name}()` is computed"));
            }
            let patterns = arguments.args.first().and_then(value_of).and_then(paths);
            let call = format!("{name}({})", crate::plan::list(&arguments.args, ToString::to_string));
            self.files(call, patterns.ok_or_else(|| format!("the path in `{name}()` is computed"))?)?
        } else {
            let mut names: Vec<_> = parts.iter().map(|part| folded(part, self.dialect)).collect();
            let mut in_scope = self.scope.iter().flatten().rev().filter(|_| names.len() == 1);
            match in_scope.find(|(name, _)| *name == names[0]).map(|(_, named)| named.clone()) {
                Some(None) => return Ok(()),
                Some(Some((query, columns))) => return self.derive(factor, query, known_as, columns),
                None => {}
            }
            let table = TableName { name: names.pop().unwrap_or_default(), schema: names.pop(), database: names.pop() };
            let found = self.catalog.find(&table, self.home.as_deref());
            let full = found.iter().filter(|_| alias.is_none()).map(|(table, _)| table.folded(self.dialect));
            self.found.qualified.extend(full.filter_map(|table| Some((table.schema?, table.name))));
            match found {
                Some((table, Readable::Table(stored))) => {
                    let (sql, columns) = (self.dialect.table(&table), stored.columns.clone());
                    Input { sql, place: Place::Table(table, stored), columns }
                }
                Some((view, Readable::View { query, columns })) => {
                    let query = self.view(view, &query)?;
                    let name = |name: &String| TableAliasColumnDef::from_name(self.dialect.identifier(name));
                    return self.derive(factor, query, known_as, columns.iter().map(name).collect());
                }
                Some((table, Readable::Opaque(why))) => return Err(format!("`{table}` {why}")),
                None if self.dialect == Dialect::DuckDb && parts.len() == 1 && last.value.contains('.') => {
                    let stem = last.value.rsplit('/').next().and_then(|file| file.split('.').next()).unwrap_or("_");
                    known_as.name =
                        alias.as_ref().map_or(Ident::new(self.dialect.identifier(stem)), |it| it.name.clone());
                    self.files(last.to_string(), vec![last.value.replace("''", "'")])?
                }
                None => return Err(format!("changes in `{name}` cannot be followed")),
            }
        };

        if input.columns.is_empty() {
            return Err(format!("`{name}` has no columns"));
        }
        let inputs = &mut self.found.inputs;
        let at = inputs.iter().position(|it| it.sql == input.sql).unwrap_or(inputs.len());
        inputs.extend((at == inputs.len()).then_some(input));
        self.found.aliases.push((known_as.name.value.to_lowercase(), at));
        self.found.whole.extend((!known_as.columns.is_empty()).then_some(at));
        (*name, *alias, *args) = (ObjectName::from(vec![Ident::new(hole(at))]), Some(known_as), None);
        Ok(())
    }

    fn files(&mut self, sql: String, patterns: Vec<String>) -> Result<Input, Why> {
        if let Some(remote) = patterns.iter().find_map(|pattern| pattern.split_once("://")) {
            return Err(format!("changes in files read by {} cannot be followed", remote.0));
        }
        if let Some(known) = self.found.inputs.iter().find(|it| it.sql == sql) {
            return Ok(known.clone());
        }
        let columns = self.catalog.describe(&format!("SELECT * FROM {sql}")).filter(|_| !sql.contains(HOLE));
        let columns = columns.ok_or_else(|| format!("changes in `{}` cannot be followed", patterns.join(", ")))?;
        let is_tagged = !columns.iter().any(|column| column.name.eq_ignore_ascii_case("filename"))
            && !sql.to_lowercase().contains("filename");
        Ok(Input { sql, place: Place::Files(patterns, is_tagged), columns })
    }

    fn view(&mut self, view: TableName, text: &str) -> Result<Query, Why> {
        self.found.depth += 1;
        if self.found.depth > 20 {
            return Err("its views nest too deeply to analyse".to_owned());
        }
        let outer = (std::mem::take(&mut self.scope), std::mem::replace(&mut self.home, view.schema.clone()));
        let query = self.text(text);
        (self.scope, self.home) = outer;
        self.found.depth -= 1;
        self.found.views.extend((!self.found.views.contains(&view)).then_some(view));
        query
    }

    /// Puts a query in place of its name.
    fn derive(
        &mut self,
        factor: &mut TableFactor,
        query: Query,
        mut alias: TableAlias,
        columns: Vec<TableAliasColumnDef>,
    ) -> Result<(), Why> {
        self.found.bytes += query.to_string().len();
        if self.found.bytes > MOST_BYTES {
            return Err("the query is too long to analyse, with its views and CTEs written out".to_owned());
        }
        alias.columns.extend(columns.into_iter().skip(alias.columns.len()));
        *factor = TableFactor::Derived { lateral: false, subquery: Box::new(query), alias: Some(alias), sample: None };
        Ok(())
    }
}

fn gives_rows(name: &ObjectName) -> Result<(), Why> {
    match classify(&name.to_string().to_lowercase(), 0) {
        Class::Expanding => Ok(()),
        _ => Err(format!("`{name}()` is not known to be deterministic")),
    }
}
