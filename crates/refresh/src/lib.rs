//! Brings tables up to date. `plan` decides, `execute` gathers facts and runs steps, `state` remembers.
//! Knows neither formats nor the terminal.

mod browse;
mod cancellation;
mod difference;
mod edits;
mod execute;
mod json;
mod ledger;
mod plan;
mod report;
mod scheduler;
mod sharing;
mod state;
mod status;
mod unit_test;
mod warehouse;

use jiff::Timestamp;

pub use browse::{Glance, Partitions, Preview, Standing};
pub use cancellation::Cancellation;
pub use difference::{Check, Difference, Tally};
pub use edits::{definition_of, reached_by_edits};
pub use execute::{Period, Spread};
pub use plan::parts::PartChoice;
pub use report::{Action, Counts, Event, Observer, Report, Sample};
pub use sharing::Share;
pub use state::{Kept, PartRecord, PastRun};
pub use status::Status;
pub use warehouse::{Options, Warehouse};

/// What the user asked of a run, besides which models.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub full_refresh: bool,
    /// Only what a schedule or a trigger asks for, and its dependants.
    pub due: bool,
    pub parts: PartChoice,
    /// Carry on with a table whose definition changed, where that would rebuild it or hold it.
    pub keep_history: bool,
    /// With either end, window models redo these periods instead of their newest.
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}
