//! What each download site and registry replied, for showing beside the settings that name them.

use std::sync::{Mutex, PoisonError};

#[derive(Clone, Debug, PartialEq)]
pub struct SiteCheck {
    /// Scheme, host and port; or a bundle's path.
    pub site: String,
    /// The node that asked. `None` for this machine.
    pub node: Option<String>,
    pub reply: Reply,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    /// It was not asked, as the file is here already.
    Cached,
    Serves,
    /// The node lacks what it would take to ask for an image.
    Answers,
    /// It works, but does not have what was asked for.
    Lacks,
    Fails,
}

/// Gathers the checks of probes that run side by side.
#[derive(Default)]
pub struct SiteLog(Mutex<Vec<SiteCheck>>);

impl SiteLog {
    pub fn add(&self, checks: impl IntoIterator<Item = SiteCheck>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).extend(checks);
    }

    pub fn take(&self) -> Vec<SiteCheck> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
