//! `dripstone serve`. `service` watches, schedules and queues work on plain threads; `http` shows it.
//! Knows neither formats nor how a refresh works.

mod chart;
mod http;
mod json;
mod layout;
mod project;
mod service;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use dripstone_model::Diagnostic;

pub use self::project::{Project, Workspace};
use self::service::Service;

pub struct Config {
    pub address: SocketAddr,
    /// Names that the page may be reached by, besides `localhost` and addresses.
    pub hosts: Vec<String>,
    pub token: Option<String>,
    pub watch: bool,
    /// The longest time between two looks at what is due.
    pub poll: Duration,
}

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    guard: http::Guard,
    service: Arc<Service>,
}

/// Why there is no server.
pub enum Refusal {
    Wrong(Vec<Diagnostic>),
    Failed(Diagnostic),
}

impl Server {
    /// Reads the project and starts listening. Nothing is answered or refreshed until `run`.
    pub fn bind(workspace: Box<dyn Workspace>, config: Config) -> Result<Self, Refusal> {
        let guard = http::Guard::new(&config).map_err(|error| Refusal::Wrong(vec![error]))?;
        let failed = |error: std::io::Error| {
            let error = Diagnostic::new(format!("cannot listen on {}: {error}", config.address));
            Refusal::Failed(error.hint("--port names another port, and --port 0 takes any that is free"))
        };
        let listener = TcpListener::bind(config.address).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let service = Service::new(workspace, config.watch, config.poll).map_err(Refusal::Wrong)?;
        Ok(Self { listener, address, guard, service })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Makes `run` cancel what is running and return.
    pub fn stopper(&self) -> impl Fn() + Send + 'static {
        let service = Arc::clone(&self.service);
        move || service.stop()
    }

    pub fn run(self) -> Result<(), Diagnostic> {
        let Self { listener, guard, service, .. } = self;
        let served = service.beside(|| http::serve(listener, guard, Arc::clone(&service)));
        served.map_err(|error| Diagnostic::new(format!("cannot serve: {error}")))
    }
}

/// Engines parse and plan deeply nested SQL on the caller's stack, and the graph's layout recurses along chains.
const STACK_SIZE: usize = 64 << 20;
