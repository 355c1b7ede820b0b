//! How many logins may be under way at once.

use tokio::sync::{Semaphore, SemaphorePermit};

use super::master;
use crate::spec::Access;

/// sshd starts dropping at ten unauthenticated connections, and each of ours is one on the bastion.
const ANY_WAY: usize = 8;
const DIRECT_ONLY: usize = 40;

pub(super) struct Handshakes {
    any_way: Semaphore,
    direct_only: Semaphore,
}

impl Handshakes {
    pub fn new() -> Self {
        Self { any_way: Semaphore::new(ANY_WAY), direct_only: Semaphore::new(DIRECT_ONLY) }
    }

    /// Finding out the way to a host costs a process, so the first few logins go without.
    pub async fn turn(&self, access: &Access) -> Option<SemaphorePermit<'_>> {
        if let Ok(turn) = self.any_way.try_acquire() {
            return Some(turn);
        }
        if access.bastion.is_none() {
            let turn = self.direct_only.acquire().await.ok();
            if !master::has_hop(access).await {
                return turn;
            }
        }
        self.any_way.acquire().await.ok()
    }
}
