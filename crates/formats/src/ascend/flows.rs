//! The project's own file, its profile and its flows.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use dripstone_model::{Diagnostic, Location, Secrets, SourceFile};
use regex_lite::Regex;
use serde_json::Value;
use wildmatch::WildMatch;

use super::options::Running;
use super::parameters::Parameters;
use crate::fields::Fields;
use crate::{Settings, source};

/// What the project, a profile or a flow says, with what those before it said.
#[derive(Clone, Default)]
pub struct Scope {
    pub parameters: Parameters,
    defaults: Vec<Defaults>,
    pub pip_packages: Vec<String>,
    /// They break every component within the scope.
    pub errors: Vec<Diagnostic>,
}

#[derive(Clone)]
struct Defaults {
    names: Option<Regex>,
    is_for_flows: bool,
    parameters: Option<Value>,
    running: Running,
}

pub struct Flow {
    pub name: String,
    pub scope: Scope,
    /// The parameters as code sees them.
    pub values: Value,
}

impl Scope {
    pub fn of_project(settings: &Settings) -> Self {
        let profile = settings.environment.as_deref().unwrap_or("default");
        let project = Self::default().with_file(&settings.folder, "ascend_project", "project");
        project.with_file(&settings.folder, &format!("profiles/{profile}"), "profile")
    }

    pub fn flow(&self, name: &str, settings: &Settings, secrets: &mut Secrets) -> Flow {
        let mut scope = self.clone();
        for defaults in self.defaults.iter().filter(|defaults| defaults.is_for_flows && defaults.covers(name)) {
            scope.parameters = scope.parameters.under(defaults.parameters.clone());
        }
        let mut scope = scope.with_file(&settings.folder, &format!("flows/{name}/{name}"), "flow");
        scope.parameters = scope.parameters.under_vars(&settings.effective.vars);
        Flow { name: name.to_owned(), values: scope.parameters.resolved(secrets), scope }
    }

    /// The last entry that matches wins.
    pub fn running(&self, component: &str) -> Running {
        let matching = self.defaults.iter().filter(|defaults| !defaults.is_for_flows && defaults.covers(component));
        matching.fold(Running::default(), |lower, defaults| defaults.running.clone().over(lower))
    }

    fn with_file(mut self, folder: &Path, stem: &str, key: &'static str) -> Self {
        let mut errors = Vec::new();
        match read_yaml(folder, stem) {
            Ok(Some((value, origin))) => {
                Fields::read(value, &origin, &mut errors, |file| file.nested(key, |fields| self.read(fields)));
            }
            Ok(None) => {}
            Err(error) => errors.push(error),
        }
        self.errors.extend(errors);
        self
    }

    fn read(&mut self, fields: &mut Fields) {
        let parameters = fields.typed("parameters", "a map", |value| value.is_object().then_some(value));
        self.parameters = self.parameters.under(parameters);
        self.pip_packages.extend(fields.texts("pip_packages").unwrap_or_default());
        self.defaults.extend(fields.list("defaults", Defaults::read));
        fields.skip(&["name", "description", "version", "metadata", "data_plane", "runner", "bootstrap", "ignore"]);
        fields.skip(&["component_concurrency", "connections", "flows", "profiles", "sources", "tests", "vaults"]);
        fields.skip(&["actions", "automations", "system_packages"]);
    }
}

impl Defaults {
    fn read(fields: &mut Fields) -> Self {
        let is_for_flows = fields.parsed("kind", |kind| match kind {
            "Flow" | "Component" => Ok(kind == "Flow"),
            _ => Err(Diagnostic::new(format!("`{kind}` is not one of Flow, Component"))),
        });
        let names = fields.value("name").and_then(|name| {
            let pattern = match name {
                Value::String(name) => regex_lite::escape(&name),
                other => fields.within("name", other, |name| name.text("regex"))?,
            };
            regex(&pattern).map_err(|error| fields.report("regex", error)).ok()
        });
        let is_for_flows = is_for_flows.unwrap_or(false);
        let spec = fields.nested("spec", |spec| {
            spec.skip(&["data_plane", "description", "metadata", "runner", "version", "component_concurrency"]);
            if is_for_flows { (spec.value("parameters"), Running::default()) } else { (None, Running::read(spec)) }
        });
        let (parameters, running) = spec.unwrap_or_default();
        Self { names, is_for_flows, parameters, running }
    }

    fn covers(&self, name: &str) -> bool {
        self.names.as_ref().is_none_or(|names| names.is_match(name))
    }
}

pub fn has_profile(folder: &Path, name: &str) -> bool {
    !matches!(read_yaml(folder, &format!("profiles/{name}")), Ok(None))
}

/// Matches from the start of a text, as Python's `re.match` does.
pub fn regex(pattern: &str) -> Result<Regex, Diagnostic> {
    Regex::new(&format!("^(?:{pattern})"))
        .map_err(|error| Diagnostic::new(format!("`{pattern}` is not a regular expression: {error}")))
}

/// `STEM.yaml` or `STEM.yml`, if there is one. Such files may hold secrets, so errors show only their keys.
pub fn read_yaml(folder: &Path, stem: &str) -> Result<Option<(Value, Location)>, Diagnostic> {
    let Some(path) = ["yaml", "yml"].map(|end| format!("{stem}.{end}")).into_iter().find(|it| folder.join(it).exists())
    else {
        return Ok(None);
    };
    let file = source::read(folder, &path)?;
    let keys = |line: &str| match line.split_once(':') {
        Some((key, value)) if key.chars().all(|c| c.is_alphanumeric() || " _-".contains(c)) => {
            format!("{key}:{}\n", if value.trim().is_empty() { "" } else { " …" })
        }
        _ => "…\n".to_owned(),
    };
    let shown = SourceFile::new(path, file.text.lines().map(keys).collect::<String>());
    Ok(Some((source::parse_yaml(&file.text, &shown)?, Location::new(&shown, 1))))
}

/// A file of a flow.
pub struct Entry {
    pub path: String,
    pub is_test: bool,
}

/// The files under each flow's `components` and `tests` that `.ascendignore` does not name.
pub fn list(folder: &Path, errors: &mut Vec<Diagnostic>) -> BTreeMap<String, Vec<Entry>> {
    let ignore = source::read_if_present(folder, ".ascendignore").map_err(|error| errors.push(error));
    let ignore: Option<Arc<SourceFile>> = ignore.ok().flatten();
    let lines = ignore.iter().flat_map(|file| file.text.lines()).map(str::trim);
    let rules: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(Rule::new).collect();
    let mut flows = BTreeMap::<String, Vec<Entry>>::new();
    for path in source::list(folder, "flows", 16) {
        let is_ignored = rules.iter().rfind(|rule| rule.covers(&path)).is_some_and(|rule| !rule.keeps);
        if let ["flows", flow, part @ ("components" | "tests"), _, ..] = path.split('/').collect::<Vec<_>>()[..]
            && !is_ignored
        {
            flows.entry(flow.to_owned()).or_default().push(Entry { is_test: part == "tests", path: path.clone() });
        }
    }
    flows
}

/// A line of `.ascendignore`, read as Git would, except that `*` also matches `/`.
struct Rule {
    patterns: [WildMatch; 2],
    keeps: bool,
}

impl Rule {
    fn new(line: &str) -> Self {
        let pattern = line.trim_start_matches('!').trim_end_matches('/');
        let anywhere = pattern.strip_prefix("**/").or(Some(pattern).filter(|pattern| !pattern.contains('/')));
        let pattern = anywhere.map_or(format!("/{}", pattern.trim_start_matches('/')), |name| format!("*/{name}"));
        Self {
            patterns: ["", "/*"].map(|end| WildMatch::new(&format!("{pattern}{end}"))),
            keeps: line.starts_with('!'),
        }
    }

    fn covers(&self, path: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(&format!("/{path}")))
    }
}
