//! Runs the Liquid in a piece of SQL. Looker's own tags come out as `${!tag argument}`, for the substitution after it.

use std::io::Write;
use std::sync::LazyLock;

use ::liquid::model::{Object, Value};
use ::liquid::{Parser, ParserBuilder};
use dripstone_model::{Diagnostic, Location};

use super::Outcome;

const NESTING_LIMIT: usize = 32;
const WORD_LIMIT: usize = 500;
const TURN_LIMIT: usize = 10_000;
const SIZE_LIMIT: usize = 1 << 20;
/// No such variable exists, so showing it stops the template.
const TRIPWIRE: &str = "dripstone_limit";

const LOOKER_TAGS: [&str; 7] =
    ["parameter", "date_start", "date_end", "condition", "endcondition", "incrementcondition", "endincrementcondition"];
const BLOCKS: [&str; 8] = ["if", "unless", "case", "for", "tablerow", "capture", "comment", "ifchanged"];

static PARSER: LazyLock<Result<Parser, ::liquid::Error>> = LazyLock::new(|| ParserBuilder::with_stdlib().build());

/// Liquid that is ready to run.
#[derive(Default)]
pub struct Template {
    text: String,
    needs_liquid: bool,
    /// Looker's variables that it mentions, such as `orders.id._in_query` or `_filters.orders.id`, in parts.
    pub variables: Vec<Vec<String>>,
    /// For each open block, the variable that it captures.
    open: Vec<Option<String>>,
}

impl Template {
    /// `mark` gives the mark for a line, and is called for each that holds SQL.
    pub fn new(mut rest: &str, at: &Location, mut mark: impl FnMut(usize) -> String) -> Outcome<Self> {
        let (mut template, mut line) = (Self::default(), at.line);
        loop {
            let is_opening = |&start: &usize| rest[start + 1..].starts_with(['%', '{']);
            let start = rest.match_indices('{').map(|(start, _)| start).find(is_opening).unwrap_or(rest.len());
            for text in rest[..start].split_inclusive('\n') {
                let (indent, sql) = text.split_at(text.len() - text.trim_start().len());
                // Captured text may be compared, so it stays as typed.
                let is_marked = !sql.is_empty() && template.open.iter().all(Option::is_none);
                template.text.extend([indent, &if is_marked { mark(line) } else { String::new() }, sql]);
                line += usize::from(text.ends_with('\n'));
            }
            rest = &rest[start..];
            if rest.is_empty() {
                return Ok(template);
            }
            let here = Location::new(&at.file, line);
            let closer = if rest.starts_with("{%") { "%}" } else { "}}" };
            let unclosed = || Diagnostic::new(format!("this Liquid is never closed with `{closer}`")).at(here.clone());
            let mut end = rest[2..].find(closer).ok_or_else(unclosed)? + 4;
            if words(&rest[..end]).0 == "raw" {
                let last = rest.find("endraw").and_then(|start| Some(start + rest[start..].find("%}")? + 2));
                end = last.ok_or_else(unclosed)?;
                template.text += &rest[..end];
                template.needs_liquid = true;
            } else {
                template.add_tag(&rest[..end], || mark(line)).map_err(|error| error.at(here))?;
            }
            line += rest[..end].matches('\n').count();
            rest = &rest[end..];
        }
    }

    fn add_tag(&mut self, tag: &str, mark: impl FnOnce() -> String) -> Outcome<()> {
        let (name, argument) = words(tag);
        if LOOKER_TAGS.contains(&name) {
            self.text.extend((!name.starts_with("end")).then(mark));
            self.text += &format!("${{!{name} {argument}}}");
            return Ok(());
        }
        self.needs_liquid = true;
        let tag = &respelt(tag, name, argument)?;
        self.note_variables(tag);
        let range = argument.split_once('(').and_then(|(_, rest)| rest.split_once(')')?.0.split_once(".."));
        if let Some((first, last)) = range.filter(|_| matches!(name, "for" | "tablerow")) {
            self.limit(&format!("{last} | minus: {first}"), TURN_LIMIT);
        }
        self.text += tag;

        let mut assigned = (name == "assign").then(|| argument.split('=').next().unwrap_or_default().to_owned());
        if BLOCKS.contains(&name) {
            self.open.push((name == "capture").then(|| argument.to_owned()));
        } else if name.strip_prefix("end").is_some_and(|name| BLOCKS.contains(&name)) {
            assigned = self.open.pop().flatten();
        }
        if let Some(variable) = assigned {
            self.limit(&format!("{variable} | size"), SIZE_LIMIT);
        }
        if matches!(name, "for" | "tablerow") {
            self.text += "{% assign dripstone_turns = dripstone_turns | plus: 1 %}";
            self.limit("dripstone_turns", TURN_LIMIT);
        }
        if self.open.len() > NESTING_LIMIT || tag.matches('[').count() > NESTING_LIMIT {
            return Err(Diagnostic::new(format!("Liquid is nested deeper than the limit of {NESTING_LIMIT}")));
        }
        Ok(())
    }

    /// The library has no limits of its own, so the template is made to check them.
    fn limit(&mut self, amount: &str, limit: usize) {
        self.text += &format!(
            "{{% assign dripstone_amount = {amount} %}}{{% if dripstone_amount > {limit} %}}{{{{ {TRIPWIRE} }}}}{{% endif %}}"
        );
    }

    fn note_variables(&mut self, tag: &str) {
        for path in tag.split(|c| !super::is_word(c) && !".[]'\"".contains(c)) {
            let (path, index) = path.split_once('[').unwrap_or((path, ""));
            let index = Some(index.trim_matches([']', '\'', '"'])).filter(|index| !index.is_empty());
            let parts: Vec<_> = path.split('.').chain(index).map(str::to_owned).collect();
            if parts.len() > 1 && parts.iter().any(|part| part.starts_with('_')) && !self.variables.contains(&parts) {
                self.variables.push(parts);
            }
        }
    }

    /// `values` has one for each of `variables`, or none if it is unknown.
    pub fn render(self, values: Vec<Option<Value>>) -> Outcome<String> {
        if !self.needs_liquid {
            return Ok(self.text);
        }
        let mut globals = ::liquid::object!({ "dripstone_turns": 0 });
        for (path, value) in self.variables.iter().zip(values) {
            value.into_iter().for_each(|value| insert(&mut globals, path, value));
        }
        let mut output = Bounded { bytes: Vec::new(), room: self.text.len() + SIZE_LIMIT };
        let template = PARSER.as_ref().map_err(Clone::clone).and_then(|parser| parser.parse(&self.text));
        template.and_then(|template| template.render_to(&mut output, &globals)).map_err(|error| explain(&error))?;
        Ok(String::from_utf8_lossy(&output.bytes).into_owned())
    }
}

/// A tag's name and what follows it. An output has neither.
fn words(tag: &str) -> (&str, &str) {
    let inner = tag.strip_prefix("{%").and_then(|tag| tag.strip_suffix("%}")).unwrap_or_default();
    let inner = inner.trim_matches('-').trim();
    inner.split_once(char::is_whitespace).map_or((inner, ""), |(name, argument)| (name, argument.trim()))
}

/// The tag as the library must see it to read it as Looker does.
fn respelt(tag: &str, name: &str, argument: &str) -> Outcome<String> {
    let tag = tag.replace('\t', " ");
    let is_condition = matches!(name, "if" | "elsif" | "unless");
    let (mut words, mut quote) = (vec![String::new()], None);
    for c in if is_condition { argument } else { &tag }.chars() {
        match quote {
            None if c.is_whitespace() || "()".contains(c) => {
                words.push(String::new());
                continue;
            }
            None if c == '"' || c == '\'' => quote = Some(c),
            _ => quote = quote.filter(|&open| open != c),
        }
        words.last_mut().into_iter().for_each(|word| word.push(c));
    }
    words.retain(|word| !word.is_empty());
    let is_huge = |word: &&String| word.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() > 18);
    if let Some(number) = words.iter().filter(|word| !word.starts_with(['"', '\''])).find(is_huge) {
        return Err(Diagnostic::new(format!("the number in `{number}` is too large for Liquid")));
    }
    if !is_condition {
        return Ok(tag);
    }
    if words.len() > WORD_LIMIT {
        return Err(Diagnostic::new(format!("the condition is longer than the limit of {WORD_LIMIT} words")));
    }

    // Looker ignores brackets and groups from the right, while the library lets `and` bind tighter than `or`.
    let (mut condition, mut required, mut test) = (String::new(), String::new(), String::new());
    for word in words {
        match word.as_str() {
            "and" => required += &format!("{} and", std::mem::take(&mut test)),
            "or" => condition += &format!("{required}{} or", std::mem::take(&mut test)),
            _ => match field_named(&word) {
                Some(field) => test += &format!(" {field}._sql"),
                None => test += &format!(" {word}"),
            },
        }
    }
    let [before, after] = [tag.starts_with("{%-"), tag.ends_with("-%}")].map(|trims| if trims { "-" } else { "" });
    Ok(format!("{{%{before} {name}{condition}{required}{test} {after}%}}"))
}

/// A field that a condition compares, as `${field}` or `view.field`. No row is at hand, so it stands for its SQL.
fn field_named(word: &str) -> Option<&str> {
    let is_name = |part: &str| part.starts_with(char::is_alphabetic) && part.chars().all(super::is_word);
    let is_field = |(view, field): (&str, &str)| {
        is_name(view) && is_name(field) && view != "forloop" && !matches!(field, "size" | "first" | "last")
    };
    word.strip_prefix("${")
        .and_then(|word| word.strip_suffix('}'))
        .or(word.split_once('.').is_some_and(is_field).then_some(word))
}

fn insert(object: &mut Object, path: &[String], value: Value) {
    match path {
        [] => {}
        [last] => _ = object.insert(last.clone().into(), value),
        [first, rest @ ..] => {
            if let Value::Object(inner) = object.entry(first.clone()).or_insert_with(|| Value::Object(Object::new())) {
                insert(inner, rest, value);
            }
        }
    }
}

fn explain(error: &::liquid::Error) -> Diagnostic {
    let report = super::draft::plain(&error.to_string());
    if report.contains(&format!("variable={TRIPWIRE}")) || report.contains("Failed to render") {
        return Diagnostic::new(format!("Liquid exceeds the limit of {TURN_LIMIT} turns of loops or 1 MiB of text"));
    }
    // The report quotes the template with our additions, so only its cause is shown.
    let lines = || report.lines().map(str::trim);
    let cause = lines().find_map(|line| line.strip_prefix("= ")).or(lines().next()).unwrap_or_default();
    let subject = lines().find(|line| line.starts_with("requested")).and_then(|line| line.split_once('='));
    let subject = subject.map(|(_, name)| format!(" `{name}`")).unwrap_or_default();
    let error = Diagnostic::new(format!("invalid Liquid: {}{subject}", cause.trim_start_matches("liquid: ")));
    match report.contains("_user_attributes") {
        true => error.hint("a build has no user: give each user attribute with --vars NAME=VALUE"),
        false => error,
    }
}

struct Bounded {
    bytes: Vec<u8>,
    room: usize,
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.bytes.write(&bytes[..bytes.len().min(self.room - self.bytes.len())])
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
