//! Requests to BigQuery's REST API, sent again for as long as its documentation says that that may help.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use dripstone_model::TableName;
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::{HeaderMap, Request, Response};

use super::credentials::Signer;
use super::fault::Fault;
use super::target::Config;
use crate::http::{self, Backoff};
use crate::{Result, Waiting};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(120);
/// A server that was never reached is more likely misnamed than restarting.
const PATIENCE_AT_FIRST: Duration = Duration::from_secs(1);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub(super) type Answer<T> = std::result::Result<T, Fault>;

pub(super) struct Api {
    pub config: Config,
    agent: Agent,
    signer: Option<Signer>,
    was_reached: std::sync::atomic::AtomicBool,
}

/// One request. Each that Dripstone makes can be repeated without harm.
pub(super) struct Call<'a> {
    api: &'a Api,
    method: &'static str,
    url: String,
    headers: Vec<(&'static str, String)>,
    json: Option<&'a Value>,
    file: Option<&'a Path>,
    go_on: Waiting<'a>,
}

pub(super) struct Reply {
    pub headers: HeaderMap,
    body: Vec<u8>,
}

pub(super) fn escaped(part: &str) -> String {
    utf8_percent_encode(part, RESERVED).to_string()
}

pub(super) fn backoff() -> Backoff {
    Backoff::new(FIRST_PAUSE, PATIENCE)
}

impl Api {
    pub(super) fn new(config: Config) -> Result<Self> {
        let (agent, signer) = (http::agent(&config.endpoint, None), Signer::new(&config.login)?);
        Ok(Self { config, agent, signer, was_reached: false.into() })
    }

    pub(super) fn origin(&self) -> &str {
        self.config.endpoint.as_str().trim_end_matches('/')
    }

    pub(super) fn at(&self, method: &'static str, url: String) -> Call<'_> {
        Call { api: self, method, url, headers: Vec::new(), json: None, file: None, go_on: &|| true }
    }

    /// `path` is within `project`, or else the target's.
    pub(super) fn call(&self, method: &'static str, project: Option<&str>, path: &str) -> Call<'_> {
        let project = escaped(project.unwrap_or(&self.config.project));
        self.at(method, format!("{}/bigquery/v2/projects/{project}/{path}", self.origin()))
    }

    /// For a table of the target's project.
    pub(super) fn reference(&self, table: &TableName) -> Value {
        json!({ "projectId": self.config.project, "datasetId": table.schema, "tableId": table.name })
    }

    pub(super) fn create_table(&self, table: &TableName, mut resource: Value) -> Answer<Value> {
        resource["tableReference"] = self.reference(table);
        let path = format!("datasets/{}/tables", escaped(table.schema.as_deref().unwrap_or_default()));
        self.call("POST", None, &path).json(&resource).get()
    }

    pub(super) fn on_dataset(&self, project: Option<&str>, name: &str) -> Call<'_> {
        self.call("GET", project, &format!("datasets/{}", escaped(name)))
    }

    /// `rest` follows the table's own path.
    pub(super) fn on_table(&self, method: &'static str, table: &TableName, rest: &str) -> Call<'_> {
        let dataset = table.schema.as_ref().or(self.config.dataset.as_ref()).map_or("", String::as_str);
        let path = format!("datasets/{}/tables/{}{rest}", escaped(dataset), escaped(&table.name));
        self.call(method, table.database.as_deref(), &path)
    }
}

impl<'a> Call<'a> {
    pub(super) fn with(mut self, name: &str, value: Option<impl ToString>) -> Self {
        if let Some(value) = value {
            let joint = if self.url.contains('?') { '&' } else { '?' };
            self.url = format!("{}{joint}{name}={}", self.url, escaped(&value.to_string()));
        }
        self
    }

    pub(super) fn if_match(mut self, etag: &str) -> Self {
        self.headers.push(("If-Match", etag.to_owned()));
        self
    }

    pub(super) fn json(self, json: &'a Value) -> Self {
        Self { json: Some(json), ..self }
    }

    pub(super) fn file(self, file: &'a Path) -> Self {
        Self { file: Some(file), ..self }
    }

    /// It is sent again only while `go_on` says so.
    pub(super) fn while_(self, go_on: Waiting<'a>) -> Self {
        Self { go_on, ..self }
    }

    pub(super) fn send(&self) -> Answer<Reply> {
        use std::sync::atomic::Ordering::Relaxed;
        let (mut backoff, mut at_first) = (backoff(), Backoff::new(FIRST_PAUSE, PATIENCE_AT_FIRST));
        loop {
            let outcome = self.send_once();
            if !outcome.as_ref().is_err_and(|fault| fault.status == 0) {
                self.api.was_reached.store(true, Relaxed);
            }
            let pauses = if self.api.was_reached.load(Relaxed) { &mut backoff } else { &mut at_first };
            match outcome {
                Err(fault) if fault.is_transient() && pauses.pause(self.go_on) => {}
                outcome => return outcome,
            }
        }
    }

    pub(super) fn get<T: DeserializeOwned>(&self) -> Answer<T> {
        self.send()?.parse()
    }

    /// `None` if there is no such thing.
    pub(super) fn find<T: DeserializeOwned>(&self) -> Answer<Option<T>> {
        match self.get() {
            Err(fault) if fault.status == 404 => Ok(None),
            found => found.map(Some),
        }
    }

    /// The items under `key` on every page.
    pub(super) fn list(self, key: &str) -> Answer<Vec<Value>> {
        let (mut items, url, mut call) = (Vec::new(), self.url.clone(), self);
        loop {
            let mut page: Value = call.get()?;
            items.append(page[key].as_array_mut().unwrap_or(&mut Vec::new()));
            match page["nextPageToken"].as_str().filter(|token| !token.is_empty()) {
                Some(token) => call = Self { url: url.clone(), ..call }.with("pageToken", Some(token)),
                None => return Ok(items),
            }
        }
    }

    pub(super) fn send_once(&self) -> Answer<Reply> {
        let mut request = Request::builder().method(self.method).uri(&self.url);
        let signed = self.api.signer.as_ref().map(Signer::headers).transpose().map_err(Fault::local)?;
        for (name, value) in signed.iter().flatten() {
            request = request.header(name, value);
        }
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let agent = &self.api.agent;
        let exchange = || -> std::result::Result<Response<Vec<u8>>, ureq::Error> {
            let response = match (self.json, self.file) {
                (Some(json), _) => {
                    agent.run(request.header("Content-Type", "application/json").body(json.to_string())?)
                }
                (_, Some(file)) => agent.run(request.body(File::open(file)?)?),
                _ if self.method == "POST" => agent.run(request.body("")?),
                _ => agent.run(request.body(())?),
            };
            let (head, body) = response?.into_parts();
            Ok(Response::from_parts(head, body.into_with_config().read_to_vec()?))
        };
        let (head, body) = exchange().map_err(|error| Fault::unreached(self.api.origin(), &error))?.into_parts();
        match head.status.is_success() {
            true => Ok(Reply { headers: head.headers, body }),
            false => Err(Fault::refused(head.status.as_u16(), &body)),
        }
    }
}

impl Reply {
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Answer<T> {
        serde_json::from_slice(&self.body)
            .map_err(|error| Fault::local(crate::Error::other(format!("BigQuery's reply cannot be read: {error}"))))
    }

    /// The server's clock, rounded down to a second.
    pub(super) fn date(&self) -> Option<Timestamp> {
        jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(self.headers.get("date")?.as_bytes()).ok()
    }
}
