//! The terminal's events, until the terminal is gone.

use std::io::{self, IsTerminal};
use std::time::Duration;

use crossterm::event::{self, Event};
use tokio::sync::mpsc;
use tokio::time::{Interval, MissedTickBehavior, interval};

/// A terminal can vanish without a SIGHUP, as under `setsid` or some `su` and container wrappers.
const LOOK_EVERY: Duration = Duration::from_millis(500);

pub struct Keyboard {
    requests: std::sync::mpsc::Sender<()>,
    is_requested: bool,
    events: mpsc::Receiver<io::Result<Event>>,
    looks: Interval,
}

pub fn is_gone() -> bool {
    !io::stdin().is_terminal()
}

impl Keyboard {
    /// Reads on a thread of its own, because crossterm never returns from reading a terminal that has gone.
    /// It reads only when asked, so that no key meant for a shell or an editor is taken from it.
    pub fn listen() -> io::Result<Self> {
        let ((requests, requested), (sender, events)) = (std::sync::mpsc::channel(), mpsc::channel(1));
        let read = move || while requested.recv().is_ok() && sender.blocking_send(event::read()).is_ok() {};
        std::thread::Builder::new().spawn(read)?;
        let mut looks = interval(LOOK_EVERY);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self { requests, is_requested: false, events, looks })
    }

    /// `None` once the terminal is gone. Loses nothing when it is dropped unfinished.
    pub async fn next(&mut self) -> Option<io::Result<Event>> {
        if !std::mem::replace(&mut self.is_requested, true) {
            self.requests.send(()).ok()?;
        }
        loop {
            tokio::select! {
                event = self.events.recv() => {
                    self.is_requested = false;
                    return event;
                }
                _ = self.looks.tick() => if is_gone() { return None },
            }
        }
    }
}
