//! One login to a host, and what is running over it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::exec::{Lines, Output, Privilege, exec};
use super::master::Master;
use super::{Error, Fault, Script};

/// More than this in one session is an upload.
const BULK: u64 = 1 << 20;
/// An upload that takes longer has megabytes queued on a slow link, and whatever else is sent waits
/// behind them.
const SLOW_UPLOAD: Duration = Duration::from_secs(3);

pub(super) struct Connection {
    pub master: Master,
    pub privilege: Privilege,
    /// For each session, when its upload began.
    sessions: Mutex<Vec<Option<Instant>>>,
    has_served: AtomicBool,
}

/// One of a connection's sessions, from before it is opened until it is dropped.
pub(super) struct Seat {
    pub connection: Arc<Connection>,
    upload_began: Option<Instant>,
}

impl Connection {
    pub fn new(master: Master, privilege: Privilege) -> Arc<Self> {
        Arc::new(Self { master, privilege, sessions: Mutex::default(), has_served: AtomicBool::new(false) })
    }

    fn sessions(&self) -> MutexGuard<'_, Vec<Option<Instant>>> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn session_count(&self) -> usize {
        self.sessions().len()
    }

    pub fn is_congested(&self) -> bool {
        self.sessions().iter().flatten().any(|began| began.elapsed() > SLOW_UPLOAD)
    }

    pub fn has_served(&self) -> bool {
        self.has_served.load(Ordering::Relaxed)
    }

    pub fn seat(self: &Arc<Self>, script: &Script) -> Seat {
        let upload_began = (script.input.size() > BULK).then(Instant::now);
        self.sessions().push(upload_began);
        Seat { connection: self.clone(), upload_began }
    }
}

impl Seat {
    pub async fn run(self, script: &Script, lines: Lines<'_>) -> Result<Output, Error> {
        let connection = &self.connection;
        let result = exec(connection.master.session.as_ref(), &connection.privilege, script, lines).await;
        if !result.as_ref().is_err_and(|error| error.fault == Fault::NoSession) {
            connection.has_served.store(true, Ordering::Relaxed);
        }
        result
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut sessions = self.connection.sessions();
        if let Some(own) = sessions.iter().position(|began| *began == self.upload_began) {
            sessions.swap_remove(own);
        }
    }
}
