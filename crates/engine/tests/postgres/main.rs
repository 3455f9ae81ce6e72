//! The PostgreSQL engine against a real server: `scripts/postgres scripts/cargo test -p dripstone-engine`.

mod attachments;
mod catalog;
mod connecting;
mod import;
mod layout;
mod proxy;
mod server;
mod statements;
mod transactions;
mod types;
