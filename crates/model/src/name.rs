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
