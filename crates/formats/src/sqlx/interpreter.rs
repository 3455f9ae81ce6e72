//! Calls into the embedded JavaScript, and turns what it throws into diagnostics.

use dripstone_model::Diagnostic;
use rquickjs::function::IntoArgs;
use rquickjs::{Coerced, Ctx, Error, FromJs, Function, Module, Object, Type};

use super::host::{self, Shared};
use super::limits::{Clock, MEMORY_MIB};

/// Each after those that it imports.
const MODULES: [(&str, &str); 6] = [
    ("dripstone/host.js", include_str!("js/host.js")),
    ("dripstone/path.js", include_str!("js/path.js")),
    ("dripstone/actions.js", include_str!("js/actions.js")),
    ("dripstone/context.js", include_str!("js/context.js")),
    ("dripstone/session.js", include_str!("js/session.js")),
    ("dripstone/modules.js", include_str!("js/modules.js")),
];

pub struct Interpreter<'a, 'js> {
    pub ctx: Ctx<'js>,
    pub state: Shared,
    clock: &'a Clock,
    /// The exports of `main.js`.
    main: Object<'js>,
}

impl<'a, 'js> Interpreter<'a, 'js> {
    pub fn start(ctx: Ctx<'js>, state: Shared, clock: &'a Clock) -> rquickjs::Result<Self> {
        host::install(&ctx, &state)?;
        for (name, code) in MODULES {
            Module::declare(ctx.clone(), name, code)?;
        }
        let (main, done) = Module::declare(ctx.clone(), "dripstone/main.js", include_str!("js/main.js"))?.eval()?;
        done.finish::<()>()?;
        Ok(Self { main: main.namespace()?, ctx, state, clock })
    }

    pub fn call<T: FromJs<'js>>(&self, function: &str, arguments: impl IntoArgs<'js>) -> rquickjs::Result<T> {
        self.main.get::<_, Function>(function)?.call(arguments)
    }

    /// Runs `work` under a deadline of its own.
    pub fn step<T>(&self, work: impl FnOnce() -> rquickjs::Result<T>) -> Result<T, Diagnostic> {
        self.clock.start()?;
        // Reading what was thrown can run the project's code too.
        let result = work().map_err(|error| self.explain(error));
        match self.clock.stop() {
            Some(overrun) => Err(overrun.at(result.err().and_then(|error| error.location))),
            None => result,
        }
    }

    fn explain(&self, error: Error) -> Diagnostic {
        let thrown = match error {
            Error::Exception => self.ctx.catch(),
            Error::Utf8(_) => return Diagnostic::new("JavaScript gave text that is not valid Unicode"),
            other => return Diagnostic::new(format!("JavaScript gave an unexpected value: {other}")),
        };
        let object = thrown.as_object();
        let fault = object.and_then(|object| object.get::<_, usize>(host::FAULT).ok());
        if let Some(fault) = fault.and_then(|number| self.state.borrow().faults.get(number).cloned()) {
            return fault;
        }
        let property = |name: &str| object.and_then(|object| object.get::<_, String>(name).ok());
        let at = property("stack").and_then(|stack| self.state.borrow().traces.cause(&stack));
        let error = match (property("name").as_deref(), property("message")) {
            (Some("InternalError"), Some(message)) if message == "out of memory" => out_of_memory(),
            (_, Some(message)) if message.starts_with("Maximum call stack") || message == "stack overflow" => {
                Diagnostic::new("JavaScript is nested or recurses too deeply")
                    .hint("look for a function that calls itself")
            }
            (Some("ReferenceError"), Some(message)) => self.undefined(message),
            (Some(name), Some(message)) if name != "Error" => Diagnostic::new(format!("{name}: {message}")),
            (_, Some(message)) => Diagnostic::new(message),
            // With no memory left for an error, the interpreter throws null.
            _ if thrown.is_null() || thrown.type_of() == Type::Uninitialized => out_of_memory(),
            _ => Diagnostic::new(
                thrown.get::<Coerced<String>>().map_or("JavaScript threw a value".into(), |text| text.0),
            ),
        };
        self.ctx.catch();
        error.at(at)
    }

    fn undefined(&self, message: String) -> Diagnostic {
        let context =
            ["ref", "resolve", "self", "when", "incremental", "incrementCondition", "name", "schema", "database"];
        let error = Diagnostic::new(format!("ReferenceError: {message}"));
        match message.strip_suffix(" is not defined") {
            Some(name) if context.contains(&name) => {
                error.hint(format!("outside the SQL of a SQLX file, write `ctx.{name}` in a callback: ctx => …"))
            }
            Some(name) => {
                let globals: Vec<String> = self.ctx.globals().keys().flatten().collect();
                error.suggest(name, context.into_iter().chain(globals.iter().map(String::as_str)))
            }
            None => error,
        }
    }
}

fn out_of_memory() -> Diagnostic {
    Diagnostic::new(format!("JavaScript needs more memory than the limit of {MEMORY_MIB} MiB"))
}
