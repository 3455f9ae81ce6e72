//! The files behind a query's patterns, and whether they are the same as before.

use std::collections::BTreeMap;
use std::path::Path;

use dripstone_engine::stamp;
use dripstone_model::{Dialect, tokens};

use crate::execute::{Outcome, Work};
use crate::plan::list;

pub(super) struct Listing {
    /// By the name that the engine gives each.
    pub stamps: BTreeMap<String, String>,
    pub bytes: u64,
}

impl Listing {
    /// `None` if there is no file, or one whose changes would not show.
    pub(super) fn of(work: &mut Work, patterns: &[String]) -> Outcome<Option<Self>> {
        let query = format!("SELECT file FROM glob([{}])", list(patterns, |it| Dialect::DuckDb.literal(it)));
        let files = match work.planner.capabilities.embedded {
            true => work.session.query(&query)?,
            false => work.warehouse.engine.embedded()?.query(&query)?,
        };
        let mut listing = Self { stamps: BTreeMap::new(), bytes: 0 };
        let mut first = None;
        for file in files.into_iter().flatten().flatten() {
            let Some((stamp, bytes)) = stamp::of_file(Path::new(&file)) else { return Ok(None) };
            // The engine reads dates in every file of text as it guessed them to be written in the first.
            let first =
                first.get_or_insert_with(|| if file.ends_with(".parquet") { String::new() } else { stamp.clone() });
            let stamp = format!("{first} {stamp}");
            // A file that two patterns match is read twice.
            listing.stamps.entry(file).or_default().push_str(&tokens::digest(&stamp));
            listing.bytes += bytes;
        }
        Ok(Some(listing).filter(|listing| !listing.stamps.is_empty()))
    }

    pub(super) fn stamp(&self) -> String {
        tokens::digest(&format!("{:?}", self.stamps))
    }

    /// A guess, to weigh files against tables.
    pub(super) fn rows(&self) -> u64 {
        self.bytes / 20
    }
}
