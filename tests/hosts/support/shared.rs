//! One lab kept from test to test, because a cluster costs a minute.

use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use super::Lab;

type Slot = Option<(&'static str, Lab)>;

static KEPT: Mutex<Slot> = Mutex::new(None);

/// The lab that the previous test left under `name`, or else the one that `build` makes now.
///
/// Tests run in the order of their full names, so those that share a lab belong in one module. Each
/// must leave the lab as `build` does, and so also passes when run alone. After a failure the lab is
/// discarded.
pub fn shared(name: &'static str, build: impl FnOnce() -> Lab) -> SharedLab {
    let mut slot = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    if slot.as_ref().is_none_or(|(kept, _)| *kept != name) {
        *slot = None;
        *slot = Some((name, build()));
    }
    KEPT.clear_poison();
    SharedLab(slot)
}

/// An idle cluster would take CPU from the lab that is about to start.
pub(super) fn remove_idle_lab() {
    if let Ok(mut slot) = KEPT.try_lock() {
        *slot = None;
    }
}

pub struct SharedLab(MutexGuard<'static, Slot>);

impl Deref for SharedLab {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.0.as_ref().expect("`shared` filled the slot").1
    }
}

impl Drop for SharedLab {
    fn drop(&mut self) {
        if thread::panicking() {
            *self.0 = None;
        }
    }
}
