use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

type Interrupter = dyn Fn() + Send + Sync;

/// Stops running statements from another thread. Whatever has not committed is rolled back.
#[derive(Clone, Default)]
pub struct Cancellation(Arc<Inner>);

#[derive(Default)]
struct Inner {
    cancelled: AtomicBool,
    parent: Option<Cancellation>,
    sessions: Mutex<Vec<Weak<Interrupter>>>,
}

impl Cancellation {
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::SeqCst) || self.0.parent.as_ref().is_some_and(Self::is_cancelled)
    }

    /// One that is cancelled with this one, and can also be by itself.
    pub(crate) fn child(&self) -> Self {
        Self(Arc::new(Inner { parent: Some(self.clone()), ..Inner::default() }))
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
