//! Waiting on conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// An attempt costs CPU that the cluster needs, so the pause grows with the wait, between these two.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Tries until `attempt` gives a value. After `seconds` the test fails with the last error.
#[track_caller]
pub fn wait_for<T>(what: &str, seconds: u64, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let began = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) if began.elapsed().as_secs() >= seconds => {
                panic!("waited {seconds} s for {what}\n{last}")
            }
            Err(_) => sleep((began.elapsed() / 3).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)),
        }
    }
}

/// Fails the test unless `condition` holds within `seconds`.
#[track_caller]
pub fn wait_until(what: &str, seconds: u64, mut condition: impl FnMut() -> bool) {
    wait_for(what, seconds, || condition().then_some(()).ok_or_else(String::new));
}
