//! A turn at one table. It is an empty table in Dripstone's schema, since only one of two can create that, and quickly.
//! The comment on its column `holder` says whose it is and until when, and that on `pending` what is being written.

use std::fs::File;
use std::path::PathBuf;

use super::client::Client;
use super::{SQL, cell, create_own, own_table};
use crate::{Error, ErrorKind, Result};

/// Reading fails while the table is being dropped, but not this often in a row.
const MOST_FAILED_LOOKS: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Holder {
    pub token: String,
    /// By the server's clock.
    expires: i64,
    pub pending: String,
}

pub(super) struct Lease {
    pub name: String,
    token: String,
    expires: i64,
    /// Locked for as long as this process lives, so that a run on the same machine need not wait for the expiry.
    _life: Option<File>,
}

fn life_file(name: &str, token: &str) -> PathBuf {
    std::env::temp_dir().join(format!("dripstone-{name}-{token}"))
}

impl Holder {
    fn is_gone(&self, name: &str, now: i64) -> bool {
        self.expires < now || File::open(life_file(name, &self.token)).is_ok_and(|file| file.try_lock_shared().is_ok())
    }
}

pub(super) enum Attempt {
    Taken,
    /// From one who may have left work unfinished.
    TakenFrom(Holder),
    Busy,
}

impl Lease {
    pub(super) fn new(name: String, token: &str) -> Self {
        let life = File::create_new(life_file(&name, token)).ok().filter(|file| file.lock().is_ok());
        if life.is_none() {
            _ = std::fs::remove_file(life_file(&name, token));
        }
        Self { name, token: token.to_owned(), expires: 0, _life: life }
    }

    fn table(&self) -> String {
        own_table(&self.name)
    }

    fn next_expiry(client: &Client) -> i64 {
        client.server.now() + client.server.config.lease.as_secs() as i64
    }

    /// With time to spare for a statement that is on its way.
    fn is_safe(&self, client: &Client) -> bool {
        self.expires - client.server.now() > client.server.config.lease.as_secs() as i64 / 3
    }

    fn holder(&self, client: &mut Client) -> Result<Option<Holder>> {
        let mut failures = 0;
        let rows = loop {
            match client.query(&format!("DESCRIBE {}", self.table())) {
                Err(error) if error.kind == ErrorKind::Statement => return Ok(None),
                Err(error) if error.kind == ErrorKind::Other && failures < MOST_FAILED_LOOKS => failures += 1,
                rows => break rows?,
            }
        };
        let [holder, pending] = &rows[..] else { return Ok(None) };
        let mut words = cell(holder, 3).split(' ');
        let token = words.next().filter(|it| it.chars().all(|c| c.is_ascii_hexdigit())).unwrap_or_default().to_owned();
        let expires = words.next().and_then(|it| it.parse().ok()).unwrap_or(0);
        Ok(Some(Holder { token, expires, pending: cell(pending, 3).to_owned() }))
    }

    pub(super) fn try_take(&mut self, client: &mut Client) -> Result<Attempt> {
        let expires = Self::next_expiry(client);
        let columns = format!("holder varchar COMMENT '{} {expires}', pending varchar", self.token);
        let Err(error) = create_own(client, &format!("CREATE TABLE {} ({columns})", self.table())) else {
            self.expires = expires;
            return Ok(Attempt::Taken);
        };
        match self.holder(client)? {
            // Its holder let go just now.
            None if error.message.to_lowercase().contains("already exists") => Ok(Attempt::Busy),
            None => Err(error),
            Some(holder) if holder.token == self.token => self.sign(client).map(|()| Attempt::Taken),
            Some(holder) if holder.is_gone(&self.name, client.server.now()) => {
                let taken = self.replace(client, &holder.token, |now| *now == holder)?;
                Ok(if taken { Attempt::TakenFrom(holder) } else { Attempt::Busy })
            }
            Some(_) => Ok(Attempt::Busy),
        }
    }

    /// Signs the lease if its holder `is_expected`. Looking and signing are two statements, so all who would take it
    /// from `token` first take a lease on doing so.
    fn replace(&mut self, client: &mut Client, token: &str, is_expected: impl Fn(&Holder) -> bool) -> Result<bool> {
        let digest = dripstone_model::tokens::digest(&format!("{} {token}", self.name));
        let mut claim = Self::new(format!("claim_{digest}"), &self.token);
        if matches!(claim.try_take(client)?, Attempt::Busy) {
            return Ok(false);
        }
        let is_ours = self.holder(client)?.is_some_and(|holder| is_expected(&holder));
        if is_ours {
            self.sign(client)?;
            if token != self.token {
                _ = std::fs::remove_file(life_file(&self.name, token));
            }
        }
        claim.release(client).map(|()| is_ours)
    }

    fn comment(&self, client: &mut Client, column: &str, text: &str) -> Result<()> {
        client.execute(&format!("COMMENT ON COLUMN {}.{column} IS {}", self.table(), SQL.literal(text))).map(drop)
    }

    fn sign(&mut self, client: &mut Client) -> Result<()> {
        let expires = Self::next_expiry(client);
        self.comment(client, "holder", &format!("{} {expires}", self.token)).map(|()| self.expires = expires)
    }

    /// Fails if another run has taken the lease, as it may after this one was suspended or cut off.
    pub(super) fn confirm(&mut self, client: &mut Client) -> Result<()> {
        let token = self.token.clone();
        if self.is_safe(client) || self.replace(client, &token, |holder| holder.token == token)? {
            return Ok(());
        }
        Err(Error::other("this run's lease on the table expired, and another run has taken it")
            .with_hint("if statements wait long in Trino's queue, lengthen it with ?lease=5m in the target"))
    }

    pub(super) fn renew(&mut self, client: &mut Client) -> Result<()> {
        if self.is_safe(client) { self.sign(client) } else { self.confirm(client) }
    }

    pub(super) fn set_pending(&mut self, client: &mut Client, pending: &str) -> Result<()> {
        self.confirm(client)?;
        self.comment(client, "pending", pending)
    }

    pub(super) fn release(&mut self, client: &mut Client) -> Result<()> {
        self.confirm(client)?;
        client.execute(&format!("DROP TABLE {}", self.table())).map(|_| self.expires = 0)
    }

    /// Leaves the lease, expired, for the next run to settle.
    pub(super) fn abandon(&mut self, client: &mut Client) -> Result<()> {
        self.confirm(client)?;
        self.comment(client, "holder", &format!("{} 0", self.token)).map(|()| self.expires = 0)
    }
}

impl Drop for Lease {
    /// While the lease stands, its unlocked file tells the next run that the holder has gone.
    fn drop(&mut self) {
        if self.expires == 0 {
            _ = std::fs::remove_file(life_file(&self.name, &self.token));
        }
    }
}
