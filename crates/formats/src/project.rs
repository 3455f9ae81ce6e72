//! A whole project, lowered.

use dripstone_model::{Diagnostic, Graph, UnitTest};
use serde_json::{Map, Value};

use crate::Settings;

pub struct Project {
    pub graph: Graph,
    pub tests: Vec<UnitTest>,
    pub warnings: Vec<Diagnostic>,
}

impl Project {
    pub fn load(settings: &Settings) -> Self {
        let graph = Graph::new(Vec::new(), settings.target.dialect());
        Self { graph, tests: Vec::new(), warnings: settings.warnings.clone() }
    }

    pub fn dataform_graph(&self) -> Map<String, Value> {
        Map::new()
    }
}
