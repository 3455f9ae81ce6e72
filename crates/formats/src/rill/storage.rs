//! What DuckDB needs in order to read files, near or far.

use std::collections::BTreeSet;

use dripstone_model::{Diagnostic, Dialect, Source, tokens};
use serde_json::Value;

use super::connectors::{Connector, Connectors};
use super::yaml::Keys;

const SCHEMES: [(&str, &str); 5] =
    [("s3://", "s3"), ("gs://", "gcs"), ("gcs://", "gcs"), ("https://", "https"), ("http://", "https")];

/// DuckDB's names for a connector's properties.
const S3: [(&str, &str); 4] = [
    ("KEY_ID", "aws_access_key_id"),
    ("SECRET", "aws_secret_access_key"),
    ("SESSION_TOKEN", "aws_access_token"),
    ("REGION", "region"),
];
const GCS: [(&str, &str); 2] = [("KEY_ID", "key_id"), ("SECRET", "secret")];

/// The driver for a URL, and its bucket or host with the scheme before it.
pub fn remote(url: &str) -> Option<(&'static str, &str)> {
    let (scheme, driver) = SCHEMES.into_iter().find(|(scheme, _)| url.starts_with(scheme))?;
    Some((driver, &url[..url[scheme.len()..].find('/').map_or(url.len(), |slash| scheme.len() + slash)]))
}

/// The texts in a query that are URLs.
pub fn urls(sql: &str) -> Vec<String> {
    let tokens = sql.contains("://").then(|| tokens::scan(sql, Dialect::DuckDb)).flatten();
    let url = |(token, _)| match token {
        tokens::Token::SingleQuotedString(text) if remote(&text).is_some() => Some(text),
        _ => None,
    };
    tokens.into_iter().flatten().filter_map(url).collect()
}

/// A DuckDB that can read `urls`, with the credentials of `own` or else of the connector that suits each.
pub fn duckdb(urls: &[String], own: &Connector, connectors: &Connectors) -> Result<Source, Diagnostic> {
    let mut setup: Vec<String> = own.property("init_sql").map(str::to_owned).into_iter().collect();
    if let Some((setting, hint)) = setup.iter().find_map(|sql| connection_setting(sql)) {
        let message = format!("the `init_sql` of `{}` sets {setting}, which would not reach the models", own.name);
        return Err(Diagnostic::new(message).hint(hint));
    }
    setup.extend(own.property("attach").map(|what| format!("ATTACH IF NOT EXISTS {what}")));
    let places: BTreeSet<_> = urls.iter().filter_map(|url| remote(url)).collect();
    for &(driver, place) in &places {
        if own.driver == driver {
            setup.extend(secret(own, place));
        } else if driver != "https" {
            setup.extend(secret(&suited(driver, place, connectors)?, place));
        }
    }
    Ok(Source::DuckDb { extensions: places.first().map(|_| "httpfs".to_owned()).into_iter().collect(), setup })
}

/// A setting that changes results, and that ends with the connection that `init_sql` runs on; and what to do instead.
fn connection_setting(script: &str) -> Option<(&'static str, &'static str)> {
    let words = tokens::words(script, Dialect::DuckDb);
    words.split(|word| word == ";").find_map(|statement| {
        let is_scope = |word: &&str| matches!(*word, "global" | "session" | "local");
        match statement.iter().map(String::as_str).filter(|word| !is_scope(word)).collect::<Vec<_>>()[..] {
            ["set", .., "'UTC'" | "'utc'"] => None,
            ["set", "timezone", ..] | ["set", "time", "zone", ..] => {
                Some(("the time zone", "set `time_zone` in dripstone.yaml instead"))
            }
            ["use", ..] | ["set", "search_path" | "schema", ..] => {
                Some(("the default schema", "name the database or schema in the models' SQL instead"))
            }
            _ => None,
        }
    })
}

fn suited(driver: &str, place: &str, connectors: &Connectors) -> Result<Connector, Diagnostic> {
    let names_place = |connector: &Connector| {
        let mut prefixes = connector.property("path_prefixes").unwrap_or_default().split(',');
        prefixes.any(|prefix| remote(prefix).is_some_and(|(_, other)| other == place))
            || connector.property("bucket") == place.split("://").nth(1)
    };
    let named = connectors.with_driver(driver).filter_map(|name| connectors.get(name).ok()).find(names_place);
    named.map_or_else(|| connectors.get(connectors.with_driver(driver).next().unwrap_or(driver)), Ok)
}

/// It lasts only as long as the process, and is sent to no other bucket or host.
fn secret(connector: &Connector, place: &str) -> Option<String> {
    let literal = |text: &str| Dialect::DuckDb.literal(text);
    let from = |names: &[(&str, &str)]| -> Vec<String> {
        let option = |(option, key): &(&str, &str)| Some(format!("{option} {}", literal(connector.property(key)?)));
        names.iter().filter_map(option).collect()
    };
    let (kind, mut options) = match connector.driver.as_str() {
        "s3" => ("s3", from(&S3)),
        "gcs" => ("gcs", from(&GCS)),
        _ => ("http", Vec::new()),
    };
    if let Some(endpoint) = connector.property("endpoint").filter(|_| kind == "s3") {
        let (scheme, host) = endpoint.split_once("://").unwrap_or(("https", endpoint));
        let host = literal(host.trim_end_matches('/'));
        options.push(format!("ENDPOINT {host}, URL_STYLE 'path', USE_SSL {}", scheme != "http"));
    }
    let header = |(key, value): (&String, &String)| {
        Some(format!("{}: {}", literal(key.strip_prefix("headers.")?), literal(value)))
    };
    let headers: Vec<_> = connector.properties.iter().filter_map(header).collect();
    if kind == "http" && !headers.is_empty() {
        options.push(format!("EXTRA_HTTP_HEADERS MAP {{{}}}", headers.join(", ")));
    }
    let (name, scope) = (tokens::digest(&format!("{} {place}", connector.name)), literal(&format!("{place}/")));
    (!options.is_empty()).then(|| {
        format!(
            "CREATE TEMPORARY SECRET IF NOT EXISTS rill_{name} (TYPE {kind}, SCOPE {scope}, {})",
            options.join(", ")
        )
    })
}

/// The query behind a source's `path`. Its `format` may be left to the file's ending.
pub fn file_query(path: &str, format: Option<&str>, options: &Keys) -> Result<String, Diagnostic> {
    let name = path.split('?').next().filter(|_| remote(path).is_some()).unwrap_or(path).to_lowercase();
    let reader = |ending: &str| match ending.trim_start_matches('.') {
        "csv" | "tsv" | "txt" => Some("read_csv"),
        "parquet" => Some("read_parquet"),
        "json" | "ndjson" | "jsonl" => Some("read_json"),
        _ => None,
    };
    let reader = format.map_or_else(|| name.rsplit('.').take(2).find_map(reader), reader).ok_or_else(|| {
        Diagnostic::new("cannot tell how to read this file").hint("set `format` to csv, parquet or json")
    })?;
    // Rill's default, without which a column that only later files have is dropped.
    let by_name = (!options.contains_key("union_by_name") && !options.contains_key("columns") && name.contains('*'))
        .then(|| ", union_by_name = true".to_owned());
    let options: String =
        options.iter().map(|(key, value)| format!(", {key} = {}", option(value))).chain(by_name).collect();
    Ok(format!("SELECT * FROM {reader}({}{options})", Dialect::DuckDb.literal(path)))
}

/// Rill pastes options as SQL, so text is quoted only where its author did not.
fn option(value: &Value) -> String {
    match value {
        Value::String(text) if text.len() > 1 && text.starts_with(['\'', '{', '[']) => text.clone(),
        Value::String(text) => Dialect::DuckDb.literal(text),
        Value::Array(items) => format!("[{}]", items.iter().map(option).collect::<Vec<_>>().join(", ")),
        Value::Object(entries) => {
            let entry =
                |(key, value): (&String, &Value)| format!("{}: {}", Dialect::DuckDb.literal(key), option(value));
            format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::rill::variables::Variables;

    #[test]
    fn credentials_go_only_to_their_own_bucket_or_host() {
        let values = [("connector.s3.aws_access_key_id", "it's"), ("connector.https.headers.token", "t")];
        let values = values.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let connectors = Connectors::new(None, &Arc::new(Variables::new("prod".to_owned(), values.into())));
        let setup = |connector: &str| {
            let urls = urls("FROM read_csv(['s3://one/a.csv', 'https://example.invalid/b.csv'])");
            match duckdb(&urls, &connectors.get(connector).unwrap(), &connectors).unwrap() {
                Source::DuckDb { extensions, setup } if extensions == ["httpfs"] => setup.join("\n"),
                other => panic!("{other:?}"),
            }
        };
        assert!(setup("duckdb").ends_with("(TYPE s3, SCOPE 's3://one/', KEY_ID 'it''s')"));
        assert!(!setup("duckdb").contains("token"));
        assert!(setup("https").contains("SCOPE 'https://example.invalid/', EXTRA_HTTP_HEADERS MAP {'token': 't'}"));
    }
}
