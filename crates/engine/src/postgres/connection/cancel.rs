//! Stops a running statement from another thread.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::BytesMut;
use postgres_protocol::message::frontend;

use super::transport::Route;

const PATIENCE: Duration = Duration::from_secs(5);

/// Names one connection to its server.
pub(super) struct Ticket {
    pub route: Route,
    pub process: i32,
    pub key: i32,
}

/// Outlives any one connection, so that it still works after reconnecting.
#[derive(Default)]
pub(in crate::postgres) struct Canceller(Mutex<State>);

#[derive(Default)]
struct State {
    running: Option<Arc<Ticket>>,
    requested: bool,
}

impl Canceller {
    /// Holds the lock until the server has the request, so that it cannot hit the next statement instead.
    pub fn cancel(&self) {
        let mut state = self.state();
        state.requested = true;
        let Some(ticket) = &state.running else { return };
        let mut request = BytesMut::new();
        frontend::cancel_request(ticket.process, ticket.key, &mut request);
        // If the server cannot be reached, the statement's own connection will find that out.
        if let Ok(mut transport) = (Route { timeout: Some(PATIENCE), ..ticket.route.clone() }).open()
            && transport.send(&request).is_ok()
        {
            // The only answer is that the server hangs up.
            drop(transport.receive());
        }
    }

    /// Whether `cancel` was called since the last statement started.
    pub fn is_requested(&self) -> bool {
        self.state().requested
    }

    pub(super) fn start(&self, ticket: Option<Arc<Ticket>>) {
        *self.state() = State { running: ticket, requested: false };
    }

    pub(super) fn finish(&self) {
        self.state().running = None;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
