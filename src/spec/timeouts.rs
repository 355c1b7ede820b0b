//! The one factor by which every fixed time-out is multiplied.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    pub scale: u64,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { scale: 1 }
    }
}

impl Timeouts {
    /// Ends the fix of every time-out.
    pub const HOW_TO_ALLOW_MORE: &str =
        "if it is only slow, raise keelwright_timeout_scale, which multiplies every time-out";

    pub fn seconds(self, seconds: u64) -> u64 {
        seconds * self.scale
    }

    pub fn duration(self, seconds: u64) -> Duration {
        Duration::from_secs(self.seconds(seconds))
    }
}
