//! Waiting on conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_millis(250);

/// Tries until `attempt` gives a value. After `seconds` the test fails with the last error.
#[track_caller]
pub fn wait_for<T>(what: &str, seconds: u64, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) if Instant::now() >= deadline => {
                panic!("waited {seconds} s for {what}\n{last}")
            }
            Err(_) => sleep(PAUSE),
        }
    }
}

/// Fails the test unless `condition` holds within `seconds`.
#[track_caller]
pub fn wait_until(what: &str, seconds: u64, mut condition: impl FnMut() -> bool) {
    wait_for(what, seconds, || condition().then_some(()).ok_or_else(String::new));
}
