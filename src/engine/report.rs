//! The sending and receiving ends of the event stream.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::journal::Journal;
use super::throttle::Throttle;
use super::{Event, Failure, Status, StepId, What, tail};
use crate::finding::Finding;
use crate::hash::HashMap;

/// With this many bytes of log unread, lines are held back, so that a slow reader cannot fill memory.
const BACKLOG: usize = 4 << 20;

#[derive(Clone)]
pub struct Reporter {
    sender: mpsc::UnboundedSender<Event>,
    unread: Arc<AtomicUsize>,
    /// Of the steps that have logged and not yet ended.
    throttles: Arc<Mutex<HashMap<StepId, Throttle>>>,
    journal: Option<Arc<Mutex<Journal>>>,
}

pub struct Events {
    receiver: mpsc::UnboundedReceiver<Event>,
    unread: Arc<AtomicUsize>,
}

/// What an event counts towards the backlog.
fn weight(event: &Event) -> usize {
    match &event.what {
        What::Log { message, .. } => tail::cost(message),
        _ => 0,
    }
}

impl Events {
    /// `None` once every reporter is gone.
    pub async fn next(&mut self) -> Option<Event> {
        let event = self.receiver.recv().await?;
        self.unread.fetch_sub(weight(&event), Ordering::Relaxed);
        Some(event)
    }

    pub fn try_next(&mut self) -> Option<Event> {
        let event = self.receiver.try_recv().ok()?;
        self.unread.fetch_sub(weight(&event), Ordering::Relaxed);
        Some(event)
    }
}

impl Reporter {
    pub fn new() -> (Self, Events) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let unread = Arc::new(AtomicUsize::new(0));
        let reporter = Self { sender, unread: unread.clone(), throttles: Arc::default(), journal: None };
        (reporter, Events { receiver, unread })
    }

    /// For work whose progress nobody watches.
    pub fn unheard() -> Self {
        Self::new().0
    }

    /// The same stream, also written to `journal`.
    pub fn with_journal(&self, journal: Journal) -> Self {
        Self { journal: Some(Arc::new(Mutex::new(journal))), ..self.clone() }
    }

    /// Only log lines are ever left out, and those that a step has held back come before its next event.
    pub fn emit(&self, what: What) {
        if let What::Log { id, message } = &what {
            return self.log(id, message);
        }
        let mut throttles = self.throttles.lock().unwrap_or_else(PoisonError::into_inner);
        match &what {
            What::Step { id, .. } => self
                .publish_log(id, throttles.remove(id).map(|mut ended| ended.release()).unwrap_or_default()),
            What::Progress { id, .. } => {
                self.publish_log(id, throttles.get_mut(id).map(Throttle::release).unwrap_or_default())
            }
            What::Finished { .. } => {
                throttles.drain().for_each(|(id, mut throttle)| self.publish_log(&id, throttle.release()))
            }
            _ => {}
        }
        self.publish(what);
    }

    fn log(&self, id: &StepId, line: &str) {
        let (now, behind) = (Instant::now(), self.unread.load(Ordering::Relaxed) >= BACKLOG);
        let mut throttles = self.throttles.lock().unwrap_or_else(PoisonError::into_inner);
        let lines = match throttles.get_mut(id) {
            Some(throttle) => throttle.take(line, now, behind),
            None => throttles.entry(id.clone()).or_insert(Throttle::new(now)).take(line, now, behind),
        };
        self.publish_log(id, lines);
    }

    fn publish_log(&self, id: &StepId, lines: Vec<String>) {
        lines.into_iter().for_each(|message| self.publish(What::Log { id: id.clone(), message }));
    }

    fn publish(&self, mut what: What) {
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
        let weight = weight(&event);
        self.unread.fetch_add(weight, Ordering::Relaxed);
        if self.sender.send(event).is_err() {
            self.unread.fetch_sub(weight, Ordering::Relaxed);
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

    /// For work that must not be left half way.
    pub fn unstoppable(&self) -> Self {
        Self { stop: CancellationToken::new(), ..self.clone() }
    }

    pub fn log(&self, line: &str) {
        if !line.trim().is_empty() {
            self.reporter.log(&self.id, line);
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
