//! Opens the target for one piece of work at a time, and lets the page read while a job writes.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use dripstone_engine::Access;
use dripstone_model::Diagnostic;
use dripstone_refresh::{Cancellation, Event, Observer, Options, Share, Warehouse};

use crate::Project;

/// How long reads may go on while a job waits for them. They then start again beside it.
const GRACE: Duration = Duration::from_millis(250);
/// How long a read waits for another program.
const READ_PATIENCE: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub struct Gate {
    inner: Mutex<Inner>,
    changed: Condvar,
}

#[derive(Default)]
struct Inner {
    /// Present while anyone is using the file.
    share: Option<Share>,
    readers: Vec<(u64, Cancellation)>,
    tickets: u64,
    writing: bool,
    /// Someone is opening the file, or a job is waiting to.
    opening: bool,
}

pub enum Unread {
    /// Another program has the target. Trying again may help.
    Busy,
    Failed(Diagnostic),
}

impl Gate {
    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if someone is still opening the file after `patience`.
    fn lock_when_settled(&self, patience: Duration) -> Option<MutexGuard<'_, Inner>> {
        let waited = self.changed.wait_timeout_while(self.lock(), patience, |inner| inner.opening);
        Some(waited.unwrap_or_else(PoisonError::into_inner).0).filter(|inner| !inner.opening)
    }

    /// The last to leave closes the file, and does so under the lock, so that nobody meets it half closed.
    fn update(&self, change: impl FnOnce(&mut Inner)) {
        let mut inner = self.lock();
        change(&mut inner);
        if inner.readers.is_empty() && !inner.writing {
            inner.share = None;
        }
        self.changed.notify_all();
    }

    /// Only the runner writes, so there is never a second writer.
    pub fn write<T>(
        &self,
        project: &Project,
        options: Options,
        work: impl FnOnce(&mut Warehouse) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        if project.file().is_none() {
            return work(&mut Warehouse::open(&project.target, options)?);
        }
        let mut inner = self.changed.wait_while(self.lock(), |it| it.opening).unwrap_or_else(PoisonError::into_inner);
        inner.opening = true;
        while !inner.readers.is_empty() {
            let waited = self.changed.wait_timeout_while(inner, GRACE, |inner| !inner.readers.is_empty());
            inner = waited.unwrap_or_else(PoisonError::into_inner).0;
            inner.readers.iter().for_each(|(_, reader)| reader.cancel());
        }
        drop(inner);
        let opened = Warehouse::open(&project.target, options);
        let share = opened.as_ref().ok().map(Warehouse::share);
        self.update(|inner| (inner.opening, inner.writing, inner.share) = (false, true, share));
        let outcome = opened.and_then(|mut warehouse| work(&mut warehouse));
        self.update(|inner| inner.writing = false);
        outcome
    }

    pub fn read<T>(
        &self,
        project: &Project,
        cancellation: &Cancellation,
        work: impl Fn(&mut Warehouse) -> Result<T, Diagnostic>,
    ) -> Result<T, Unread> {
        loop {
            let own = cancellation.child();
            let outcome = self.try_read(project, &own, &work);
            if !own.is_cancelled() || cancellation.is_cancelled() {
                return outcome;
            }
        }
    }

    fn try_read<T>(
        &self,
        project: &Project,
        cancellation: &Cancellation,
        work: impl Fn(&mut Warehouse) -> Result<T, Diagnostic>,
    ) -> Result<T, Unread> {
        let waited = std::sync::OnceLock::new();
        let observer: Observer = &|event| _ = matches!(event, Event::Waiting(_)).then(|| waited.set(()));
        let options = (project.options)(Access::Read, Vec::new(), cancellation.clone(), observer);
        let options = Options { lock_timeout: READ_PATIENCE, ..options };
        let unread = |error| if waited.get().is_some() { Unread::Busy } else { Unread::Failed(error) };
        if project.file().is_none() {
            return Warehouse::open(&project.target, options).and_then(|mut it| work(&mut it)).map_err(unread);
        }

        let mut inner = self.lock_when_settled(READ_PATIENCE * 2).ok_or(Unread::Busy)?;
        inner.tickets += 1;
        let ticket = inner.tickets;
        inner.readers.push((ticket, cancellation.clone()));
        let opened = if let Some(share) = &inner.share {
            let reader = share.reader(options);
            drop(inner);
            Ok(reader)
        } else {
            inner.opening = true;
            drop(inner);
            let opened = Warehouse::open(&project.target, options);
            let share = opened.as_ref().ok().map(Warehouse::share);
            self.update(|inner| (inner.opening, inner.share) = (false, share));
            opened
        };
        let outcome = opened.map_err(unread).and_then(|mut warehouse| work(&mut warehouse).map_err(Unread::Failed));
        self.update(|inner| inner.readers.retain(|(other, _)| *other != ticket));
        outcome
    }
}
