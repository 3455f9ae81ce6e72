//! Flags, environment variables and settings files, merged into one answer.

mod dripstone_file;
mod duration;
mod layer;
mod target;
mod workflow;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use dripstone_model::{Diagnostic, Dialect, Target};
use jiff::SignedDuration;

pub(crate) use dripstone_file::time_zone;
use dripstone_file::{DripstoneFile, Environment};
pub use duration::parse_duration;
pub(crate) use layer::Layer;
use workflow::Workflow;

use crate::local_rows::LocalRows;
use crate::rill;

type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// What the command line says. It beats every file.
#[derive(Default, Clone, Debug)]
pub struct Overrides {
    pub target: Option<String>,
    pub environment: Option<String>,
    pub vars: BTreeMap<String, String>,
    pub schema_suffix: Option<String>,
    pub database_suffix: Option<String>,
    pub table_prefix: Option<String>,
    pub default_database: Option<String>,
    pub default_schema: Option<String>,
    pub default_location: Option<String>,
    pub assertion_schema: Option<String>,
    pub credentials: Option<PathBuf>,
    pub disable_assertions: bool,
}

#[derive(Debug, Clone)]
pub struct Settings {
    /// Absolute.
    pub folder: PathBuf,
    pub target: Target,
    /// The dialect that the project's SQL is written in.
    pub dialect: Dialect,
    pub environment: Option<String>,
    /// An IANA name.
    pub time_zone: Option<String>,
    /// How long a replaced table is kept.
    pub keep_for: SignedDuration,
    /// How long a run waits for its turn.
    pub lock_timeout: SignedDuration,
    pub jobs: Option<usize>,
    /// Every plain table is an `auto` model.
    pub auto: bool,
    /// Patterns of other programs' tables on which `auto` models may put triggers.
    pub track_with_triggers: Vec<String>,
    /// Every layer merged.
    pub(crate) effective: Layer,
    /// What the files say before any flag or environment.
    pub(crate) canonical: Layer,
    pub(crate) workflow: Workflow,
    /// By the name of the declaration that each is for.
    pub(crate) sources: BTreeMap<String, LocalRows>,
    /// A flag, a variable or dripstone.yaml chose the target, in place of any that a format's own files name.
    pub(crate) target_is_named: bool,
    pub(crate) connected_database: Option<String>,
    pub(crate) warnings: Vec<Diagnostic>,
}

impl Settings {
    /// Reads the settings files, if there are any. Runs no JavaScript.
    pub fn load(
        folder: &Path,
        overrides: &Overrides,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, Vec<Diagnostic>> {
        let folder = folder.canonicalize().ok().filter(|folder| folder.is_dir()).ok_or_else(|| {
            vec![Diagnostic::new(format!("the project folder `{}` does not exist", folder.display()))]
        })?;
        let mut errors = Vec::new();
        let own = DripstoneFile::load(&folder, &mut errors).map_err(|error| errors.push(error));
        let workflow = Workflow::load(&folder, &mut errors).map_err(|error| errors.push(error));
        match (own, workflow) {
            (Ok(own), Ok(workflow)) if errors.is_empty() => {
                Self::merge(folder, overrides, env, own, workflow).map_err(|error| vec![error])
            }
            _ => Err(errors),
        }
    }

    fn merge(
        folder: PathBuf,
        overrides: &Overrides,
        env: Env,
        own: DripstoneFile,
        mut workflow: Workflow,
    ) -> Result<Self, Diagnostic> {
        let environment = match &overrides.environment {
            Some(name) => match find_environment(name, &own, &workflow) {
                Err(_) if ["dev", "prod"].contains(&name.as_str()) && rill::is_project(&folder) => {
                    Environment::default()
                }
                Err(_) if crate::ascend::has_profile(&folder, name) => Environment::default(),
                found => found?,
            },
            None => Environment::default(),
        };
        let mut canonical = own.base.layer.over(workflow.layer.clone());
        let mut effective = overrides.layer().over(environment.layer).over(canonical.clone());
        workflow.disable_assertions |= overrides.disable_assertions;

        let argument = overrides.target.clone().or_else(|| env("DRIPSTONE_TARGET").filter(|text| !text.is_empty()));
        let in_file = environment.target.or(own.base.target).filter(|_| overrides.credentials.is_none());
        let usual_credentials = || Some(".df-credentials.json").filter(|path| folder.join(path).exists());
        let target_is_named = argument.is_some() || in_file.is_some();
        let (mut target, schema) = if let Some(text) = argument {
            (target::from_argument(&text, &own.targets, &folder, env)?, None)
        } else if let Some(spelling) = in_file {
            (target::from_file(&spelling, &own.targets, &folder, env)?, None)
        } else if let Some(path) = effective.credentials.as_deref().or_else(usual_credentials) {
            target::from_credentials(&folder, path, workflow.warehouse.as_deref())?
        } else if let Some(target) = rill::target(&folder, overrides.environment.as_deref(), &effective.vars)? {
            (target, None)
        } else {
            (Target::DuckDb(folder.join("dripstone.duckdb")), None)
        };
        target::locate(&mut target, effective.location.as_deref().filter(|location| !location.is_empty()));
        let schema = schema.or_else(|| target::default_schema(&target));
        canonical.schema = canonical.schema.or(schema.clone());
        // An empty flag takes back what a file says.
        for part in [
            &mut effective.database_suffix,
            &mut effective.schema_suffix,
            &mut effective.table_prefix,
            &mut effective.database,
            &mut effective.schema,
            &mut effective.assertion_schema,
        ] {
            part.take_if(|text| text.is_empty());
        }
        effective.schema = effective.schema.or(schema);

        let named_dialect = own.dialect.or(workflow.dialect());
        let mut warnings = Vec::new();
        if let (None, Some(warehouse)) = (named_dialect, &workflow.warehouse) {
            let message =
                format!("the project is written for {warehouse}; its SQL goes to {} as it is", target.dialect());
            warnings.push(Diagnostic::new(message).hint("set `dialect` in dripstone.yaml to say that this is meant"));
        }
        if effective.database_suffix.is_some() && matches!(target, Target::DuckDb(_) | Target::Postgres(_)) {
            let message = format!("the database suffix changes no table's name on {}", target.dialect());
            warnings.push(Diagnostic::new(message).hint("use --schema-suffix to build beside other tables"));
        }
        Ok(Self {
            folder,
            dialect: named_dialect.unwrap_or(target.dialect()),
            connected_database: target::connected_database(&target, env),
            target,
            target_is_named,
            environment: overrides.environment.clone(),
            time_zone: own.time_zone,
            keep_for: own.keep_for.unwrap_or(SignedDuration::from_hours(7 * 24)),
            lock_timeout: own.lock_timeout.unwrap_or(SignedDuration::from_mins(10)),
            jobs: own.jobs,
            auto: own.auto,
            track_with_triggers: own.track_with_triggers,
            effective,
            canonical,
            sources: own.base.sources.into_iter().chain(environment.sources).collect(),
            workflow,
            warnings,
        })
    }
}

/// An unknown name is an error, since a slip would otherwise write to production.
fn find_environment(name: &str, own: &DripstoneFile, workflow: &Workflow) -> Result<Environment, Diagnostic> {
    let (ours, theirs) = (own.environments.get(name), workflow.environments.get(name));
    if ours.is_none() && theirs.is_none() {
        let known = own.environments.keys().chain(workflow.environments.keys()).map(String::as_str);
        return Err(Diagnostic::new(format!("unknown environment `{name}`"))
            .suggest(name, known)
            .hint("environments are defined under `environments` in dripstone.yaml or workflow_settings.yaml"));
    }
    let ours = ours.cloned().unwrap_or_default();
    Ok(Environment { layer: ours.layer.over(theirs.cloned().unwrap_or_default()), ..ours })
}

impl Overrides {
    fn layer(&self) -> Layer {
        Layer {
            database: self.default_database.clone(),
            schema: self.default_schema.clone(),
            assertion_schema: self.assertion_schema.clone(),
            location: self.default_location.clone(),
            database_suffix: self.database_suffix.clone(),
            schema_suffix: self.schema_suffix.clone(),
            table_prefix: self.table_prefix.clone(),
            credentials: self.credentials.as_ref().map(|path| path.to_string_lossy().into_owned()),
            vars: self.vars.clone(),
        }
    }
}
