//! A whole project, lowered.

use dripstone_model::{Diagnostic, Graph, Model, UnitTest};
use serde_json::{Map, Value};

use crate::catalog::Catalog;
use crate::{Settings, sqlx};

pub struct Project {
    pub graph: Graph,
    pub tests: Vec<UnitTest>,
    pub warnings: Vec<Diagnostic>,
    sqlx: sqlx::Actions,
}

impl Project {
    /// Never fails: each error belongs to a model or a test, and holds back only what depends on that.
    pub fn load(settings: &Settings) -> Self {
        let mut warnings = settings.warnings.clone();
        let mut models: Vec<Model> = Vec::new();
        // SQLX comes after any other format, since it pastes names into its SQL as it loads.
        let sqlx = sqlx::Actions::load(settings, Catalog::of(&models), &mut warnings);
        models.extend(sqlx.models());
        Self { graph: Graph::new(models, settings.target.dialect()), tests: sqlx.tests(), warnings, sqlx }
    }

    /// The SQLX actions under the keys of `dataform compile --json`.
    pub fn dataform_graph(&self) -> Map<String, Value> {
        let mut errors = self.graph.errors();
        for error in self.tests.iter().flat_map(|test| &test.errors) {
            if !errors.contains(&error) {
                errors.push(error);
            }
        }
        self.sqlx.dataform_graph(&errors)
    }
}
