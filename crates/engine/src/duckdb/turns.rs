//! Turns between the sessions of one process. The file's lock does the same between processes.

use std::collections::HashSet;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use dripstone_model::{Dialect, TableName};

use crate::{Error, Result, Waiting};

pub(super) struct Turns {
    taken: Mutex<HashSet<TableName>>,
    released: Condvar,
    timeout: Duration,
}

/// Ends when dropped.
pub(super) struct Turn {
    turns: Arc<Turns>,
    tables: Vec<TableName>,
}

impl Turns {
    pub(super) fn new(timeout: Duration) -> Self {
        Self { taken: Mutex::default(), released: Condvar::new(), timeout }
    }

    pub(super) fn take(self: &Arc<Self>, tables: &[TableName], waiting: Waiting) -> Result<Turn> {
        let tables: Vec<_> = tables.iter().map(|table| table.folded(Dialect::DuckDb)).collect();
        let started = Instant::now();
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        while let Some(table) = tables.iter().find(|table| taken.contains(table)) {
            if started.elapsed() >= self.timeout {
                return Err(Error::lock_timeout(table, self.timeout));
            }
            if !waiting() {
                return Err(Error::cancelled());
            }
            taken =
                self.released.wait_timeout(taken, Duration::from_millis(100)).unwrap_or_else(PoisonError::into_inner).0;
        }
        taken.extend(tables.iter().cloned());
        Ok(Turn { turns: Arc::clone(self), tables })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.turns.taken.lock().unwrap_or_else(PoisonError::into_inner).retain(|table| !self.tables.contains(table));
        self.turns.released.notify_all();
    }
}
