//! Lowers a project's files to models. Knows neither connections nor how a strategy is written.

mod fields;
mod project;
mod settings;
mod source;

pub use project::Project;
pub use settings::{Overrides, Settings, parse_duration};
