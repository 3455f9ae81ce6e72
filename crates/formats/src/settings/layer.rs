use std::collections::BTreeMap;

/// The settings that a flag, an environment or a file can each give.
#[derive(Debug, Clone, Default)]
pub struct Layer {
    pub database: Option<String>,
    pub schema: Option<String>,
    pub assertion_schema: Option<String>,
    pub location: Option<String>,
    pub database_suffix: Option<String>,
    pub schema_suffix: Option<String>,
    pub table_prefix: Option<String>,
    pub credentials: Option<String>,
    pub vars: BTreeMap<String, String>,
}

impl Layer {
    /// Fills the gaps from `lower`.
    pub fn over(self, lower: Self) -> Self {
        Self {
            database: self.database.or(lower.database),
            schema: self.schema.or(lower.schema),
            assertion_schema: self.assertion_schema.or(lower.assertion_schema),
            location: self.location.or(lower.location),
            database_suffix: self.database_suffix.or(lower.database_suffix),
            schema_suffix: self.schema_suffix.or(lower.schema_suffix),
            table_prefix: self.table_prefix.or(lower.table_prefix),
            credentials: self.credentials.or(lower.credentials),
            vars: lower.vars.into_iter().chain(self.vars).collect(),
        }
    }
}
