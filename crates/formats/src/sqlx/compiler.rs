//! Compiles a project in Dataform's order: includes, `actions.yaml`, definitions, then every action's callbacks.

use std::cell::{RefCell, RefMut};
use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use dripstone_model::{Diagnostic, Location, Sql};
use rquickjs::{Context, Runtime};

use super::action::{Action, Pass};
use super::config::Type;
use super::host::{self, Site, State};
use super::interpreter::Interpreter;
use super::limits::{self, Clock};
use super::modules::Module;
use super::registry::Registry;
use super::{Files, actions_yaml};
use crate::catalog::Catalog;
use crate::{Settings, source};

/// Nearly all that compiling allocates is needed to the end, so early collections are wasted.
const FIRST_COLLECTION: usize = 64 << 20;

pub type Compiled = rquickjs::Result<(Registry, Vec<Diagnostic>)>;

/// Delivers the actions and the warnings before freeing the interpreter, which takes a while.
pub fn compile(
    settings: &Arc<Settings>,
    files: &Files,
    catalog: Catalog,
    clock: Arc<Clock>,
    deliver: &dyn Fn(Compiled),
) {
    let state = Rc::new(RefCell::new(State {
        settings: Arc::clone(settings),
        is_dataform_2: files.is_dataform_2,
        registry: Registry::new(catalog),
        traces: Default::default(),
        templates: Vec::new(),
        read_ahead: None,
        current: None,
        spliced: Vec::new(),
        faults: Vec::new(),
        reported: Vec::new(),
        warnings: Vec::new(),
        logged: 0,
    }));
    let run = || {
        let runtime = Runtime::new()?;
        runtime.set_memory_limit(limits::MEMORY_MIB << 20);
        runtime.set_max_stack_size(limits::STACK_MIB << 20);
        runtime.set_gc_threshold(FIRST_COLLECTION);
        let watched = Arc::clone(&clock);
        runtime.set_interrupt_handler(Some(Box::new(move || watched.should_interrupt())));
        Context::full(&runtime)?.with(|ctx| {
            let js = Interpreter::start(ctx, Rc::clone(&state), &clock)?;
            Compiler { js, settings, builders: Vec::new(), described: 0 }.run(files);
            let mut state = state.borrow_mut();
            let registry = std::mem::replace(&mut state.registry, Registry::new(Catalog::default()));
            deliver(Ok((registry, std::mem::take(&mut state.warnings))));
            Ok(())
        })
    };
    run().unwrap_or_else(|error| deliver(Err(error)));
}

/// An action's counterpart in JavaScript.
#[derive(Clone, Copy)]
struct Builder {
    /// Its position in JavaScript's list.
    handle: usize,
    /// Its position in the registry.
    action: usize,
    /// How many changes to its config have been read.
    changes: usize,
    template: Option<usize>,
}

/// What loading one file did.
struct Loaded<'a> {
    path: &'a str,
    handles: Range<usize>,
    errors: Vec<Diagnostic>,
}

struct Compiler<'a, 'js> {
    js: Interpreter<'a, 'js>,
    settings: &'a Settings,
    /// Those whose callbacks are to run, in order of `action`.
    builders: Vec<Builder>,
    /// How many of JavaScript's actions the registry has.
    described: usize,
}

impl Compiler<'_, '_> {
    fn state(&self) -> RefMut<'_, State> {
        self.js.state.borrow_mut()
    }

    fn count(&self) -> usize {
        self.js.call("count", ()).unwrap_or(self.described)
    }

    fn run(mut self, files: &Files) {
        for path in &files.includes {
            // Only the project's own code can make this fail, and none has run.
            _ = self.js.call::<()>("expose", (source::stem(path), path.as_str()));
        }
        let mut loaded: Vec<Loaded> = files.includes.iter().map(|path| self.load(path)).collect();
        files.configs.iter().for_each(|path| self.read_config(path));
        let claimed: HashSet<String> =
            self.state().registry.actions.iter().filter_map(|action| action.config.file_name.clone()).collect();
        let definitions = files.definitions.iter().filter(|path| !claimed.contains(*path));
        loaded.extend(self.load_definitions(&definitions.collect::<Vec<_>>(), files.is_dataform_2));
        loaded.into_iter().for_each(|file| self.register(file));

        // A callback may define further actions, which a later pass picks up.
        let passes: [fn(&Type) -> bool; 4] = [
            |kind| kind.is_dataset() || matches!(kind, Type::Unsupported(_)),
            |kind| *kind == Type::Operations,
            |kind| *kind == Type::Assertion,
            |kind| *kind == Type::Test,
        ];
        let mut waiting = self.builders.clone();
        for is_due in passes {
            let known = self.builders.len();
            let due: Vec<Builder>;
            (due, waiting) =
                waiting.iter().partition(|builder| is_due(&self.state().registry.actions[builder.action].config.kind));
            due.into_iter().for_each(|builder| self.evaluate(builder));
            waiting.extend(&self.builders[known..]);
        }
        let mut state = self.state();
        for builder in waiting {
            let action = &mut state.registry.actions[builder.action];
            if !matches!(action.config.kind, Type::Declaration | Type::Unknown) {
                action.config.unsupported = Some("defining this action inside another one's SQL".to_owned());
            }
        }
        state.registry.link();
    }

    fn load_definitions<'a>(&self, paths: &[&'a String], is_dataform_2: bool) -> Vec<Loaded<'a>> {
        let (sender, receiver) = std::sync::mpsc::channel();
        let settings = self.settings;
        let read_ahead = move || {
            paths.iter().try_for_each(|path| sender.send(Module::read(path, settings, is_dataform_2).ok()).ok())
        };
        std::thread::scope(|scope| {
            // A file that does not arrive from here is read when it is loaded.
            _ = std::thread::Builder::new().spawn_scoped(scope, read_ahead);
            let load = |path: &&'a String| {
                self.state().read_ahead = receiver.recv().ok().flatten();
                self.load(path)
            };
            paths.iter().map(load).collect()
        })
    }

    fn load<'a>(&self, path: &'a str) -> Loaded<'a> {
        let first = self.count();
        let result = self.js.step(|| self.js.call::<()>("load", (path,)));
        let mut errors = std::mem::take(&mut self.state().reported);
        if let Err(error) = result {
            let error = error.at(self.state().traces.start_of(path));
            // Whoever uses the file later meets this same error, which is then shown once.
            _ = self.js.step(|| {
                self.js.call::<()>("condemn", (path, host::fault(&self.js.ctx, &self.js.state, error.clone())?))
            });
            errors.push(error);
        }
        Loaded { path, handles: first..self.count(), errors }
    }

    fn read_config(&self, path: &str) {
        let mut errors = Vec::new();
        let file = source::read(&self.settings.folder, path).map_err(|error| errors.push(error)).ok();
        let registry = &mut self.state().registry;
        for action in file.iter().flat_map(|file| actions_yaml::read(file, self.settings, &mut errors)) {
            let position = registry.add(action);
            registry.add_inline_assertions(position, self.settings);
        }
        if let Some(last) = errors.pop() {
            let start = file.map_or_else(|| source::unshown(path, 1), |file| Location::new(&file, 1));
            let position = registry.add_placeholder(start.clone(), last, self.settings);
            registry.actions[position].errors.extend(errors);
            registry.presume_names(&start, position);
        }
    }

    /// Adds a file's actions. If the file failed they are all broken, and their callbacks never run.
    fn register(&mut self, Loaded { path, handles, mut errors }: Loaded) {
        let start = self.state().traces.start_of(path);
        let first = self.builders.len();
        self.describe(handles, &start, &mut errors);
        let Some(error) = errors.first() else { return };

        let broken: Vec<usize> = self.builders.drain(first..).map(|builder| builder.action).collect();
        let registry = &mut self.state().registry;
        let model = broken.iter().copied().find(|&action| registry.actions[action].config.kind != Type::Test);
        let model = model.unwrap_or_else(|| registry.add_placeholder(start.clone(), error.clone(), self.settings));
        for action in broken.into_iter().chain([model]) {
            errors.iter().for_each(|error| registry.actions[action].report(error.clone().at(start.clone())));
        }
        if path.starts_with("definitions/") {
            registry.presume_names(&start, model);
        }
    }

    fn describe(&mut self, handles: Range<usize>, start: &Location, errors: &mut Vec<Diagnostic>) {
        self.described = self.described.max(handles.end);
        for handle in handles {
            match self.read_action(handle, start) {
                Ok((action, mut builder)) => {
                    let mut state = self.js.state.borrow_mut();
                    builder.action = state.registry.add(action);
                    state.registry.add_inline_assertions(builder.action, self.settings);
                    self.builders.push(builder);
                }
                Err(error) => return errors.push(error.at(start.clone())),
            }
        }
    }

    fn read_action(&self, handle: usize, start: &Location) -> Result<(Action, Builder), Diagnostic> {
        let (site, changes): (Site, Vec<String>) =
            self.js.step(|| Ok((self.js.call("site", (handle,))?, self.js.call("changes", (handle,))?)))?;
        let origin = self.state().origin(&site).unwrap_or_else(|| start.clone());
        let parsed =
            changes.iter().map(|change| serde_json::from_str(change)).collect::<Result<_, _>>().map_err(|_| {
                Diagnostic::new("a config must be an object, with valid Unicode text and at most 128 levels")
                    .at(origin.clone())
            })?;
        let template = if let Site::Template(id) = site { Some(id) } else { None };
        Ok((
            Action::new(parsed, origin, self.settings),
            Builder { handle, action: 0, changes: changes.len(), template },
        ))
    }

    fn evaluate(&mut self, builder: Builder) {
        let Builder { handle, action: position, .. } = builder;
        let (origin, is_test) = {
            let mut state = self.state();
            state.current = Some(position);
            let action = &state.registry.actions[position];
            (action.origin.clone(), action.config.kind == Type::Test)
        };
        let result = if is_test {
            self.evaluate_test(builder)
        } else {
            self.js
                .step(|| Ok((self.js.call("evaluate", (handle,))?, self.js.call::<usize>("changeCount", (handle,))?)))
                .and_then(|(lists, changes)| {
                    if changes != builder.changes {
                        self.reread(builder, &origin)?;
                    }
                    self.store(position, lists)
                })
        };
        let mut errors = std::mem::take(&mut self.state().reported);
        errors.extend(result.err());
        self.describe(self.described..self.count(), &origin, &mut errors);

        let state = &mut *self.state();
        let action = &mut state.registry.actions[position];
        if let Some(template) = builder.template.and_then(|id| state.templates.get(id)) {
            errors.extend(template.misplaced(&action.config.kind));
        }
        for mut error in errors {
            // An error that another file already has stays the same, so that it is shown once.
            let is_elsewhere = error.location.as_ref().is_some_and(|at| at.file.path != origin.file.path);
            if is_elsewhere && !state.faults.contains(&error) {
                error = error.hint(format!("this happened while compiling `{}` ({origin})", action.declared.name));
            }
            action.report(error);
        }
        state.current = None;
        state.spliced.clear();
    }

    /// Takes in what a callback has set on its own action.
    fn reread(&self, builder: Builder, origin: &Location) -> Result<(), Diagnostic> {
        let (new, _) = self.read_action(builder.handle, origin)?;
        let registry = &mut self.state().registry;
        let action = &mut registry.actions[builder.action];
        if new.declared != action.declared {
            return Err(Diagnostic::new("an action cannot change its name or schema from inside its SQL"));
        }
        let had_assertions = action.schema_for_assertions.is_some();
        (action.config, action.errors, action.schema_for_assertions) =
            (new.config, new.errors, new.schema_for_assertions);
        if !had_assertions {
            registry.add_inline_assertions(builder.action, self.settings);
        }
        Ok(())
    }

    /// Gives each text the anchors that a template made for it, if one did.
    fn anchored(&self, position: usize, lists: Vec<Vec<String>>) -> Result<Vec<Vec<Sql>>, Diagnostic> {
        if lists.iter().flatten().map(String::len).sum::<usize>() > limits::SQL_MIB << 20 {
            return Err(Diagnostic::new(format!(
                "the action's SQL is larger than the limit of {} MiB",
                limits::SQL_MIB
            )));
        }
        let state = &mut *self.state();
        let origin = &state.registry.actions[position].origin;
        let mut spliced = std::collections::VecDeque::from(std::mem::take(&mut state.spliced));
        let mut anchored = |text: String| {
            let made = spliced.iter().position(|sql| sql.text == text).and_then(|at| spliced.remove(at));
            made.unwrap_or_else(|| Sql::new(text, origin.clone()))
        };
        Ok(lists.into_iter().map(|texts| texts.into_iter().map(&mut anchored).collect()).collect())
    }

    /// `lists` is what `evaluate` in `js/context.js` returns.
    fn store(&self, position: usize, lists: Vec<Vec<String>>) -> Result<(), Diagnostic> {
        let is_incremental = lists.len() > 3;
        let mut lists = self.anchored(position, lists)?.into_iter();
        let mut next = || lists.next().unwrap_or_default();
        let mut pass = || Pass { statements: next(), before: next(), after: next() };
        let queries = &mut self.state().registry.actions[position].queries;
        queries.full = pass();
        queries.incremental = is_incremental.then(pass);
        queries.filter = next().pop();
        Ok(())
    }

    /// Leaves the expected rows and the query under test as the action's statements, the latter as printed and as run.
    fn evaluate_test(&self, test: Builder) -> Result<(), Diagnostic> {
        let subject = self.state().registry.find_subject(test.action);
        let subject = subject.inspect_err(|error| self.state().faults.push(error.clone()))?;
        let builder = self.builders.binary_search_by_key(&subject, |builder| builder.action).ok();
        let handle = builder.map(|found| self.builders[found].handle);
        let is_bigquery = self.state().settings.quoting() == dripstone_model::Dialect::BigQuery;
        let quote = if is_bigquery { "`" } else { "\"" };
        let lists = self.js.step(|| self.js.call("evaluateTest", (test.handle, handle, quote)))?;
        let mut lists = self.anchored(test.action, lists)?;
        let before = lists.pop().unwrap_or_default();
        let mut lists = lists.into_iter().map(|list| list.into_iter().next());

        let actions = &mut self.state().registry.actions;
        let expected = lists.next().flatten().filter(|sql| !sql.text.trim().is_empty());
        let expected = expected.ok_or_else(|| Diagnostic::new("the test has no query for the rows that it expects"))?;
        let actual = lists.next().flatten().or_else(|| actions[subject].queries.full.statements.first().cloned());
        let actual =
            actual.ok_or_else(|| Diagnostic::new(format!("`{}` has no query to test", actions[subject].declared)))?;
        let runnable = lists.next().flatten().unwrap_or_else(|| actual.clone());
        actions[test.action].queries.full.statements = vec![expected, actual, runnable];
        actions[test.action].queries.full.before = before;
        Ok(())
    }
}
