//! Rill's YAML: its usual slips, its overrides, and the lines behind its texts.

use std::sync::Arc;

use dripstone_model::{Anchor, Diagnostic, Location, SourceFile, Sql};
use serde_json::{Map, Value};

use crate::source;

pub type Keys = Map<String, Value>;

fn is_key(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || " _-.".contains(c))
}

/// A file's `type`, read without parsing so that a broken dashboard is as quiet as a sound one.
pub fn stated_type(file: &SourceFile) -> Option<String> {
    let value = file.text.lines().find_map(|line| line.strip_prefix("type:").or(line.strip_prefix("kind:")))?;
    Some(value.split('#').next()?.trim().trim_matches(['"', '\'']).to_lowercase())
}

pub fn parse(file: &Arc<SourceFile>) -> Result<Keys, Diagnostic> {
    parse_as(&file.text, file)
}

/// For a file that may hold credentials: only its keys are shown. Its templates need no quotes.
pub fn parse_private(file: &SourceFile) -> Result<(Keys, Arc<SourceFile>), Diagnostic> {
    let (mut text, mut shown) = (String::new(), String::new());
    for line in file.text.lines() {
        let pair = line.split_once(':').filter(|(key, rest)| is_key(key) && !rest.starts_with("//"));
        shown += &pair.map_or("…\n".to_owned(), |(key, _)| format!("{key}: …\n"));
        text += &match pair.map(|(key, value)| (key, value.split(" #").next().unwrap_or_default().trim())) {
            Some((key, value)) if value.starts_with("{{") => format!("{key}: '{}'\n", value.replace('\'', "''")),
            _ => format!("{line}\n"),
        };
    }
    let shown = SourceFile::new(&file.path, shown);
    Ok((parse_as(&text, &shown)?, shown))
}

fn parse_as(text: &str, shown: &Arc<SourceFile>) -> Result<Keys, Diagnostic> {
    let error = match source::parse_yaml(text, shown) {
        Ok(Value::Object(keys)) => return Ok(keys),
        Ok(Value::Null) => return Ok(Keys::new()),
        Ok(_) => Diagnostic::new("the file must be a map of keys and values").at(Location::new(shown, 1)),
        Err(error) => error,
    };
    let reached = error.location.as_ref().map_or(1, |at| at.line);
    for (number, line) in (1..).zip(text.lines()).take(reached + 1) {
        let Some((key, value)) = line.split_once(':').filter(|(key, _)| is_key(key) && !key.contains(' ')) else {
            continue;
        };
        let at = Location::new(shown, number);
        if value.starts_with(|c: char| !c.is_whitespace() && c != '/') {
            let shown_line = shown.text.lines().nth(number - 1).unwrap_or_default();
            let value = shown_line.split_once(':').map_or("", |(_, value)| value.trim());
            let error = Diagnostic::new(format!("invalid YAML: `{key}:` needs a space after its colon"));
            return Err(error.at(at).hint(format!("write `{key}: {value}`")));
        }
        if value.trim_start().starts_with("{{") {
            let error = Diagnostic::new("invalid YAML: a value cannot start with {{");
            return Err(error.at(at).hint("put the value in quotes"));
        }
    }
    Err(error)
}

/// Lays `upper` over `keys`. The maps under the keys in `by_field` are merged, and all else is replaced.
pub fn overlay(keys: &mut Keys, upper: Keys, by_field: &[&str]) {
    for (key, value) in upper {
        match (keys.get_mut(&key), value) {
            (Some(Value::Object(lower)), Value::Object(upper)) if by_field.contains(&key.as_str()) => {
                lower.extend(upper);
            }
            (_, value) => _ = keys.insert(key, value),
        }
    }
}

/// Applies the overrides for `environment` and drops the others. Any environment but `dev` starts from `prod`.
pub fn apply_environment(keys: &mut Keys, environment: &str, by_field: &[&str]) {
    let (dev, prod) = (keys.shift_remove("dev"), keys.shift_remove("prod"));
    let has_old_spelling = keys.get("env").is_some_and(|env| env["dev"].is_object() || env["prod"].is_object());
    let named = keys.shift_remove(if has_old_spelling { "env" } else { "environment_overrides" }).unwrap_or_default();
    let (short, base) = if environment == "dev" { (dev, "dev") } else { (prod, "prod") };
    for upper in [named.get(base).cloned(), short, named.get(environment).filter(|_| environment != base).cloned()] {
        if let Some(Value::Object(upper)) = upper {
            overlay(keys, upper, by_field);
        }
    }
}

/// A whole file as SQL.
pub fn file_as_sql(file: &Arc<SourceFile>) -> Sql {
    let starts = [0].into_iter().chain(file.text.match_indices('\n').map(|(at, _)| at + 1));
    let anchors = starts.zip(1..).map(|(offset, line)| Anchor { offset, line }).collect();
    Sql { text: file.text.clone(), origin: Some(Location::new(file, 1)), anchors, ..Sql::default() }
}

/// Ties the value of `key` to its lines, however YAML folded or quoted it. Among the places where the key occurs,
/// the one that is followed by this text is taken.
pub fn value_as_sql(text: String, key: &str, near: &Location) -> Sql {
    let (file, label) = (&near.file, format!("{key}:"));
    let attempts = file.text.match_indices(&label).take(1000).map(|(at, _)| align(&text, file, at + label.len()));
    let best = attempts.filter(|(matched, _)| *matched > 0).min_by_key(|(matched, _)| std::cmp::Reverse(*matched));
    let mut anchors = best.map_or_else(|| vec![Anchor { offset: 0, line: near.line }], |(_, anchors)| anchors);
    anchors[0].offset = 0;
    Sql { origin: Some(Location::new(file, anchors[0].line)), text, anchors, ..Sql::default() }
}

/// How many characters of `text` the file has from `start` on, ignoring spacing and quoting, and their anchors.
fn align(text: &str, file: &Arc<SourceFile>, start: usize) -> (usize, Vec<Anchor>) {
    let mut rest = file.text[start..].trim_start_matches([' ', '\t']);
    if rest.starts_with(['|', '>', '#']) {
        rest = rest.trim_start_matches(|c| c != '\n');
    }
    let (mut line, mut typed) = (Location::at_offset(file, start).line, rest.chars());
    let (mut matched, mut anchors) = (0, Vec::<Anchor>::new());
    for (offset, wanted) in text.char_indices().filter(|(_, c)| !c.is_whitespace()) {
        loop {
            match typed.next() {
                Some(c) if c == wanted => break,
                Some('\n') => line += 1,
                Some('\\') if typed.as_str().starts_with(['n', 't', 'r']) => _ = typed.next(),
                Some(c) if c.is_whitespace() || "\"'\\".contains(c) => {}
                _ => return (matched, anchors),
            }
        }
        matched += 1;
        if anchors.last().is_none_or(|last| last.line != line) {
            anchors.push(Anchor { offset, line });
        }
    }
    (matched, anchors)
}
