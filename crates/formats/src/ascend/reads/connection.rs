//! The files under `connections/`.

use std::path::Path;

use dripstone_model::{Diagnostic, Location, Secrets, Target};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::ascend::flows::read_yaml;
use crate::ascend::options::required;
use crate::ascend::parameters::Parameters;
use crate::fields::{self, Fields, find_key};
use crate::source;

pub struct Connection {
    pub driver: String,
    options: Value,
    at: Location,
}

impl Connection {
    pub fn find(name: &str, project: &Path) -> Result<Self, Diagnostic> {
        let files = source::list(project, "connections", 4);
        let files: Vec<_> = files.iter().filter(|path| ["yaml", "yml"].contains(&source::extension(path))).collect();
        let path = files.iter().find(|path| source::stem(path) == name);
        let file = path.map(|path| read_yaml(project, &format!("{}/{name}", source::parent(path)))).transpose()?;
        let (value, origin) = file.flatten().ok_or_else(|| {
            let error = Diagnostic::new(format!("there is no connections/{name}.yaml"));
            error.suggest(name, files.iter().map(|path| source::stem(path)))
        })?;
        let mut entries = value["connection"].as_object().into_iter().flatten();
        let driver = entries.find(|(key, _)| !["name", "description", "metadata"].contains(&key.as_str()));
        let (driver, options) = driver.ok_or_else(|| {
            Diagnostic::new("the file must hold `connection:` with a driver, such as `local_file:`").at(origin.clone())
        })?;
        Ok(Self { driver: driver.clone(), options: options.clone(), at: find_key(&origin, driver) })
    }

    pub fn schema(&self) -> Option<String> {
        self.options.get("schema").cloned().and_then(fields::text)
    }

    pub fn root(&self, parameters: &Parameters, secrets: &mut Secrets) -> Result<String, Diagnostic> {
        self.read(parameters, secrets, |fields| fields.text("root").unwrap_or_default())
    }

    pub fn postgres(&self, parameters: &Parameters, secrets: &mut Secrets) -> Result<Target, Diagnostic> {
        let mut password = None;
        let url = self.read(parameters, secrets, |fields| {
            fields.skip(&["schema"]);
            password = fields.text("password");
            let parts = [
                ("host", required(fields, "host")),
                ("port", fields.text("port")),
                ("user", fields.text("user").or(fields.text("username"))),
                ("password", password.clone()),
                ("dbname", fields.text("database")),
                ("sslmode", fields.text("sslmode").or(fields.text("ssl_mode"))),
            ];
            let pair = |(key, value): (&str, Option<String>)| {
                Some(format!("{key}={}", utf8_percent_encode(&value?, NON_ALPHANUMERIC)))
            };
            format!("postgres://?{}", parts.into_iter().filter_map(pair).collect::<Vec<_>>().join("&"))
        });
        password.iter().for_each(|password| secrets.add(password));
        url.map(Target::Postgres)
    }

    fn read<T>(
        &self,
        parameters: &Parameters,
        secrets: &mut Secrets,
        read: impl FnOnce(&mut Fields) -> T,
    ) -> Result<T, Diagnostic> {
        let options =
            parameters.expand(self.options.clone(), secrets).map_err(|(_, error)| error.at(self.at.clone()))?;
        let mut errors = Vec::new();
        let result = Fields::read(options, &self.at, &mut errors, read);
        errors.into_iter().next().map_or(Ok(result), Err)
    }
}
