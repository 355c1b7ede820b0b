//! The sending and receiving ends of the event stream.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::journal::Journal;
use super::{Event, Failure, Status, StepId, What};
use crate::finding::Finding;

/// With this many events unread, log lines are dropped, so that a flood cannot fill memory.
const BACKLOG: usize = 4096;

#[derive(Clone)]
pub struct Reporter {
    sender: mpsc::UnboundedSender<Event>,
    unread: Arc<AtomicUsize>,
    journal: Option<Arc<Mutex<Journal>>>,
}

pub struct Events {
    receiver: mpsc::UnboundedReceiver<Event>,
    unread: Arc<AtomicUsize>,
}

impl Events {
    /// `None` once every reporter is gone.
    pub async fn next(&mut self) -> Option<Event> {
        let event = self.receiver.recv().await?;
        self.unread.fetch_sub(1, Ordering::Relaxed);
        Some(event)
    }

    pub fn try_next(&mut self) -> Option<Event> {
        let event = self.receiver.try_recv().ok()?;
        self.unread.fetch_sub(1, Ordering::Relaxed);
        Some(event)
    }
}

impl Reporter {
    pub fn new() -> (Self, Events) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let unread = Arc::new(AtomicUsize::new(0));
        (Self { sender, unread: unread.clone(), journal: None }, Events { receiver, unread })
    }

    /// For work whose progress nobody watches.
    pub fn unheard() -> Self {
        Self::new().0
    }

    /// The same stream, also written to `journal`.
    pub fn with_journal(&self, journal: Journal) -> Self {
        Self { journal: Some(Arc::new(Mutex::new(journal))), ..self.clone() }
    }

    pub fn emit(&self, mut what: What) {
        if matches!(what, What::Log { .. }) && self.unread.load(Ordering::Relaxed) >= BACKLOG {
            return;
        }
        what.make_safe();
        let event = Event { time: jiff::Timestamp::now(), what };
        let written = match &self.journal {
            Some(journal) => journal.lock().unwrap_or_else(PoisonError::into_inner).write(&event),
            None => Ok(()),
        };
        if let Err(finding) = written {
            self.send(Event { time: event.time, what: What::Finding(finding) });
        }
        self.send(event);
    }

    pub fn status(&self, id: &StepId, status: Status, message: impl Into<String>) {
        self.emit(What::Step { id: id.clone(), status, message: message.into(), failure: None });
    }

    pub fn failed(&self, id: &StepId, failure: Failure) {
        let message = failure.cause.clone();
        self.emit(What::Step { id: id.clone(), status: Status::Failed, message, failure: Some(failure) });
    }

    pub fn finding(&self, finding: Finding) {
        self.emit(What::Finding(finding));
    }

    fn send(&self, event: Event) {
        self.unread.fetch_add(1, Ordering::Relaxed);
        if self.sender.send(event).is_err() {
            self.unread.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

/// A running step's voice, and its ear for the operator's wish to stop.
#[derive(Clone)]
pub struct Progress {
    pub id: StepId,
    pub stop: CancellationToken,
    reporter: Reporter,
}

impl Progress {
    pub fn new(id: StepId, reporter: &Reporter, stop: &CancellationToken) -> Self {
        Self { id, stop: stop.clone(), reporter: reporter.clone() }
    }

    pub fn log(&self, line: &str) {
        if !line.trim().is_empty() {
            self.reporter.emit(What::Log { id: self.id.clone(), message: line.to_owned() });
        }
    }

    /// Says what the step is now doing or waiting for.
    pub fn doing(&self, message: impl Into<String>) {
        self.reporter.emit(What::Progress { id: self.id.clone(), message: message.into() });
    }

    pub fn finding(&self, finding: Finding) {
        self.reporter.finding(finding);
    }
}
