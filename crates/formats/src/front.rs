//! How a format joins the graph. Formats refer to each other's tables, so each first says what it defines.

use dripstone_model::{Diagnostic, Model, Secrets};

use crate::Settings;
use crate::catalog::Catalog;

/// What a format has to say besides its models.
#[derive(Default)]
pub struct Remarks {
    pub warnings: Vec<Diagnostic>,
    pub secrets: Secrets,
}

/// A format's files, read but not yet linked.
pub trait Front {
    fn declare(&self, catalog: &mut Catalog);

    /// `catalog` holds the tables of every format.
    fn lower(self: Box<Self>, settings: &Settings, catalog: &Catalog, remarks: &mut Remarks) -> Vec<Model>;
}

/// Reads a format's files. `None`, quickly, if the project has none.
pub type Reader = fn(&Settings, &mut Remarks) -> Option<Box<dyn Front>>;
