//! What the server is given: a way to read the project, and what comes of that.

use std::path::{Path, PathBuf};

use dripstone_engine::Access;
use dripstone_model::{Diagnostic, Graph, Secrets, Target};
use dripstone_refresh::{Cancellation, Event, Observer, Options};

pub trait Workspace: Send + Sync {
    fn folder(&self) -> &Path;

    /// Reads the files as they are now. A broken model is no error here, but broken settings are.
    fn load(&self) -> Result<Project, Vec<Diagnostic>>;

    /// Hears what jobs do, for the terminal.
    fn echo(&self, event: Event);
}

type MakeOptions = dyn for<'a> Fn(Access, Vec<String>, Cancellation, Observer<'a>) -> Options<'a> + Send + Sync;

pub struct Project {
    pub folder: PathBuf,
    pub graph: Graph,
    pub warnings: Vec<Diagnostic>,
    pub secrets: Secrets,
    pub target: Target,
    /// The target as it is best shown.
    pub target_name: String,
    pub environment: Option<String>,
    /// How many models to refresh at once.
    pub jobs: usize,
    /// For opening the target to write to these schemas, or to read.
    pub options: Box<MakeOptions>,
}

impl Project {
    /// The target's file, if it is one. Only one process can write it, and that process can open it only once.
    pub(crate) fn file(&self) -> Option<&PathBuf> {
        if let Target::DuckDb(path) = &self.target { Some(path) } else { None }
    }
}
