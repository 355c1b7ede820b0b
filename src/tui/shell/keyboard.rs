//! The terminal's events, until the terminal is gone.

use std::io::{self, IsTerminal};
use std::time::Duration;

use crossterm::event::{self, Event};
use tokio::sync::mpsc;
use tokio::time::{Interval, MissedTickBehavior, interval};

/// A terminal can vanish without a SIGHUP, as under `setsid` or some `su` and container wrappers.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const UNREAD: usize = 64;

pub struct Keyboard {
    events: mpsc::Receiver<io::Result<Event>>,
    looks: Interval,
}

pub fn is_gone() -> bool {
    !io::stdin().is_terminal()
}

impl Keyboard {
    /// Reads on a thread of its own, because crossterm never returns from reading a terminal that has gone.
    pub fn listen() -> io::Result<Self> {
        let (sender, events) = mpsc::channel(UNREAD);
        std::thread::Builder::new().spawn(move || while sender.blocking_send(event::read()).is_ok() {})?;
        let mut looks = interval(LOOK_EVERY);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self { events, looks })
    }

    /// `None` once the terminal is gone. Loses nothing when it is dropped unfinished.
    pub async fn next(&mut self) -> Option<io::Result<Event>> {
        loop {
            tokio::select! {
                event = self.events.recv() => return event,
                _ = self.looks.tick() => if is_gone() { return None },
            }
        }
    }
}
