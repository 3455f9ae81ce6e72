//! Maps JavaScript stack traces to the project's lines.

use std::collections::HashMap;
use std::sync::Arc;

use dripstone_model::{Location, SourceFile};

#[derive(Default)]
pub struct Traces {
    /// For generated code, also the user's line behind each of its lines.
    files: HashMap<String, (Arc<SourceFile>, Vec<usize>)>,
}

impl Traces {
    pub fn add(&mut self, file: &Arc<SourceFile>, lines: Vec<usize>) {
        self.files.insert(file.path.clone(), (Arc::clone(file), lines));
    }

    pub fn start_of(&self, path: &str) -> Location {
        self.files.get(path).map_or_else(|| crate::source::unshown(path, 1), |(file, _)| Location::new(file, 1))
    }

    /// The innermost line that the user wrote, else the innermost in a package.
    pub fn cause(&self, stack: &str) -> Option<Location> {
        self.frames(stack).find(is_own).or_else(|| self.frames(stack).next())
    }

    /// The line to which an action belongs: the innermost under `definitions/`, else the user's outermost.
    pub fn definition(&self, stack: &str) -> Option<Location> {
        let in_definitions = self.frames(stack).find(|at| at.file.path.starts_with("definitions/") && is_own(at));
        in_definitions.or_else(|| self.frames(stack).filter(is_own).last())
    }

    fn frames(&self, stack: &str) -> impl Iterator<Item = Location> {
        stack.lines().filter_map(|frame| self.frame(frame))
    }

    /// Reads `at PATH:LINE:COLUMN` or `at NAME (PATH:LINE:COLUMN)`. A path may itself hold parentheses.
    fn frame(&self, frame: &str) -> Option<Location> {
        let (rest, _column) = frame.trim_start().strip_prefix("at ")?.rsplit_once(':')?;
        let (place, line) = rest.rsplit_once(':')?;
        let line: usize = line.parse().ok()?;
        let mut paths = [place].into_iter().chain(place.match_indices(" (").map(|(at, _)| &place[at + 2..]));
        let (file, lines) = paths.find_map(|path| self.files.get(path))?;
        let line = lines.get(line.saturating_sub(1)).or(lines.last()).copied().unwrap_or(line);
        Some(Location::new(file, line.max(1)))
    }
}

fn is_own(at: &Location) -> bool {
    !at.file.path.contains("node_modules/")
}
