//! Local files that match a glob, each with a signature that changes whenever its content does.

use std::fs::Metadata;
use std::path::Path;

use dripstone_model::Diagnostic;
use glob::{MatchOptions, Pattern};
use jiff::{SignedDuration, Timestamp};

/// How far apart two writes can be and still get the same time: with fractions of a second, and without.
const FINE_TICK: SignedDuration = SignedDuration::from_millis(20);
const COARSE_TICK: SignedDuration = SignedDuration::from_secs(2);
const ALTERNATIVE_LIMIT: usize = 1000;

pub struct File {
    /// Relative to the project where the pattern is, so that it is the same in every checkout.
    pub uri: String,
    pub modified: Timestamp,
    pub signature: String,
}

/// In order of path. As in a shell, a wildcard matches no hidden file.
pub fn list(folder: &Path, pattern: &str) -> Result<Vec<File>, Diagnostic> {
    let is_relative = Path::new(pattern).is_relative();
    let base = if is_relative { format!("{}/", Pattern::escape(&folder.to_string_lossy())) } else { String::new() };
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let unreadable =
        |path: &Path, error: &std::io::Error| Diagnostic::new(format!("cannot read {}: {error}", path.display()));

    let (mut files, mut wait) = (Vec::new(), SignedDuration::ZERO);
    for pattern in alternatives(pattern.trim_start_matches("./"))? {
        // The library takes a final `**` for folders only.
        let pattern = if pattern.ends_with("**") { pattern + "/*" } else { pattern };
        let paths = glob::glob_with(&format!("{base}{pattern}"), options)
            .map_err(|error| Diagnostic::new(format!("`{pattern}` is not a valid glob: {}", error.msg)))?;
        for path in paths {
            let path = path.map_err(|error| unreadable(error.path(), error.error()))?;
            let metadata = match path.metadata() {
                Ok(metadata) if metadata.is_file() => metadata,
                Err(error) if error.kind() != std::io::ErrorKind::NotFound => return Err(unreadable(&path, &error)),
                _ => continue,
            };
            let modified: Timestamp =
                metadata.modified().ok().and_then(|time| time.try_into().ok()).unwrap_or_default();
            let (changed, identity) = last_change(&metadata).unwrap_or((modified, 0));
            let tick = if changed.subsec_nanosecond() == 0 { COARSE_TICK } else { FINE_TICK };
            wait = wait.max((tick - Timestamp::now().duration_since(changed)).min(tick));

            let shown = path.strip_prefix(folder).ok().filter(|_| is_relative).unwrap_or(&path);
            let uri = shown.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
            let times = (modified.as_nanosecond(), changed.as_nanosecond());
            files.push(File {
                uri,
                modified,
                signature: format!("{} {} {} {identity}", metadata.len(), times.0, times.1),
            });
        }
    }
    // A write within the same tick would leave a signature as it is. Once the tick has passed, each write either
    // came before the file is loaded or changes the signature.
    std::thread::sleep(wait.unsigned_abs());
    files.sort_unstable_by(|a, b| a.uri.cmp(&b.uri));
    files.dedup_by(|a, b| a.uri == b.uri);
    Ok(files)
}

/// The time that no program can set back, and the inode.
#[cfg(unix)]
fn last_change(metadata: &Metadata) -> Option<(Timestamp, u64)> {
    use std::os::unix::fs::MetadataExt;
    Some((Timestamp::new(metadata.ctime(), metadata.ctime_nsec() as i32).ok()?, metadata.ino()))
}

#[cfg(not(unix))]
fn last_change(_: &Metadata) -> Option<(Timestamp, u64)> {
    None
}

/// The patterns that `{a,b}` stands for.
fn alternatives(pattern: &str) -> Result<Vec<String>, Diagnostic> {
    let (mut open, mut done) = (vec![pattern.to_owned()], Vec::new());
    while let Some(pattern) = open.pop() {
        let braces = pattern.split_once('}').and_then(|(head, after)| Some((head.rsplit_once('{')?, after)));
        match braces {
            Some(((before, choices), after)) => {
                open.extend(choices.split(',').map(|choice| format!("{before}{choice}{after}")));
            }
            None => done.push(pattern),
        }
        if done.len() > ALTERNATIVE_LIMIT {
            return Err(Diagnostic::new(format!(
                "the glob has more than the limit of {ALTERNATIVE_LIMIT} alternatives"
            )));
        }
    }
    Ok(done)
}
