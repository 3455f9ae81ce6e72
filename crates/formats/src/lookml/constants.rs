//! A manifest's constants, which `@{NAME}` stands for.

use std::collections::HashMap;

use dripstone_model::Diagnostic;

use super::Outcome;
use super::syntax::Node;

const USE_LIMIT: usize = 10_000;
const DEPTH_LIMIT: usize = 16;
const GROWTH_LIMIT_MIB: usize = 4;

pub struct Constants(HashMap<String, String>);

fn value(constant: &Node) -> Option<(String, String)> {
    Some((constant.text.clone(), constant.get("value")?.text.clone()))
}

impl Constants {
    pub fn of(manifest: Option<&Node>) -> Self {
        Self(manifest.iter().flat_map(|manifest| manifest.all("constant")).filter_map(|it| value(it)).collect())
    }

    /// Takes the values that `manifest`, whose own constants are `outer`, gives to its import called `project`.
    pub fn apply_overrides(&mut self, manifest: &Node, project: &str, outer: &Self) {
        let imports = manifest.all("local_dependency").chain(manifest.all("remote_dependency"));
        let imports = imports.filter(|import| import.word("project").unwrap_or(&import.text) == project);
        for (name, text) in imports.flat_map(|import| import.all("override_constant")).filter_map(|it| value(it)) {
            self.0.insert(name, outer.expand(&text).unwrap_or(text));
        }
    }

    /// An unknown constant stays as it is, to be reported only if a table needs the text.
    pub fn expand(&self, text: &str) -> Outcome<String> {
        let (mut expanded, mut uses) = (String::new(), 0);
        self.write(text, &mut expanded, 0, &mut uses, text.len() + (GROWTH_LIMIT_MIB << 20))?;
        Ok(expanded)
    }

    fn write(&self, mut text: &str, out: &mut String, depth: usize, uses: &mut usize, room: usize) -> Outcome<()> {
        while let Some((before, (name, after))) =
            text.split_once("@{").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
        {
            *uses += 1;
            if depth >= DEPTH_LIMIT || *uses > USE_LIMIT || out.len() > room {
                let limits = format!("{DEPTH_LIMIT} levels, {USE_LIMIT} uses or {GROWTH_LIMIT_MIB} MiB");
                return Err(Diagnostic::new(format!("constants expand beyond the limit of {limits}"))
                    .hint(format!("does `{name}` refer to itself?")));
            }
            out.push_str(before);
            match self.0.get(name.trim()) {
                Some(value) => self.write(value, out, depth + 1, uses, room)?,
                None => out.push_str(&format!("@{{{name}}}")),
            }
            text = after;
        }
        out.push_str(text);
        Ok(())
    }
}

/// Refuses text in which a constant is left.
pub fn check(text: &str) -> Outcome<()> {
    let names = text.split("@{").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    match names.into_iter().find(|name| name.starts_with(char::is_alphabetic) && name.chars().all(super::is_word)) {
        Some(name) => Err(Diagnostic::new(format!("unknown constant `{name}`")).hint("define it in manifest.lkml")),
        None => Ok(()),
    }
}
