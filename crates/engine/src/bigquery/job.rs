//! Jobs. Dripstone names each one, so that sending it again cannot run it twice.

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Answer, Api, Call, escaped};
use super::fault::Fault;
use super::schema::Schema;
use crate::http::Backoff;
use crate::{Changed, Error, Waiting};

/// Also how long a request to stop may go unnoticed.
const POLL_MILLISECONDS: u32 = 1000;
const ROWS_PER_PAGE: u32 = 20_000;

/// A job that has ended, or a dry run.
#[derive(Debug, Default)]
pub(super) struct Job {
    resource: Value,
}

/// Why there is no job to tell of.
pub(super) enum Trouble {
    /// It was never made.
    Refused(Fault),
    /// It may be running, or have run.
    Unknown(Fault),
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Page {
    pub schema: Schema,
    pub rows: Vec<Value>,
    pub page_token: Option<String>,
}

/// BigQuery writes 64-bit numbers as text.
pub(super) fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

impl Job {
    pub(super) fn fault(&self) -> Option<Fault> {
        let fault = self.resource["status"].get("errorResult").filter(|fault| !fault.is_null())?;
        Some(Fault::deserialize(fault).unwrap_or_default())
    }

    pub(super) fn session(&self) -> Option<&str> {
        self.resource["statistics"]["sessionInfo"]["sessionId"].as_str()
    }

    /// One of a query's statistics.
    pub(super) fn statistic(&self, name: &str) -> &Value {
        &self.resource["statistics"]["query"][name]
    }

    pub(super) fn changed(&self) -> Changed {
        let rows = |name: &str| number(&self.statistic("dmlStats")[name]).unwrap_or(0);
        Changed {
            inserted: rows("insertedRowCount"),
            updated: rows("updatedRowCount"),
            deleted: rows("deletedRowCount"),
        }
    }

    fn is_done(&self) -> bool {
        self.resource["status"]["state"] == "DONE"
    }
}

impl Api {
    fn on_job(&self, method: &'static str, collection: &str, reference: &Value, rest: &str) -> Call<'_> {
        let path = format!("{collection}/{}{rest}", escaped(reference["jobId"].as_str().unwrap_or_default()));
        self.call(method, None, &path).with("location", reference["location"].as_str())
    }

    fn job_resource(&self, mut configuration: Value) -> Value {
        let random: [u8; 16] = ring::rand::generate(&ring::rand::SystemRandom::new())
            .map_or_else(|_| fastrand::u128(..).to_be_bytes(), |random| random.expose());
        let id = format!("dripstone_{:032x}", u128::from_be_bytes(random));
        let mut reference = json!({ "projectId": self.config.project, "jobId": id });
        if let Some(location) = &self.config.location {
            reference["location"] = json!(location);
        }
        for (name, value) in &self.config.labels {
            configuration["labels"][name] = json!(value);
        }
        json!({ "jobReference": reference, "configuration": configuration })
    }

    pub(super) fn dry_run(&self, mut configuration: Value, go_on: Waiting) -> Answer<Job> {
        configuration["dryRun"] = json!(true);
        let resource = self.job_resource(configuration);
        let job = Job { resource: self.call("POST", None, "jobs").json(&resource).while_(go_on).get()? };
        job.fault().map_or(Ok(job), Err)
    }

    /// For a job whose outcome does not matter.
    pub(super) fn start_job(&self, configuration: Value) {
        _ = self.call("POST", None, "jobs").json(&self.job_resource(configuration)).send_once();
    }

    /// Runs a job to its end, asking BigQuery to cancel it once `go_on` is false. `upload` holds a load's rows.
    pub(super) fn run_job(&self, configuration: Value, upload: Option<&Path>, go_on: Waiting) -> Result<Job, Trouble> {
        let resource = self.job_resource(configuration);
        let inserted = match upload {
            Some(file) => self.upload(&resource, file, go_on),
            None => self.call("POST", None, "jobs").json(&resource).while_(go_on).get(),
        };
        let look = |reference: &Value| self.on_job("GET", "jobs", reference, "");
        let mut job = match inserted {
            Ok(resource) => Job { resource },
            // An earlier try may have got through, with only its reply lost.
            Err(fault) => match look(&resource["jobReference"]).while_(go_on).find() {
                Ok(Some(resource)) => Job { resource },
                _ if fault.is_internal() || fault.status == 409 => return Err(Trouble::Unknown(fault)),
                _ => return Err(Trouble::Refused(fault)),
            },
        };
        let reference = job.resource["jobReference"].clone();
        let (mut is_cancelled, mut pauses) = (false, Backoff::new(Duration::from_millis(50), Duration::MAX));
        while !job.is_done() {
            if !is_cancelled && !go_on() {
                is_cancelled = self.on_job("POST", "jobs", &reference, "/cancel").send_once().is_ok();
            }
            // Only a query can be waited for, and a failed one answers with its own error. The job itself tells.
            let wait = self.on_job("GET", "queries", &reference, "").with("maxResults", Some(0));
            let waited = upload.is_none().then(|| wait.with("timeoutMs", Some(POLL_MILLISECONDS)).send_once());
            let is_complete =
                waited.and_then(|reply| reply.ok()?.parse::<Value>().ok()).map(|it| it["jobComplete"] == true);
            if is_complete != Some(false) {
                job.resource = look(&reference).while_(go_on).get().map_err(Trouble::Unknown)?;
                if !job.is_done() {
                    pauses.pause(&|| is_cancelled || go_on());
                }
            }
        }
        Ok(job)
    }

    fn upload(&self, resource: &Value, file: &Path, go_on: Waiting) -> Answer<Value> {
        let url = format!("{}/upload/bigquery/v2/projects/{}/jobs", self.origin(), escaped(&self.config.project));
        let mut pauses = super::api::backoff();
        loop {
            let opened = self
                .at("POST", url.clone())
                .with("uploadType", Some("resumable"))
                .json(resource)
                .while_(go_on)
                .send()?;
            // The address is sent credentials, so it must be the endpoint's.
            let place = opened.headers.get("location").and_then(|place| place.to_str().ok());
            let place = place.filter(|place| place.starts_with(&format!("{}/", self.origin())));
            let place =
                place.ok_or_else(|| Fault::local(Error::other("BigQuery gave no address of its own to upload to")))?;
            match self.at("PUT", place.to_owned()).file(file).send_once() {
                Err(fault) if fault.is_transient() && pauses.pause(go_on) => {}
                reply => return reply?.parse(),
            }
        }
    }

    /// A page of the rows of a query that has succeeded, or of a script's last statement.
    pub(super) fn page(&self, job: &Job, token: Option<&str>, go_on: Waiting) -> Answer<Page> {
        self.on_job("GET", "queries", &job.resource["jobReference"], "")
            .with("formatOptions.useInt64Timestamp", Some(true))
            .with("maxResults", Some(ROWS_PER_PAGE))
            .with("pageToken", token)
            .while_(go_on)
            .get()
    }
}
