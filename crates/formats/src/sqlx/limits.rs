//! Keeps a project's JavaScript from running forever.
//!
//! The work is a sequence of steps, each a file or an action, with a deadline apiece. The interpreter checks it
//! between instructions, which is too seldom when each of them is a slow built-in. So it runs on a thread of its own,
//! and if that overstays, the work starts again on another and leaves the step out.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use dripstone_model::Diagnostic;

pub const MEMORY_MIB: usize = 512;
pub const STACK_MIB: usize = 4;
pub const SQL_MIB: usize = 32;

const STEP_TIME: Duration = Duration::from_secs(5);
const SHORTEST_STEP_TIME: Duration = Duration::from_millis(10);
/// A step that has hardly computed is late because the machine is busy.
const FREE_CHECKS: usize = 20;
const GRACE: Duration = Duration::from_secs(1);
const RESTARTS: usize = 3;

#[derive(Default)]
struct Progress {
    step: usize,
    deadline: Option<Instant>,
    checks: usize,
    interrupted: bool,
    overruns: u32,
    /// The steps on which earlier threads were left behind.
    stuck: Vec<usize>,
    abandoned: bool,
}

#[derive(Default)]
pub struct Clock(Mutex<Progress>);

impl Clock {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts the next step, unless it is to be left out.
    pub fn start(&self) -> Result<(), Diagnostic> {
        let mut progress = self.progress();
        progress.step += 1;
        if progress.stuck.contains(&progress.step) {
            return Err(overrun());
        }
        if progress.abandoned || progress.stuck.get(RESTARTS).is_some_and(|&last| progress.step > last) {
            return Err(Diagnostic::new("not compiled, since other JavaScript in the project keeps running too long"));
        }
        // One endless function may be called by every model, and the wait must not grow with their number.
        let time = STEP_TIME / (progress.overruns + 1).saturating_pow(2);
        progress.deadline = Some(Instant::now() + time.max(SHORTEST_STEP_TIME));
        progress.checks = 0;
        Ok(())
    }

    pub fn should_interrupt(&self) -> bool {
        let mut progress = self.progress();
        progress.checks += 1;
        let is_late = progress.deadline.is_some_and(|deadline| Instant::now() > deadline);
        progress.interrupted |= is_late && (progress.checks > FREE_CHECKS || progress.abandoned);
        progress.interrupted
    }

    /// Ends the step, with an error if it was interrupted.
    pub fn stop(&self) -> Option<Diagnostic> {
        let mut progress = self.progress();
        progress.deadline = None;
        progress.overruns += u32::from(progress.interrupted);
        std::mem::take(&mut progress.interrupted).then(overrun)
    }
}

fn overrun() -> Diagnostic {
    let seconds = STEP_TIME.as_secs();
    Diagnostic::new(format!("JavaScript ran too long; the limit is {seconds} seconds for a file or an action"))
        .hint("look for an endless loop, or a regular expression that backtracks")
}

/// Runs `work` until it delivers. It may tidy up afterwards, with nobody waiting.
pub fn supervise<T: Send + 'static>(
    work: impl Fn(Arc<Clock>, &dyn Fn(T)) + Clone + Send + 'static,
) -> Result<T, Diagnostic> {
    let mut stuck = Vec::new();
    loop {
        let progress = Progress { overruns: stuck.len() as u32, stuck: stuck.clone(), ..Progress::default() };
        let clock = Arc::new(Clock(Mutex::new(progress)));
        let (sender, receiver) = mpsc::channel();
        let (work, shared) = (work.clone(), Arc::clone(&clock));
        std::thread::Builder::new()
            .stack_size((4 * STACK_MIB) << 20)
            .spawn(move || work(shared, &|result| _ = sender.send(result)))
            .map_err(|error| Diagnostic::new(format!("cannot start the JavaScript interpreter: {error}")))?;
        loop {
            match receiver.recv_timeout(GRACE / 4) {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Diagnostic::new("the JavaScript interpreter failed"));
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            let mut progress = clock.progress();
            if progress.deadline.is_some_and(|deadline| Instant::now() > deadline + GRACE) {
                progress.abandoned = true;
                stuck.push(progress.step);
                break;
            }
        }
    }
}
