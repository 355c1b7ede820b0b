//! What keeps a run from starting commands while it cannot be sure of its lock.

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub struct Fence {
    /// Once it is cancelled, commands fail.
    pub closed: CancellationToken,
    is_paused: watch::Sender<bool>,
}

impl Fence {
    /// During a pause, commands wait.
    pub fn set_paused(&self, is_paused: bool) {
        self.is_paused.send_replace(is_paused);
    }

    pub fn is_paused(&self) -> bool {
        *self.is_paused.borrow() && !self.closed.is_cancelled()
    }

    pub(super) async fn await_end_of_pause(&self) {
        let mut changes = self.is_paused.subscribe();
        self.closed.run_until_cancelled(changes.wait_for(|is_paused| !is_paused)).await;
    }
}
