//! What `require` finds, and what it makes of it.

use std::path::Path;
use std::sync::Arc;

use dripstone_model::{Diagnostic, SourceFile};
use serde_json::{Value, json};

use super::template::{Program, Template};
use crate::{Settings, source};

pub const WRAPPER_START: &str = "(function(exports,require,module,__filename,__dirname){";

/// The file that `request` means in the file `from`. Both are relative to the project.
pub fn locate(folder: &Path, from: &str, request: &str) -> Result<String, Diagnostic> {
    let outside = || Diagnostic::new(format!("cannot require `{request}`: it is outside the project"));
    let is_relative = matches!(request.split('/').next(), Some("." | ".."));
    let mut bases = Vec::new();
    if is_relative {
        bases.push(source::parent(from).to_owned());
    } else {
        let ancestors = Path::new(from).ancestors().skip(1);
        bases.extend(ancestors.map(|ancestor| format!("{}/node_modules", ancestor.display())));
        // Dataform also looks in the project's folder, for `includes/x` and `index`.
        bases.insert(if from.contains("node_modules/") { bases.len() } else { 0 }, String::new());
    }
    for base in bases {
        let path = source::join(&base, request).ok_or_else(outside)?;
        if let Some(path) = as_file(folder, &path).or_else(|| as_folder(folder, &path)) {
            return confine(folder, &path).ok_or_else(outside);
        }
    }

    let error = Diagnostic::new(format!("cannot find the module `{request}`"));
    let builtins = ["fs", "os", "util", "crypto", "child_process", "http", "https", "net", "url", "assert", "process"];
    Err(if request.starts_with("node:") || builtins.contains(&request) {
        error.hint("`path` is the only Node.js module that a project can use")
    } else if is_relative || request.starts_with("includes/") {
        let wanted = source::join(if is_relative { source::parent(from) } else { "" }, request).unwrap_or_default();
        let siblings = source::list(folder, source::parent(&wanted), 1);
        error.suggest(source::stem(&wanted), siblings.iter().map(|path| source::stem(path)))
    } else {
        error.hint("if it is a package, run `npm install` in the project's folder")
    })
}

/// One name for a file however it is reached, or `None` if a link leads out of the project.
/// Package managers link packages from anywhere, so those may.
pub fn confine(folder: &Path, path: &str) -> Option<String> {
    let real = folder.join(path).canonicalize().ok()?;
    let is_installed = path.split('/').any(|part| part == "node_modules");
    match real.strip_prefix(folder) {
        Ok(inside) if is_installed => Some(inside.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")),
        Ok(_) => Some(path.to_owned()),
        Err(_) => is_installed.then(|| path.to_owned()),
    }
}

fn as_file(folder: &Path, path: &str) -> Option<String> {
    ["", ".js", ".json", ".cjs"].iter().map(|ending| format!("{path}{ending}")).find(|path| folder.join(path).is_file())
}

fn as_folder(folder: &Path, path: &str) -> Option<String> {
    let index = |path: &str| as_file(folder, &source::join(path, "index")?);
    let main = manifest(folder, path).and_then(|manifest| {
        let main = source::join(path, entry_point(&manifest["exports"]).or(manifest["main"].as_str())?)?;
        as_file(folder, &main).or_else(|| index(&main))
    });
    main.or_else(|| index(path))
}

/// The `package.json` in the folder `path`.
pub fn manifest(folder: &Path, path: &str) -> Option<Value> {
    serde_json::from_str(&source::read(folder, &source::join(path, "package.json")?).ok()?.text).ok()
}

fn entry_point(exports: &Value) -> Option<&str> {
    exports
        .as_str()
        .or_else(|| [".", "require", "node", "default"].iter().find_map(|key| entry_point(exports.get(key)?)))
}

/// A file, ready for the interpreter.
pub struct Module {
    pub file: Arc<SourceFile>,
    pub body: Result<Body, Diagnostic>,
}

pub enum Body {
    /// The exports of a file that holds no code, as JSON.
    Data(String),
    Script(Program),
    Template(Template, Program),
}

impl Module {
    /// Needs no interpreter, so another thread can do it ahead of time.
    pub fn read(path: &str, settings: &Settings, is_dataform_2: bool) -> Result<Self, Diagnostic> {
        let file = source::read(&settings.folder, path)?;
        let data = |exports: Value| Body::Data(exports.to_string());
        let body = match source::extension(path) {
            _ if super::is_template(path, is_dataform_2) => {
                Template::parse(Arc::clone(&file), settings.dialect).map(|template| {
                    let program = template.program();
                    Body::Template(template, program)
                })
            }
            "json" => source::parse_json(&file.text, &file).map(data),
            "ipynb" => source::parse_json(&file.text, &file).map(|value| data(json!({ "asJson": value }))),
            "yaml" | "yml" => source::parse_yaml(&file.text, &file).map(|value| data(json!({ "asJson": value }))),
            "sql" => Ok(data(json!({ "query": file.text }))),
            "md" => Ok(data(json!({ "contents": file.text }))),
            _ => {
                let [comment, code] = file.text.strip_prefix("#!").map_or(["", &file.text], |rest| ["//", rest]);
                let lines = (1..=file.text.lines().count().max(1)).collect();
                Ok(Body::Script(Program { code: format!("{WRAPPER_START}{comment}{code}\n}})"), lines }))
            }
        };
        Ok(Self { file, body })
    }
}
