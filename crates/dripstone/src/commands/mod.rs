mod compile;
mod init;
mod project;
mod query;
mod refresh;
mod serve;
mod status;
mod verify;

pub use compile::compile;
pub use init::init;
pub use project::{ProjectCommand, project};
pub use query::query;
pub use refresh::{plan, restore, run, test, upsert};
pub use serve::{ServeArgs, serve};
pub use status::status;
pub use verify::verify;
