//! The leases of one transaction: waiting for them, and keeping them alive.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use dripstone_model::{TableName, tokens};

use super::client::Client;
use super::lease::{Attempt, Lease};
use super::{scratch, settle};
use crate::{Error, Result, Waiting};

const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Turn {
    client: Client,
    token: String,
    leases: Arc<Mutex<Vec<Lease>>>,
    /// Dropping it stops the renewals.
    _alive: Sender<()>,
}

fn lease_name(table: &TableName) -> String {
    let name = format!("{} {}", table.schema.as_deref().unwrap_or_default(), table.name).to_lowercase();
    format!("lease_{}", tokens::digest(&name))
}

fn locked(leases: &Mutex<Vec<Lease>>) -> MutexGuard<'_, Vec<Lease>> {
    leases.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Turn {
    pub(super) fn new(client: Client, token: &str) -> Self {
        let (leases, (alive, stopped)) = (Arc::<Mutex<Vec<Lease>>>::default(), mpsc::channel());
        let (held, mut renewer) = (Arc::clone(&leases), client.apart());
        std::thread::spawn(move || {
            while stopped.recv_timeout(renewer.server.config.lease / 4) == Err(RecvTimeoutError::Timeout) {
                // A lease that is lost is heard of before the next write.
                locked(&held).iter_mut().for_each(|lease| _ = lease.renew(&mut renewer));
            }
        });
        Self { client, token: token.to_owned(), leases, _alive: alive }
    }

    /// Takes the leases in one order, so that no two runs wait for each other, and settles what their last holders left.
    /// After an error, the turn must be ended as unsettled.
    pub(super) fn take(&mut self, tables: &[TableName], timeout: Duration, waiting: Waiting) -> Result<()> {
        let mut names: Vec<_> = tables.iter().map(|table| (lease_name(table), table)).collect();
        names.sort();
        names.dedup_by(|one, other| one.0 == other.0);
        let (started, mut gone) = (Instant::now(), Vec::new());
        for (name, table) in names {
            let wait = || {
                let pause = Instant::now() + (started.elapsed() / 4).clamp(Duration::from_millis(200), LONGEST_PAUSE);
                while Instant::now() < pause {
                    if !waiting() {
                        return Err(Error::cancelled());
                    }
                    if started.elapsed() >= timeout {
                        return Err(Error::lock_timeout(table, timeout));
                    }
                    std::thread::sleep(Duration::from_millis(20));
                }
                Ok(())
            };
            let mut lease = Lease::new(name, &self.token);
            let last = loop {
                match lease.try_take(&mut self.client)? {
                    Attempt::Busy => wait()?,
                    Attempt::Taken => break None,
                    Attempt::TakenFrom(holder) => break Some(holder),
                }
            };
            locked(&self.leases).push(lease);
            if let Some(last) = last {
                gone.extend(settle::take_over(&mut self.client, &last, &wait)?);
            }
        }
        gone.sort();
        gone.dedup();
        gone.iter().try_for_each(|token| scratch::sweep(&mut self.client, token))
    }

    pub(super) fn confirm(&mut self) -> Result<()> {
        locked(&self.leases).iter_mut().try_for_each(|lease| lease.confirm(&mut self.client))
    }

    pub(super) fn record(&mut self, table: &TableName, pending: &str) -> Result<()> {
        let (mut leases, name) = (locked(&self.leases), lease_name(table));
        let lease = leases.iter_mut().find(|lease| lease.name == name);
        let lease = lease.ok_or_else(|| Error::other(format!("`{table}` is written outside its turn")))?;
        lease.set_pending(&mut self.client, pending)
    }

    /// A lease that cannot be given back expires. Gives the number of statements that the turn took.
    pub(super) fn end(mut self, is_settled: bool) -> u64 {
        for mut lease in locked(&self.leases).drain(..) {
            _ = if is_settled { lease.release(&mut self.client) } else { lease.abandon(&mut self.client) };
        }
        self.client.statements
    }
}
