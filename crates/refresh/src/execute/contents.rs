//! Tells a partition whose files changed from one whose files were only touched, copied or checked out again.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use dripstone_model::{Model, Part, Strategy};
use xxhash_rust::xxh3::Xxh3;

use crate::plan::parts::{Records, split_signature};
use crate::state::PartRecord;

/// Adds a digest of its files to each signature, and keeps the partitions for which that is new.
/// Gives the updated records of the others, which spare the next run from reading them.
pub(crate) fn drop_unchanged(model: &Model, pending: &mut Vec<Part>, records: &mut Records) -> Vec<PartRecord> {
    let mut touched = Vec::new();
    // Loading again is harmless there. The other strategies would repeat rows, or put them over newer ones.
    if model.incremental().is_none_or(|it| it.strategy == Strategy::Sources) {
        return touched;
    }
    pending.retain_mut(|part| {
        // A file that cannot be read fails its partition, with the engine's message.
        let (false, Ok(digest)) = (part.files.is_empty(), digest(&part.files)) else { return true };
        part.signature = Some(format!("{}:{digest}", split_signature(part).0));
        let is_same = |record: &&mut PartRecord| record.error.is_none() && split_signature(&record.part).1 == digest;
        let Some(record) = records.get_mut(&part.key).filter(is_same) else { return true };
        record.part = part.clone();
        touched.push(record.clone());
        false
    });
    touched
}

fn digest(files: &[PathBuf]) -> std::io::Result<String> {
    let mut hasher = Xxh3::new();
    for path in files {
        let mut reader = BufReader::with_capacity(1 << 16, File::open(path)?);
        while let bytes @ [_, ..] = reader.fill_buf()? {
            hasher.update(bytes);
            let length = bytes.len();
            reader.consume(length);
        }
        hasher.update(path.file_name().unwrap_or_default().as_encoded_bytes());
    }
    Ok(format!("{:016x}", hasher.digest()))
}
