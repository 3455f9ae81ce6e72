use std::fmt;

use serde::Serialize;

use crate::Dialect;

/// A table's name, unquoted.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct TableName {
    /// Only on engines whose names have three parts.
    pub database: Option<String>,
    pub schema: Option<String>,
    pub name: String,
}

impl TableName {
    pub fn new(schema: impl Into<String>, name: impl Into<String>) -> Self {
        Self { database: None, schema: Some(schema.into()), name: name.into() }
    }

    pub fn bare(name: impl Into<String>) -> Self {
        Self { database: None, schema: None, name: name.into() }
    }

    pub fn parts(&self) -> impl Iterator<Item = &str> {
        [self.database.as_deref(), self.schema.as_deref(), Some(self.name.as_str())].into_iter().flatten()
    }

    /// Equal for two names exactly when the engine takes them for one table.
    pub fn folded(&self, dialect: Dialect) -> Self {
        let fold = |part: &Option<String>| part.as_deref().map(|part| dialect.fold(part));
        Self { database: fold(&self.database), schema: fold(&self.schema), name: dialect.fold(&self.name) }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.parts().collect::<Vec<_>>().join("."))
    }
}

/// A table's name as a person types it in an argument: `orders`, `sales."Q1 plan"`, `` `my-project.sales.orders` ``.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TypedName {
    /// Each with whether it was quoted.
    parts: Vec<(String, bool)>,
    backticked: bool,
}

impl TypedName {
    /// `None` for anything else, such as a query.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut parts, mut quote) = (vec![(String::new(), false)], None);
        let mut chars = text.trim().chars().peekable();
        while let Some(c) = chars.next() {
            let (part, quoted) = parts.last_mut()?;
            match (c, quote) {
                ('"', Some('"')) if chars.next_if_eq(&'"').is_some() => part.push('"'),
                ('"' | '`', None) => quote = Some(c),
                _ if quote == Some(c) => quote = None,
                ('.', None | Some('`')) => parts.push((String::new(), false)),
                _ if quote.is_some() || c.is_alphanumeric() || "_-$".contains(c) => {
                    part.push(c);
                    *quoted |= quote.is_some();
                }
                _ => return None,
            }
        }
        let is_whole = quote.is_none() && parts.len() <= 3 && parts.iter().all(|(part, _)| !part.is_empty());
        is_whole.then(|| Self { parts, backticked: text.contains('`') })
    }

    /// Whether it is spelt as only BigQuery's names are, so that a first of three parts is a cloud project.
    pub fn is_bigquery(&self) -> bool {
        self.backticked || self.parts[0].0.contains('-')
    }

    /// With the letter case as typed.
    pub fn exact(&self) -> TableName {
        self.spelt(|part, _| part.to_owned())
    }

    /// As the engine would read it in a statement.
    pub fn as_sql(&self, dialect: Dialect) -> TableName {
        self.spelt(
            |part, quoted| {
                if quoted || dialect != Dialect::Postgres { part.to_owned() } else { part.to_ascii_lowercase() }
            },
        )
    }

    fn spelt(&self, spell: impl Fn(&str, bool) -> String) -> TableName {
        let mut parts = self.parts.iter().rev().map(|(part, quoted)| spell(part, *quoted));
        TableName { name: parts.next().unwrap_or_default(), schema: parts.next(), database: parts.next() }
    }
}
