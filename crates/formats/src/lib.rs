//! Lowers a project's files to models. Knows neither connections nor how a strategy is written.

mod catalog;
mod fields;
mod naming;
mod project;
mod settings;
mod source;
mod sqlx;

pub use project::Project;
pub use settings::{Overrides, Settings, parse_duration};
