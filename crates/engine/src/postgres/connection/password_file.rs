//! libpq's password file: lines of `host:port:database:user:password`.

use std::path::Path;

/// The password on the first line that matches. A file that others can read is passed over, as libpq does.
pub(super) fn look_up(path: &Path, wanted: [&str; 4]) -> Option<String> {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&path.metadata().ok()?) & 0o077 != 0 {
        return None;
    }
    let text = std::fs::read_to_string(path).ok()?;
    text.lines().filter(|line| !line.starts_with('#')).find_map(|mut line| {
        for wanted in wanted {
            let is_wildcard = line.starts_with("*:");
            let (value, rest) = field(line);
            line = rest.filter(|_| is_wildcard || value == wanted)?;
        }
        Some(field(line).0)
    })
}

/// The first field without its escapes, and what follows its colon.
fn field(line: &str) -> (String, Option<&str>) {
    let (mut value, mut rest) = (String::new(), line.chars());
    while let Some(next) = rest.next() {
        match next {
            ':' => return (value, Some(rest.as_str())),
            '\\' => value.push(rest.next().unwrap_or('\\')),
            other => value.push(other),
        }
    }
    (value, None)
}
