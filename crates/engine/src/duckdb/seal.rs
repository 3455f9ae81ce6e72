//! Proof that no other program has written to the file since Dripstone closed it.
//!
//! Every commit leaves a write-ahead log or a new header, which counts the checkpoints. So a cache beside the file lists
//! the last few headers that Dripstone left, each with a text that it is to be reminded of.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use dripstone_model::tokens;

/// The file's own header, and the two between which checkpoints alternate.
const HEADERS: usize = 3 * 4096;
/// A copy of the file from so many runs ago is still recognised.
const REMEMBERED: usize = 32;

/// Closing any descriptor of a file would release this process's lock on it, so these stay open.
static FILES: Mutex<Vec<(String, File)>> = Mutex::new(Vec::new());

pub(super) struct SealedFile {
    path: PathBuf,
    /// The headers when the file was opened.
    found: Option<String>,
}

fn has_log(path: &Path) -> bool {
    [".wal", ".wal.checkpoint", ".wal.recovery"].iter().any(|ending| {
        let mut log = path.as_os_str().to_owned();
        log.push(ending);
        std::fs::metadata(log).is_ok_and(|log| log.len() > 0)
    })
}

fn headers(path: &Path) -> Option<String> {
    let (identity, mut files) = (crate::stamp::identity(path)?, FILES.lock().unwrap_or_else(PoisonError::into_inner));
    if !files.iter().any(|(known, _)| *known == identity) {
        files.push((identity.clone(), File::open(path).ok()?));
    }
    let (mut file, mut bytes) = (&files.iter().find(|(known, _)| *known == identity)?.1, vec![0; HEADERS]);
    file.rewind().and_then(|()| file.read_exact(&mut bytes)).ok()?;
    (!has_log(path)).then(|| tokens::digest_bytes(&bytes))
}

impl SealedFile {
    /// To be called once the file is locked, and before anything is written.
    pub(super) fn new(path: &Path) -> Option<Self> {
        let path = path.canonicalize().ok()?;
        Some(Self { found: headers(&path), path })
    }

    fn cache(&self) -> Option<PathBuf> {
        let name = format!("{}.seals", self.path.file_name()?.to_string_lossy());
        Some(self.path.parent()?.join(".dripstone").join(name))
    }

    pub(super) fn open(&self, contents: &str) -> Option<String> {
        let key = format!("{} {contents} ", self.found.as_ref()?);
        let listed = std::fs::read_to_string(self.cache()?).ok()?;
        listed.lines().find_map(|line| line.strip_prefix(&key)).map(str::to_owned)
    }

    pub(super) fn needs_checkpoint(&self) -> bool {
        has_log(&self.path)
    }

    pub(super) fn close(&self, contents: &str, text: &str) -> Option<()> {
        let (cache, key) = (self.cache()?, format!("{} {contents} ", headers(&self.path)?));
        let (line, listed) = (format!("{key}{text}"), std::fs::read_to_string(&cache).unwrap_or_default());
        if listed.lines().any(|it| it == line) {
            return Some(());
        }
        let older = listed.lines().filter(|it| !it.starts_with(&key));
        let lines: Vec<_> = [line.as_str()].into_iter().chain(older).take(REMEMBERED).collect();
        std::fs::create_dir_all(cache.parent()?).ok()?;
        let mut draft = tempfile::NamedTempFile::new_in(cache.parent()?).ok()?;
        draft.write_all(lines.join("\n").as_bytes()).ok()?;
        draft.persist(cache).ok().map(drop)
    }
}
