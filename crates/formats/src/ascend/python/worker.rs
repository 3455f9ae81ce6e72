//! One Python process, and the lines of JSON that pass to and from it.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use dripstone_model::Diagnostic;
use serde::Deserialize;
use serde_json::{Value, json};

use super::runtime;

pub const POLL: Duration = Duration::from_millis(20);
/// Ends whatever start-up printed before the messages, and each request's output.
const MARK: &str = "\0dripstone\n";
const LONGEST_OUTPUT_LINE: u64 = 1 << 16;
/// A program that prints faster than the log is written waits, rather than fill the memory.
const WAITING_LINES: usize = 256;

const START: &str = "import sys
if sys.version_info < (3, 10): sys.exit('Python 3.10 or later is needed, not ' + sys.version.split()[0])
if '' in sys.path: sys.path.remove('')
sys.path.insert(0, sys.argv.pop())
from dripstone_worker.__main__ import main
main()";

/// Whoever waits for Python.
pub trait Listener {
    fn log(&mut self, line: &str);
    fn is_cancelled(&self) -> bool;
    fn answer(&mut self, question: Question) -> Result<Value, Diagnostic>;
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Question {
    Columns(String),
    Rows(String),
    Execute(String),
    /// A query and a file.
    Export(String, String),
    Import(String),
    Folder,
    Condition(String),
}

#[derive(Deserialize)]
pub struct Exception {
    pub message: String,
    pub hint: Option<String>,
    /// The project's files and lines, outermost first.
    pub frames: Vec<(String, usize)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Message {
    Done(Value),
    Failed(Exception),
    #[serde(untagged)]
    Question(Question),
}

enum Event {
    Message(String),
    Output(String),
}

pub struct Worker {
    child: Child,
    /// When it closes, even by a kill, the worker's watchdog ends the worker and all that it started.
    input: ChildStdin,
    events: Receiver<Event>,
}

impl Worker {
    pub fn start(python: &Path, project: &Path) -> Result<Self, Diagnostic> {
        let runtime = runtime::unpack(project)
            .map_err(|error| Diagnostic::new(format!("cannot write to the project's .dripstone folder: {error}")))?;
        let refuse = |cause: String| {
            Diagnostic::new(format!("cannot start {}: {cause}", python.display()))
                .hint("Python components need Python 3.10 or later: install it, or name it in DRIPSTONE_PYTHON")
        };
        let mut command = Command::new(python);
        command.args(["-u", "-X", "utf8", "-c", START]).arg(runtime).current_dir(project);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| refuse(error.to_string()))?;
        let (Some(input), Some(messages), Some(output)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(refuse("it has no pipes".to_owned()));
        };
        let (sender, events) = sync_channel(WAITING_LINES);
        let mut has_started = false;
        forward(messages, u64::MAX, sender.clone(), move |line| {
            let is_message = has_started;
            has_started |= line.ends_with(MARK);
            is_message.then_some(Event::Message(line))
        });
        forward(output, LONGEST_OUTPUT_LINE, sender, |line| Some(Event::Output(line)));
        Ok(Self { child, input, events })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// After the outer error the worker is of no more use. Time spent on its questions does not count towards `limit`.
    pub fn request(
        &mut self,
        request: &Value,
        limit: Duration,
        listener: &mut dyn Listener,
    ) -> Result<Result<Value, Exception>, Diagnostic> {
        self.send(request);
        let mut deadline = Instant::now() + limit;
        let (mut outcome, mut has_all_output) = (None, false);
        loop {
            if let Some(outcome) = outcome.take_if(|_| has_all_output) {
                return Ok(outcome);
            }
            if listener.is_cancelled() {
                return Err(Diagnostic::new("Python was stopped, since the run was cancelled"));
            }
            if Instant::now() > deadline {
                return Err(Diagnostic::new(format!("Python did not finish within {limit:?}, and was stopped"))
                    .hint("a component that needs longer can set `timeout`; reading a file cannot"));
            }
            match self.events.recv_timeout(POLL) {
                Ok(Event::Output(line)) => {
                    has_all_output |= line.ends_with(MARK);
                    if line != MARK {
                        listener.log(line.trim_end_matches(MARK).trim_end_matches(['\n', '\r']));
                    }
                }
                Ok(Event::Message(line)) => match serde_json::from_str(&line) {
                    Ok(Message::Done(value)) => outcome = Some(Ok(value)),
                    Ok(Message::Failed(exception)) => outcome = Some(Err(exception)),
                    Ok(Message::Question(question)) => {
                        let asked = Instant::now();
                        self.send(&match listener.answer(question) {
                            Ok(value) => json!({ "value": value }),
                            Err(error) => json!({ "error": error.message }),
                        });
                        deadline += asked.elapsed();
                    }
                    Err(error) => return Err(Diagnostic::new(format!("Python sent a garbled message: {error}"))),
                },
                Err(_) => {
                    if let Ok(Some(status)) = self.child.try_wait() {
                        return Err(Diagnostic::new(format!("Python ended unexpectedly ({status})")));
                    }
                    // With its pipes closed but its status not yet known, nothing else here waits.
                    thread::sleep(Duration::from_millis(1));
                }
            }
        }
    }

    /// A worker that cannot be written to has died, which waiting for its reply finds out.
    fn send(&mut self, message: &Value) {
        _ = self.input.write_all(format!("{message}\n").as_bytes());
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn forward(
    pipe: impl Read + Send + 'static,
    longest: u64,
    sender: SyncSender<Event>,
    mut event: impl FnMut(String) -> Option<Event> + Send + 'static,
) {
    thread::spawn(move || {
        let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
        while pipe.by_ref().take(longest).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
            if event(String::from_utf8_lossy(&line).into_owned()).is_some_and(|event| sender.send(event).is_err()) {
                return;
            }
            line.clear();
        }
    });
}
