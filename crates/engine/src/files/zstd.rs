//! DuckDB reads a Zstandard file that is cut off as if it ended there, so its frames are walked first (RFC 8878).

use std::fs::File;
use std::io::{BufReader, Read, Result, Seek};
use std::path::Path;

const FRAME: u32 = 0xFD2F_B528;
const REPEATED_BYTE_BLOCK: u32 = 1;

/// Reads only the headers of frames and blocks.
pub(super) fn is_whole(path: &Path) -> Result<bool> {
    let mut file = BufReader::with_capacity(16, File::open(path)?);
    let length = file.get_ref().metadata()?.len();
    while file.stream_position()? < length {
        if pass_frame(&mut file).is_err() {
            return Ok(false);
        }
    }
    Ok(file.stream_position()? == length)
}

fn pass_frame(file: &mut BufReader<File>) -> Result<()> {
    if number(file, 4)? != FRAME {
        let skippable = number(file, 4)?;
        return file.seek_relative(skippable.into());
    }
    let flags = number(file, 1)? as usize;
    let (single_segment, has_checksum) = (flags & 0x20 != 0, flags & 0x04 != 0);
    let content_size = [i64::from(single_segment), 2, 4, 8][flags >> 6];
    file.seek_relative(i64::from(!single_segment) + [0, 1, 2, 4][flags & 3] + content_size)?;
    loop {
        let block = number(file, 3)?;
        file.seek_relative(if (block >> 1) & 3 == REPEATED_BYTE_BLOCK { 1 } else { (block >> 3).into() })?;
        if block & 1 == 1 {
            return file.seek_relative(if has_checksum { 4 } else { 0 });
        }
    }
}

fn number(file: &mut impl Read, bytes: usize) -> Result<u32> {
    let mut little_endian = [0; 4];
    file.read_exact(&mut little_endian[..bytes])?;
    Ok(u32::from_le_bytes(little_endian))
}
