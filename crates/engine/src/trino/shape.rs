//! The structure of a type as Trino or DuckDB spells it.

use dripstone_model::Dialect;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Shape {
    Plain(String),
    List(Box<Shape>),
    Map(Box<Shape>, Box<Shape>),
    /// A field without a name is called after its place.
    Row(Vec<(String, Shape)>),
}

/// Splits at the commas that are in no brackets or quotes.
fn items(list: &str) -> Vec<&str> {
    let (mut depth, mut quoted) = (0, false);
    let is_comma = |c: char| {
        quoted ^= c == '"';
        depth += i32::from(c == '(' && !quoted) - i32::from(c == ')' && !quoted);
        c == ',' && depth == 0 && !quoted
    };
    list.split(is_comma).map(str::trim).collect()
}

fn field(place: usize, text: &str) -> (String, Shape) {
    let mut quoted = false;
    let ends_name = |c: char| {
        quoted ^= c == '"';
        !quoted && matches!(c, ' ' | '(')
    };
    let continues_type = |rest: &str| ["with ", "day ", "year "].iter().any(|it| rest.to_lowercase().starts_with(it));
    match text.find(ends_name).map(|end| text.split_at(end)) {
        Some((name, rest)) if rest.starts_with(' ') && !continues_type(&rest[1..]) => {
            let unquoted = name.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
            (unquoted.map_or(name.to_owned(), |name| name.replace("\"\"", "\"")), Shape::parse(&rest[1..]))
        }
        _ => (format!("field{place}"), Shape::parse(text)),
    }
}

impl Shape {
    pub(super) fn parse(sql: &str) -> Self {
        if let Some((element, _)) = sql.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
            return Self::List(Box::new(Self::parse(element)));
        }
        let (name, inner) = sql.strip_suffix(')').and_then(|rest| rest.split_once('(')).unwrap_or_default();
        match (name.to_lowercase().as_str(), &items(inner)[..]) {
            ("array", [element]) => Self::List(Box::new(Self::parse(element))),
            ("map", [key, value]) => Self::Map(Box::new(Self::parse(key)), Box::new(Self::parse(value))),
            ("row" | "struct", fields) => Self::Row(fields.iter().enumerate().map(|(at, it)| field(at, it)).collect()),
            _ => Self::Plain(sql.to_owned()),
        }
    }

    /// The same structure in Trino's spelling or DuckDB's, around the types that `plain` gives.
    pub(super) fn spell(&self, dialect: Dialect, plain: &mut dyn FnMut(&str) -> String) -> String {
        let is_trino = dialect == Dialect::Trino;
        match self {
            Self::Plain(sql) => plain(sql),
            Self::List(element) if is_trino => format!("array({})", element.spell(dialect, plain)),
            Self::List(element) => format!("{}[]", element.spell(dialect, plain)),
            Self::Map(key, value) => format!("map({}, {})", key.spell(dialect, plain), value.spell(dialect, plain)),
            Self::Row(fields) => {
                let field =
                    |(name, it): &(String, Self)| format!("{} {}", dialect.identifier(name), it.spell(dialect, plain));
                let fields: Vec<_> = fields.iter().map(field).collect();
                format!("{}({})", if is_trino { "row" } else { "struct" }, fields.join(", "))
            }
        }
    }

    pub(super) fn has(&self, is_wanted: &dyn Fn(&str) -> bool) -> bool {
        match self {
            Self::Plain(sql) => is_wanted(sql),
            Self::List(element) => element.has(is_wanted),
            Self::Map(key, value) => key.has(is_wanted) || value.has(is_wanted),
            Self::Row(fields) => fields.iter().any(|(_, field)| field.has(is_wanted)),
        }
    }
}
