//! Notices that the project's files were saved.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use dripstone_model::Diagnostic;
use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::Service;

/// Saves closer together than this are one, which also covers an editor that empties a file before filling it.
const QUIET: Duration = Duration::from_millis(60);
/// Files that never stop changing are read this often.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const ENDINGS: [&str; 10] = ["sql", "sqlx", "js", "json", "yaml", "yml", "lkml", "py", "jinja", "env"];

pub struct Saves {
    watcher: RecommendedWatcher,
    events: Receiver<notify::Result<Event>>,
    folder: PathBuf,
    /// One that the page has not been told of yet.
    fault: Option<notify::Error>,
}

impl Saves {
    pub fn start(folder: &Path) -> notify::Result<Self> {
        let (sender, events) = channel();
        let mut watcher = RecommendedWatcher::new(sender, Config::default().with_event_kinds(EventKindMask::CORE))?;
        watcher.watch(folder, RecursiveMode::NonRecursive)?;
        let mut saves = Self { watcher, events, folder: folder.to_owned(), fault: None };
        for entry in std::fs::read_dir(folder)? {
            saves.include(&entry?.path());
        }
        Ok(saves)
    }

    /// Top folders are watched one by one, which leaves out `.git`, Python's environments and installed packages.
    fn include(&mut self, path: &Path) {
        if path.parent() == Some(&self.folder) && path.is_dir() && self.matters(path) {
            let fault = self.watcher.watch(path, RecursiveMode::Recursive).err().filter(|_| path.exists());
            self.fault = fault.or(self.fault.take());
        }
    }

    fn matters(&self, path: &Path) -> bool {
        let inside = path.strip_prefix(&self.folder).unwrap_or(path);
        let is_aside = |part: &str| part.starts_with('.') || ["node_modules", "__pycache__"].contains(&part);
        if inside.iter().any(|part| is_aside(&part.to_string_lossy())) {
            return inside == Path::new(".env");
        }
        match inside.extension().map(|ending| ending.to_string_lossy().to_lowercase()) {
            // DuckDB spills into a folder with this ending.
            Some(ending) => ENDINGS.contains(&ending.as_str()) || ending != "tmp" && path.is_dir(),
            None => !path.is_file() && !path.join("pyvenv.cfg").exists(),
        }
    }

    pub fn follow(mut self, service: &Service) {
        // When the first and the last of the saves came that have not been read yet.
        let mut unread: Option<(Instant, Instant)> = None;
        while !service.life.is_cancelled() {
            if let Some(fault) = self.fault.take() {
                service.change(|board| board.watch_error = Some(complaint(&fault)));
            }
            let due = unread.map(|(first, last)| (last + QUIET).min(first + LONGEST_WAIT));
            let wait = due.map_or(Duration::from_millis(200), |due| due.saturating_duration_since(Instant::now()));
            if wait.is_zero() {
                unread = None;
                service.reload();
                continue;
            }
            match self.events.recv_timeout(wait) {
                Ok(Ok(event)) if event.need_rescan() || event.paths.iter().any(|path| self.matters(path)) => {
                    if event.kind.is_create()
                        || matches!(event.kind, notify::EventKind::Modify(notify::event::ModifyKind::Name(_)))
                    {
                        event.paths.iter().for_each(|path| self.include(path));
                    }
                    let now = Instant::now();
                    unread = Some((unread.map_or(now, |(first, _)| first), now));
                }
                Ok(Err(error)) => self.fault = Some(error),
                _ => {}
            }
        }
    }
}

pub fn complaint(error: &notify::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot watch the project's files: {error}"))
        .hint("--no-watch gives a button to reload them")
}
