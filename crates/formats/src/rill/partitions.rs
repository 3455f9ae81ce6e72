//! Turns the rows of a query or a glob into partitions.

use std::collections::HashMap;

use dripstone_model::{Context, Diagnostic, Host, Location, Part, Partitioner, Value, Values, tokens};
use md5::{Digest, Md5};

use super::glob::{Evidence, Glob};
use super::query::Query;
use super::template::instant;

pub enum Resolver {
    Sql(Box<Query>),
    Glob(Box<Glob>),
}

pub struct Partitions {
    pub resolver: Resolver,
    /// The column that says when a partition last changed.
    pub watermark: Option<String>,
    pub at: Location,
}

impl Partitions {
    pub fn fingerprint(&self) -> String {
        let resolver = match &self.resolver {
            Resolver::Sql(query) => query.fingerprint(),
            Resolver::Glob(glob) => glob.fingerprint(),
        };
        format!("{resolver} {}", self.watermark.as_deref().unwrap_or_default())
    }

    fn part(&self, (mut values, evidence): (Values, Evidence)) -> Result<Part, Diagnostic> {
        let is_glob = matches!(self.resolver, Resolver::Glob(_));
        let updated_on = if is_glob { values.remove(Glob::UPDATED_ON) } else { None };
        let Evidence { signature, mut files } = evidence;
        let mark = match self.watermark.as_deref() {
            Some(column) if !(is_glob && column == Glob::UPDATED_ON) => values.remove(column).ok_or_else(|| {
                let error = Diagnostic::new(format!("the partitions have no column `{column}` for their watermark"));
                error.suggest(column, values.keys().map(String::as_str))
            })?,
            _ => updated_on.unwrap_or(Value::Null),
        };
        // Another watermark may tell of changes that the files do not show.
        if self.watermark.as_deref().is_some_and(|column| column != Glob::UPDATED_ON) {
            files.clear();
        }
        let no_time = || Diagnostic::new("a partition's watermark must be a timestamp or a date");
        let watermark = match mark {
            Value::Null => None,
            Value::Text(text) => Some(instant(&text).ok_or_else(no_time)?),
            _ => return Err(no_time()),
        };
        // Were a folder's files part of its key, a new file would load all the others a second time.
        let key = key(values.iter().filter(|(name, _)| !(is_glob && *name == Glob::FILES)));
        Ok(Part { key, values, watermark, signature, files })
    }
}

impl Partitioner for Partitions {
    fn list(&self, context: &Context, host: &mut dyn Host) -> Result<Vec<Part>, Diagnostic> {
        let context = Context { incremental: false, ..*context };
        let rows = match &self.resolver {
            Resolver::Sql(query) => {
                let (sql, source) = query.resolve(&context)?;
                host.rows(&source, &sql).map(|rows| rows.into_iter().map(|row| (row, Evidence::default())).collect())
            }
            Resolver::Glob(glob) => glob.rows(&context, host),
        };
        let (mut parts, mut positions) = (Vec::<Part>::new(), HashMap::new());
        for row in rows.map_err(|error| error.at(self.at.clone()))? {
            let part = self.part(row).map_err(|error| error.at(self.at.clone()))?;
            let position = *positions.entry(part.key.clone()).or_insert(parts.len());
            match parts.get_mut(position) {
                Some(same) => {
                    same.watermark = same.watermark.max(part.watermark);
                    same.files.extend(part.files);
                    same.signature = same
                        .signature
                        .take()
                        .into_iter()
                        .chain(part.signature)
                        .reduce(|a, b| tokens::digest(&(a + &b)));
                }
                None => parts.push(part),
            }
        }
        Ok(parts)
    }
}

/// Rill's key: the MD5 of the values as Go writes them in JSON.
fn key<'a>(values: impl Iterator<Item = (&'a String, &'a Value)>) -> String {
    let entries: Vec<_> = values.map(|(name, value)| format!("{}:{}", json_text(name), json(value))).collect();
    format!("{:032x}", u128::from_be_bytes(Md5::digest(format!("{{{}}}", entries.join(","))).into()))
}

fn json(value: &Value) -> String {
    match value {
        Value::Null => "null".to_owned(),
        Value::Boolean(flag) => flag.to_string(),
        Value::Number(digits) => digits.clone(),
        Value::Text(text) => json_text(text),
        Value::List(items) => format!("[{}]", items.iter().map(json).collect::<Vec<_>>().join(",")),
    }
}

fn json_text(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    let escape = |json: String, c: char| json.replace(c, &format!("\\u{:04x}", c as u32));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().filter(|&c| text.contains(c)).fold(json, escape)
}
