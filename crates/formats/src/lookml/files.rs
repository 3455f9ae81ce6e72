//! Finds and reads LookML files: projects, their manifests and imports, and what an `include` reaches.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use dripstone_model::{Diagnostic, SourceFile};
use walkdir::{DirEntry, WalkDir};
use wildmatch::WildMatch;

use super::Outcome;
use super::constants::Constants;
use super::syntax::{self, Node};
use crate::source;

const IMPORTS: &str = "imported_projects";
const MANIFEST: &str = "manifest.lkml";

/// The LookML files under `root`, as paths from `folder`.
pub fn list(folder: &Path, root: &str) -> BTreeSet<String> {
    let wanted = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_foreign = || {
            matches!(&*name, "node_modules" | "target" | "__pycache__" | IMPORTS)
                || entry.path().join("pyvenv.cfg").exists()
        };
        entry.depth() == 0 || !(name.starts_with('.') || entry.file_type().is_dir() && is_foreign())
    };
    let top = folder.join(root);
    let entries = WalkDir::new(&top).follow_links(true).into_iter().filter_entry(wanted).flatten();
    let paths = entries.filter(|entry| entry.path().extension().is_some_and(|it| it == "lkml")).filter_map(|entry| {
        Some(within(root, &entry.path().strip_prefix(&top).ok()?.to_str()?.replace(std::path::MAIN_SEPARATOR, "/")))
    });
    paths.filter(|path| !path.ends_with(".dashboard.lkml")).collect()
}

fn within(folder: &str, path: &str) -> String {
    if folder.is_empty() { path.to_owned() } else { format!("{folder}/{path}") }
}

fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(source::parent(path)), |path| (!path.is_empty()).then(|| source::parent(path)))
}

struct Project {
    root: String,
    paths: Rc<BTreeSet<String>>,
    manifest: Option<Node>,
    constants: Constants,
}

pub struct File {
    pub path: String,
    project: Rc<Project>,
    /// Empty if it could not be read.
    pub source: Arc<SourceFile>,
    pub tree: Outcome<Node>,
    /// Some model includes it.
    pub is_reached: Cell<bool>,
}

type Included = Rc<[Rc<File>]>;

/// Each file is parsed once, and an imported one only if it is included.
pub struct Files<'a> {
    folder: &'a Path,
    own: Rc<BTreeSet<String>>,
    projects: RefCell<HashMap<String, Rc<Project>>>,
    parsed: RefCell<HashMap<String, Rc<File>>>,
    /// By the including file's folder and the pattern.
    includes: RefCell<HashMap<(String, String), Included>>,
    pub warnings: RefCell<Vec<Diagnostic>>,
}

impl<'a> Files<'a> {
    pub fn new(folder: &'a Path, own: BTreeSet<String>) -> Self {
        let (projects, parsed, includes, warnings) = Default::default();
        Self { folder, own: Rc::new(own), projects, parsed, includes, warnings }
    }

    /// Every file that is not imported. A file belongs to the nearest manifest above it.
    pub fn own(&self) -> Vec<Rc<File>> {
        let open = |path: &String| {
            let root = ancestors(path).find(|folder| self.own.contains(&within(folder, MANIFEST))).unwrap_or("");
            self.open(path, &self.project(root, || Rc::clone(&self.own), None))
        };
        self.own.iter().map(open).collect()
    }

    fn project(
        &self,
        root: &str,
        paths: impl FnOnce() -> Rc<BTreeSet<String>>,
        importer: Option<(&Project, &str)>,
    ) -> Rc<Project> {
        let load = || {
            let file = source::read_if_present(self.folder, &within(root, MANIFEST)).ok().flatten();
            let manifest = file.and_then(|file| syntax::parse(&file, &|text| Ok(text.to_owned())).ok());
            let mut constants = Constants::of(manifest.as_ref());
            if let Some((Project { manifest: Some(theirs), constants: outer, .. }, name)) = importer {
                constants.apply_overrides(theirs, name, outer);
            }
            Rc::new(Project { root: root.to_owned(), paths: paths(), manifest, constants })
        };
        Rc::clone(self.projects.borrow_mut().entry(root.to_owned()).or_insert_with(load))
    }

    fn open(&self, path: &str, project: &Rc<Project>) -> Rc<File> {
        let load = || {
            let read = source::read(self.folder, path);
            let source = read.clone().unwrap_or_else(|_| SourceFile::new(path, ""));
            let tree = read.and_then(|file| syntax::parse(&file, &|text| project.constants.expand(text)));
            Rc::new(File {
                path: path.to_owned(),
                project: Rc::clone(project),
                source,
                tree,
                is_reached: Cell::new(false),
            })
        };
        Rc::clone(self.parsed.borrow_mut().entry(path.to_owned()).or_insert_with(load))
    }

    /// Visits the top-level parameters that `starts` reach, with each include in its place and each file once.
    /// A file that cannot be parsed is given to `broken` instead.
    pub fn walk(&self, starts: &[Rc<File>], mut visit: impl FnMut(&Arc<Node>), mut broken: impl FnMut(&Rc<File>)) {
        let mut seen = HashSet::new();
        let mut stack: Vec<_> = starts.iter().rev().map(|file| (Rc::clone(file), 0)).collect();
        while let Some((file, position)) = stack.pop() {
            if position == 0 && !seen.insert(Rc::as_ptr(&file)) {
                continue;
            }
            file.is_reached.set(true);
            let Ok(tree) = &file.tree else {
                broken(&file);
                continue;
            };
            let Some(node) = tree.children.get(position) else { continue };
            stack.push((Rc::clone(&file), position + 1));
            if node.key == "include" {
                stack.extend(self.included(&file, node).iter().rev().map(|file| (Rc::clone(file), 0)));
            } else {
                visit(node);
            }
        }
    }

    fn included(&self, from: &File, include: &Node) -> Included {
        let find = || {
            let found = self.find(from, include.text.trim());
            found.map_err(|error| self.warnings.borrow_mut().push(error.at(include.at.clone()))).unwrap_or_default()
        };
        let key = (source::parent(&from.path).to_owned(), include.text.clone());
        Rc::clone(self.includes.borrow_mut().entry(key).or_insert_with(|| find().into()))
    }

    fn find(&self, from: &File, pattern: &str) -> Outcome<Vec<Rc<File>>> {
        if pattern.contains("dashboard") && !pattern.contains("view") && !pattern.ends_with(".lkml")
            || ["lookml", "md", "json", "topojson", "geojson", "js"].contains(&source::extension(pattern))
        {
            // Such an include usually names no LookML, and then nothing is amiss.
            return Ok(self.search(from, pattern).unwrap_or_default());
        }
        let found = self.search(from, pattern)?;
        if found.is_empty() && !pattern.contains('*') {
            return Err(Diagnostic::new(format!("`{pattern}` matches no file")));
        }
        Ok(found)
    }

    fn search(&self, from: &File, pattern: &str) -> Outcome<Vec<Rc<File>>> {
        let mut project = Rc::clone(&from.project);
        let (bases, pattern): (Vec<String>, _) = if let Some(imported) = pattern.strip_prefix("//") {
            let (name, pattern) = imported.split_once('/').unwrap_or((imported, ""));
            project = self.import(&from.project, name)?;
            (vec![String::new()], pattern)
        } else {
            let inner = from.path[project.root.len()..].trim_start_matches('/');
            match pattern.strip_prefix('/') {
                // With no manifest to mark the root, the project may start in any folder above the file.
                Some(pattern) if project.manifest.is_none() => {
                    (ancestors(inner).collect::<Vec<_>>().into_iter().rev().map(str::to_owned).collect(), pattern)
                }
                Some(pattern) => (vec![String::new()], pattern),
                None => (vec![source::parent(inner).to_owned()], pattern),
            }
        };
        // An imported project may also start a path with its own name.
        let name = project.root.rsplit('/').next().unwrap_or_default();
        let unprefixed = pattern.strip_prefix(name).and_then(|rest| rest.strip_prefix('/')).map(str::to_owned);
        let patterns = bases.iter().filter_map(|base| source::join(base, pattern)).chain(unprefixed);
        let mut matches = patterns.map(|pattern| matching(&project.paths, &within(&project.root, &pattern)));
        let paths = matches.find(|paths| !paths.is_empty()).unwrap_or_default();
        Ok(paths.into_iter().map(|path| self.open(path, &project)).collect())
    }

    fn import(&self, importer: &Project, name: &str) -> Outcome<Rc<Project>> {
        let beside = match importer.root.as_str() {
            "" => format!("../{name}"),
            root => within(source::parent(root), name),
        };
        let places = [within(&importer.root, &within(IMPORTS, name)), within(IMPORTS, name), beside];
        let is_plain = !name.is_empty() && !name.starts_with('.') && !name.contains('\\');
        let root = places.iter().find(|root| is_plain && self.folder.join(root).is_dir()).ok_or_else(|| {
            Diagnostic::new(format!("the imported project `{name}` is not here"))
                .hint(format!("check it out as {} or {}", places[2], places[0]))
        })?;
        Ok(self.project(root, || Rc::new(list(self.folder, root)), Some((importer, name))))
    }
}

/// In order of path. The ending may be left out.
fn matching<'a>(paths: &'a BTreeSet<String>, pattern: &str) -> Vec<&'a String> {
    let Some((start, _)) = pattern.split_once('*') else {
        let endings = ["", ".lkml", ".view.lkml", ".explore.lkml"];
        return endings.iter().find_map(|ending| paths.get(&format!("{pattern}{ending}"))).into_iter().collect();
    };
    let parts: Vec<_> = pattern.split('/').map(|part| (part, WildMatch::new(part))).collect();
    let fits = |path: &str| {
        let names: Vec<_> = path.split('/').collect();
        // How many names the parts so far may have used up.
        let mut used = BTreeSet::from([0]);
        for (position, (part, glob)) in parts.iter().enumerate() {
            if part.contains("**") {
                used = used.first().map_or_else(BTreeSet::new, |&fewest| (fewest..names.len()).collect());
            }
            if *part != "**" || position + 1 == parts.len() {
                let fits = |at: &usize| names.get(*at).is_some_and(|name| glob.matches(name));
                used = used.into_iter().filter(fits).map(|at| at + 1).collect();
            }
        }
        used.contains(&names.len())
    };
    let candidates = paths.range(start.to_owned()..).take_while(|path| path.starts_with(start));
    candidates.filter(|path| fits(path.trim_end_matches(".lkml")) || fits(path)).collect()
}
