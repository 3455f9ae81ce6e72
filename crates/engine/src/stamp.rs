//! Tells from a file's metadata that its contents are unchanged.

use std::fs::Metadata;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// How coarse a file system's clock may be if it records fractions of a second, and if not.
const FINE_TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_secs(2);

/// Which file it is, and when it was last written. Programs can set a file's modification time, but not this one.
#[cfg(unix)]
fn facts(metadata: &Metadata) -> Option<(String, SystemTime)> {
    use std::os::unix::fs::MetadataExt;
    let changed = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
    Some((format!("{}:{}", metadata.dev(), metadata.ino()), SystemTime::UNIX_EPOCH + changed))
}

#[cfg(not(unix))]
fn facts(_: &Metadata) -> Option<(String, SystemTime)> {
    None
}

pub(crate) fn identity(path: &Path) -> Option<String> {
    Some(facts(&std::fs::metadata(path).ok()?)?.0)
}

/// A text that any later write changes, and the file's size. `None` if there can be no such text.
pub fn of_file(path: &Path) -> Option<(String, u64)> {
    let metadata = std::fs::metadata(path).ok().filter(Metadata::is_file)?;
    let (identity, changed) = facts(&metadata)?;
    let since_epoch = changed.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    // A second write within the same tick would leave the same time, so the file is read only once that has passed.
    let tick = if since_epoch.subsec_nanos() == 0 { COARSE_TICK } else { FINE_TICK };
    std::thread::sleep(tick.saturating_sub(changed.elapsed().ok()?));
    let stamp = format!("{identity} {} {since_epoch:?} {:?}", metadata.len(), metadata.modified().ok()?);
    Some((stamp, metadata.len()))
}
