//! Probes from the machine that Keelwright runs on. They need no host, so the wizard runs them as one types.

use std::net::IpAddr;
use std::time::Duration;

use tokio::net::lookup_host;
use tokio::time::timeout;

use super::Answer;

/// `Addresses`, `NoSuchName` or `TimedOut`.
pub async fn resolve(name: &str) -> Answer {
    match timeout(Duration::from_secs(6), lookup_host((name, 0))).await {
        Err(_) => Answer::TimedOut,
        Ok(Err(_)) => Answer::NoSuchName,
        Ok(Ok(found)) => {
            let mut addresses: Vec<IpAddr> = found.map(|socket| socket.ip()).collect();
            addresses.sort_unstable();
            addresses.dedup();
            Answer::Addresses(addresses)
        }
    }
}
