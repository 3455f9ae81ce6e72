//! Python components, read and run by a pool of worker processes.

mod environment;
mod program;
mod runtime;
mod worker;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use dripstone_model::{Diagnostic, Location, SourceFile};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::source;
use environment::{Environment, OPTIONAL};
pub use program::{Call, PythonComponent};
use worker::{Exception, Listener, Question, Worker};

const READING_LIMIT: Duration = Duration::from_secs(60);

/// A decorated function.
#[derive(Deserialize)]
pub struct Declared {
    pub role: String,
    pub function: String,
    pub line: usize,
    pub options: Value,
    pub fingerprint: String,
}

pub struct Python {
    project: PathBuf,
    environment: Environment,
    /// Why the environment could not be made, so that each model does not try again.
    broken: Mutex<Option<Diagnostic>>,
    /// Each with its interpreter. A worker is started only when all others are busy.
    idle: Mutex<Vec<(PathBuf, Worker)>>,
}

impl Python {
    /// Starts nothing yet. `files` are all of the project's Python.
    pub fn new(project: &Path, pip_packages: &[String], files: &[Arc<SourceFile>]) -> Arc<Self> {
        let is_mentioned = |name: &&str| files.iter().any(|file| file.text.contains(name));
        let mentioned: Vec<_> = OPTIONAL.into_iter().filter(is_mentioned).collect();
        let environment = Environment::choose(project, pip_packages, &mentioned);
        Arc::new(Self { project: project.to_owned(), environment, broken: Mutex::default(), idle: Mutex::default() })
    }

    /// Packages are installed only for a file whose decorators cannot be read without importing it.
    pub fn describe(&self, file: &Arc<SourceFile>, notes: &mut Vec<Diagnostic>) -> Result<Vec<Declared>, Diagnostic> {
        let at = Location::new(file, 1);
        let ask = |python: PathBuf, may_import: bool| {
            let request = json!({ "describe": { "path": file.path, "text": file.text, "may_import": may_import } });
            let mut printed = Printed::default();
            let reply = self.request::<Option<Vec<Declared>>>(python, &request, READING_LIMIT, &at, &mut printed);
            reply.map_err(|error| match printed.0.last() {
                Some(line) => error.hint(format!("its last output was: {line}")),
                None => error,
            })
        };
        if let Some(declared) = ask(self.environment.any(), self.environment.ready().is_some())? {
            return Ok(declared);
        }
        let mut printed = Printed::default();
        let python = self.prepare(&mut printed).map_err(|error| error.at(at.clone()));
        notes.extend(printed.0.into_iter().map(Diagnostic::new));
        Ok(ask(python?, true)?.unwrap_or_default())
    }

    fn prepare(&self, listener: &mut dyn Listener) -> Result<PathBuf, Diagnostic> {
        let mut broken = self.broken.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(error) = &*broken {
            return Err(error.clone());
        }
        let python = self.environment.prepare(listener);
        *broken = python.clone().err().filter(|_| !listener.is_cancelled());
        python
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(PathBuf, Worker)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn request<T: DeserializeOwned>(
        &self,
        python: PathBuf,
        request: &Value,
        limit: Duration,
        at: &Location,
        listener: &mut dyn Listener,
    ) -> Result<T, Diagnostic> {
        let spare = {
            let mut idle = self.idle();
            idle.retain_mut(|(interpreter, worker)| *interpreter == python && worker.is_alive());
            idle.pop()
        };
        let mut exchange = |spare: Option<(PathBuf, Worker)>| {
            let mut worker = spare.map_or_else(|| Worker::start(&python, &self.project), |(_, worker)| Ok(worker))?;
            let reply = worker.request(request, limit, listener)?;
            self.idle().push((python.clone(), worker));
            serde_json::from_value(reply.map_err(|exception| self.explain(exception, at))?)
                .map_err(|error| Diagnostic::new(format!("Python sent a garbled reply: {error}")))
        };
        exchange(spare).map_err(|error| error.at(at.clone()))
    }

    /// Placed at the innermost of the user's lines.
    fn explain(&self, exception: Exception, component: &Location) -> Diagnostic {
        const CALLERS_SHOWN: usize = 5;
        let Exception { message, hint, mut frames } = exception;
        frames.dedup();
        let place = frames.pop().map(|(path, line)| match path == component.file.path {
            true => Location::new(&component.file, line),
            false => source::read(&self.project, &path)
                .map_or_else(|_| source::unshown(&path, line), |file| Location::new(&file, line)),
        });
        let callers = frames.iter().rev().take(CALLERS_SHOWN).map(|(path, line)| format!("called from {path}:{line}"));
        callers.chain(hint).fold(Diagnostic::new(message).at(place), Diagnostic::hint)
    }
}

/// Listens while the project is read, when there is neither a log nor a warehouse.
#[derive(Default)]
struct Printed(Vec<String>);

impl Listener for Printed {
    fn log(&mut self, line: &str) {
        self.0 = vec![line.to_owned()];
    }

    fn is_cancelled(&self) -> bool {
        false
    }

    fn answer(&mut self, _: Question) -> Result<Value, Diagnostic> {
        Err(Diagnostic::new("the warehouse cannot be used while the project is being read"))
    }
}
