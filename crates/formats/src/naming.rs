//! From the name that a project gives a table to its name in the target.

use dripstone_model::{Diagnostic, Dialect, TableName};

use crate::Settings;

/// Who chose a name, which decides what may be done to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    /// The user, for something that Dripstone builds.
    Chosen,
    /// Dripstone; or the user, for something that never becomes a table.
    Generated,
    /// Someone else, so it takes no prefix or suffix.
    External,
}

impl Settings {
    /// The name in the target. It is given even with an error, so that references to it still resolve.
    pub(crate) fn physical(&self, declared: &TableName, naming: Naming, errors: &mut Vec<Diagnostic>) -> TableName {
        let (engine, layer) = (self.target.dialect(), &self.effective);
        let mut table = declared.clone();
        if naming != Naming::External {
            for (part, suffix) in
                [(&mut table.database, &layer.database_suffix), (&mut table.schema, &layer.schema_suffix)]
            {
                if let (Some(part), Some(suffix)) = (part, suffix) {
                    *part = format!("{part}_{suffix}");
                }
            }
            if let Some(prefix) = &layer.table_prefix {
                table.name = format!("{prefix}_{}", table.name);
            }
        }
        if naming == Naming::Generated {
            table.name = engine.fit_name(&table.name);
        }

        if let (Dialect::Postgres, Some(database), Some(connected)) =
            (self.dialect, &table.database, &self.connected_database)
            && database != connected
            && naming != Naming::Generated
        {
            let message =
                format!("`{}` is in the database `{database}`, but the target is `{connected}`", declared.name);
            errors.push(Diagnostic::new(message).hint("PostgreSQL cannot reach other databases: remove `database`"));
        }
        if matches!(
            (engine, self.dialect),
            (Dialect::DuckDb | Dialect::Postgres, _) | (Dialect::Trino, Dialect::BigQuery)
        ) {
            table.database = None;
        }
        for part in table.parts().filter(|part| part.len() > engine.name_limit()) {
            let limit = engine.name_limit();
            errors.push(Diagnostic::new(format!("the name `{part}` is longer than {engine}'s limit of {limit} bytes")));
        }
        table
    }
}
