use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use dripstone_model::TableName;

type Interrupter = dyn Fn() + Send + Sync;

/// Stops running statements from another thread. Whatever has not committed is rolled back.
#[derive(Clone, Default)]
pub struct Cancellation(Arc<Inner>);

#[derive(Default)]
struct Inner {
    cancelled: AtomicBool,
    parent: Option<Cancellation>,
    /// The models that were cancelled by themselves, or are running now.
    models: Mutex<HashMap<TableName, Cancellation>>,
    sessions: Mutex<Vec<Weak<Interrupter>>>,
}

impl Cancellation {
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::SeqCst) || self.0.parent.as_ref().is_some_and(Self::is_cancelled)
    }

    /// One that is cancelled with this one, and can also be by itself.
    pub fn child(&self) -> Self {
        Self(Arc::new(Inner { parent: Some(self.clone()), ..Inner::default() }))
    }

    /// Cancels one model of the run, whether it is running or has yet to start.
    pub fn cancel_model(&self, table: &TableName) {
        self.models().entry(table.clone()).or_default().cancel();
    }

    pub fn is_model_cancelled(&self, table: &TableName) -> bool {
        self.is_cancelled() || self.models().get(table).is_some_and(Self::is_cancelled)
    }

    /// Gives `body` a child that `cancel_model` reaches too, and says whether that was cancelled.
    pub(crate) fn for_model<T>(&self, table: &TableName, body: impl FnOnce(Self) -> T) -> (T, bool) {
        let own = self.child();
        if self.models().insert(table.clone(), own.clone()).is_some_and(|earlier| earlier.is_cancelled()) {
            own.cancel();
        }
        let outcome = body(own.clone());
        // A child that stayed would interrupt the next model on its session, and would keep its parent alive.
        self.models().remove(table);
        let is_cancelled = own.is_cancelled();
        if is_cancelled {
            self.cancel_model(table);
        }
        (outcome, is_cancelled)
    }

    fn models(&self) -> MutexGuard<'_, HashMap<TableName, Self>> {
        self.0.models.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn cancel(&self) {
        if self.0.cancelled.swap(true, Ordering::SeqCst) {
            return;
        }
        // An interrupt that comes just before its statement starts is lost, so it is repeated while anything is open.
        let inner = Arc::clone(&self.0);
        std::thread::spawn(move || {
            loop {
                let open: Vec<_> = inner
                    .sessions
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .iter()
                    .filter_map(Weak::upgrade)
                    .collect();
                if open.is_empty() {
                    break;
                }
                open.into_iter().for_each(|interrupt| interrupt());
                std::thread::sleep(Duration::from_millis(200));
            }
        });
    }

    /// `interrupter` is called on cancellation for as long as its owner keeps it.
    pub(crate) fn watch(&self, interrupter: &Arc<Interrupter>) {
        let mut sessions = self.0.sessions.lock().unwrap_or_else(PoisonError::into_inner);
        let watched = Arc::downgrade(interrupter);
        sessions.retain(|session| session.strong_count() > 0 && !session.ptr_eq(&watched));
        sessions.push(watched);
        self.0.parent.iter().for_each(|parent| parent.watch(interrupter));
    }
}
