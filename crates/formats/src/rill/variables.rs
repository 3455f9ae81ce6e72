//! The project's variables, and which of them are secret.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dripstone_model::{Diagnostic, Secrets, SourceFile};
use gotmpl::Value;

use crate::source;

const SECRET_NAMES: &str = "password passwd pwd secret token credential authorization apikey api_key api-key \
                            access_key private_key account_key storage_key key_id";
/// Any other `…key` that is shorter is more likely a column's name.
const SHORTEST_KEY: usize = 20;

pub struct Variables {
    /// `prod` unless another was asked for.
    pub environment: String,
    values: BTreeMap<String, String>,
    /// As templates see them: a dotted name is also a path.
    pub tree: Value,
    pub secrets: Secrets,
}

impl Variables {
    pub fn new(environment: String, values: BTreeMap<String, String>) -> Self {
        let (mut tree, mut secrets) = (BTreeMap::new(), Secrets::default());
        for (name, value) in &values {
            nest(&mut tree, name, value);
            secrets_in(name, value).iter().for_each(|secret| secrets.add(secret));
        }
        Self { environment, values, tree: Value::Map(Arc::new(tree)), secrets }
    }

    pub fn is_dev(&self) -> bool {
        self.environment == "dev"
    }

    /// In any letter case.
    pub fn get(&self, name: &str) -> Option<&str> {
        let in_any_case = || self.iter().find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value);
        self.values.get(name).map(String::as_str).or_else(in_any_case)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    /// The values at or under these paths, without their secrets.
    pub fn fingerprint(&self, paths: &BTreeSet<String>) -> String {
        let is_read = |name: &str| {
            let is_under = |path: &String| name.strip_prefix(path).is_some_and(|rest| rest.starts_with('.'));
            paths.contains("") || paths.contains(name) || paths.iter().any(is_under)
        };
        let spell = |(name, value): (&str, &str)| {
            let secrets = if is_surely_secret(name) { vec![value.to_owned()] } else { passwords_in(value) };
            let open = secrets.iter().fold(value.to_owned(), |text, secret| text.replace(secret, ""));
            format!("{name}={open}\n")
        };
        self.iter().filter(|(name, _)| is_read(&name.to_lowercase())).map(spell).collect()
    }
}

fn nest(tree: &mut BTreeMap<Arc<str>, Value>, name: &str, value: &str) {
    tree.insert(name.into(), Value::String(value.into()));
    if let Some((first, rest)) = name.split_once('.').filter(|_| name.matches('.').count() < 16)
        && let Value::Map(inner) = tree.entry(first.into()).or_insert_with(|| Value::Map(Arc::default()))
    {
        nest(Arc::make_mut(inner), rest, value);
    }
}

/// `token_symbol` is hidden to be safe, but a change to it must still count as an edit.
fn is_surely_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    let name = ["_prod", "_dev"].into_iter().fold(name.as_str(), |name, end| name.trim_end_matches(end));
    SECRET_NAMES.split(' ').chain(["secret_key", "credentials"]).any(|word| name.ends_with(word))
}

/// The whole value if its name sounds secret, else any password in it.
pub fn secrets_in(name: &str, value: &str) -> Vec<String> {
    let name = name.to_lowercase();
    let is_long_key = name.ends_with("key") && value.len() >= SHORTEST_KEY;
    if is_long_key || SECRET_NAMES.split(' ').any(|word| name.contains(word)) {
        return [value.to_owned()].into_iter().filter(|value| !value.is_empty()).collect();
    }
    passwords_in(value)
}

/// In a URL or a connection string, as typed and as meant.
fn passwords_in(value: &str) -> Vec<String> {
    let login = value.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')).map(|(login, _)| login);
    let in_url = login.and_then(|login| login.split_once(':')).map(|(_, password)| password);
    let as_parameter = value.split_once("password=").and_then(|(_, rest)| match rest.strip_prefix('\'') {
        Some(quoted) => quoted.split('\'').next(),
        None => rest.split([' ', '&']).next(),
    });
    let spellings = |password: &str| {
        [password.to_owned(), percent_encoding::percent_decode_str(password).decode_utf8_lossy().into_owned()]
    };
    in_url.into_iter().chain(as_parameter).filter(|password| !password.is_empty()).flat_map(spellings).collect()
}

/// Reads `.env`. The libraries for it fill `$NAME` in from the process, which Rill's templates must not see.
pub fn parse_dotenv(file: &SourceFile) -> Result<BTreeMap<String, String>, Diagnostic> {
    let (mut values, mut rest) = (BTreeMap::new(), file.text.trim_start());
    while !rest.is_empty() {
        let refuse = |message: &str| {
            let line = file.text[..file.text.len() - rest.len()].matches('\n').count() + 1;
            Diagnostic::new(message).at(source::unshown(&file.path, line))
        };
        let line = rest.lines().next().unwrap_or_default();
        let mut end = line.len();
        if !line.starts_with('#') {
            let equals = line.find(['=', ':']).ok_or_else(|| refuse("expected NAME=VALUE"))?;
            let name = line[..equals].trim_start_matches("export ").trim();
            let start = line.len() - line[equals + 1..].trim_start().len();
            let value = match line[start..].chars().next() {
                Some(quote @ ('"' | '\'')) => {
                    let (value, length) =
                        unquote(&rest[start + 1..], quote).ok_or_else(|| refuse("this quote is never closed"))?;
                    end = start + 1 + length;
                    value
                }
                _ => line[equals + 1..].split(" #").next().unwrap_or_default().trim().to_owned(),
            };
            values.insert(name.to_owned(), value);
        }
        rest = rest[end..].trim_start();
    }
    Ok(values)
}

/// The text up to the closing quote, and the bytes up to and with it. Only double quotes have escapes.
fn unquote(text: &str, quote: char) -> Option<(String, usize)> {
    let (mut value, mut chars) = (String::new(), text.char_indices());
    loop {
        match chars.next()? {
            (at, c) if c == quote => return Some((value, at + 1)),
            (_, '\\') if quote == '"' => value.push(match chars.next()?.1 {
                'n' => '\n',
                'r' => '\r',
                other => other,
            }),
            (_, c) => value.push(c),
        }
    }
}
