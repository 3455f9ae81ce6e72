//! A whole project, lowered.

use dripstone_model::{Diagnostic, Graph, Secrets, UnitTest};
use serde_json::{Map, Value};

use crate::catalog::Catalog;
use crate::front::{Reader, Remarks};
use crate::{Settings, ascend, foreign, local_rows, lookml, rill, sqlx};

const READERS: [Reader; 3] = [rill::read, lookml::read, ascend::read];

pub struct Project {
    pub graph: Graph,
    pub tests: Vec<UnitTest>,
    pub warnings: Vec<Diagnostic>,
    pub secrets: Secrets,
    sqlx: sqlx::Actions,
}

impl Project {
    /// Never fails: each error belongs to a model or a test, and holds back only what depends on that.
    pub fn load(settings: &Settings) -> Self {
        let mut remarks = Remarks { warnings: settings.warnings.clone(), ..Remarks::default() };
        let fronts: Vec<_> = READERS.iter().filter_map(|read| read(settings, &mut remarks)).collect();
        let mut catalog = Catalog::default();
        fronts.iter().for_each(|front| front.declare(&mut catalog));

        // SQLX cannot say what it defines without running, and pastes others' names into its SQL as it does.
        let sqlx = sqlx::Actions::load(settings, catalog.clone(), &mut remarks.warnings);
        let mut models: Vec<_> = sqlx.models().collect();
        models.iter().for_each(|model| catalog.add(&model.declared, &model.table, true));
        for front in fronts {
            models.extend(front.lower(settings, &catalog, &mut remarks));
        }
        models.iter_mut().for_each(|model| model.settle_auto(settings.auto));
        rill::guard_dependants(&mut models);
        let mut tests = sqlx.tests();
        foreign::mark(settings, &mut models, &mut tests);
        local_rows::stand_in(settings, &mut models, &mut remarks.warnings);
        let Remarks { warnings, secrets } = remarks;
        Self { graph: Graph::new(models, settings.target.dialect()), tests, warnings, secrets, sqlx }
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
