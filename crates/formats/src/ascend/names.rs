//! Which table a `ref` means.

use dripstone_model::{Diagnostic, TableName};

use super::Component;
use super::options::Ref;
use crate::catalog::Catalog;

pub struct Names {
    components: Vec<Known>,
    catalog: Catalog,
}

struct Known {
    flow: String,
    /// Its own, and its function's.
    names: Vec<String>,
    table: TableName,
    is_application: bool,
}

impl Names {
    pub fn new(components: &[Component], catalog: &Catalog) -> Self {
        let known = |component: &Component| Known {
            flow: component.flow.name.clone(),
            names: [component.declared.name.as_str()].into_iter().chain(component.function()).map(Into::into).collect(),
            table: component.table.clone(),
            is_application: component.is_application(),
        };
        Self { components: components.iter().filter(|it| !it.is_test).map(known).collect(), catalog: catalog.clone() }
    }

    /// Looks in the flow, by file and then by function, and then among all of the project's tables.
    pub fn resolve(&self, wanted: &Ref, from: &str) -> Result<TableName, Diagnostic> {
        let Ref { name, at, .. } = wanted;
        let flow = wanted.flow.as_deref().unwrap_or(from);
        let in_flow = || self.components.iter().filter(|known| schema(&known.flow) == schema(flow));
        let own =
            in_flow().find(|known| known.names[0] == *name).or_else(|| in_flow().find(|it| it.names.contains(name)));
        if let Some(known) = own {
            return Ok(known.table.clone());
        }
        let elsewhere = TableName { database: None, schema: wanted.flow.as_deref().map(schema), name: name.clone() };
        let entries = self.catalog.entries();
        let found: Vec<_> = self.catalog.find(&elsewhere).map(|entry| &entries[entry]).collect();
        let error = match (&found[..], in_flow().find(|known| known.is_application)) {
            // It may be one of the components that the application would generate, which then holds this one back.
            (_, Some(application)) if found.len() != 1 => return Ok(application.table.clone()),
            ([only], _) => return Ok(only.table.clone()),
            ([], _) => Diagnostic::new(format!("there is no component `{name}` in the flow `{flow}`"))
                .suggest(name, entries.iter().map(|entry| entry.declared.name.as_str())),
            _ => {
                let all: Vec<_> = found.iter().map(|entry| entry.declared.to_string()).collect();
                Diagnostic::new(format!("`{name}` could be any of {}", all.join(", "))).hint("say which with `flow=`")
            }
        };
        Err(error.at(at.clone()))
    }
}

pub fn schema(flow: &str) -> String {
    flow.replace('-', "_")
}
