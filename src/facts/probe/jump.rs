//! Probes from the machine that Keelwright runs on. They need no host, so the wizard runs them as one types.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::net::{TcpStream, lookup_host};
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

/// Whether a machine has this address: even a refusal shows that. Silence is weaker evidence than
/// the hosts can give, as a firewall may stand between, so `check` asks from their network instead.
pub async fn address_answers(address: IpAddr) -> bool {
    let mut attempts: FuturesUnordered<_> =
        [22, 443, 6443].into_iter().map(|port| TcpStream::connect((address, port))).collect();
    let any_answers = async {
        while let Some(attempt) = attempts.next().await {
            if attempt.map_or_else(|error| error.kind() == ErrorKind::ConnectionRefused, |_| true) {
                return true;
            }
        }
        false
    };
    timeout(Duration::from_millis(1500), any_answers).await.unwrap_or(false)
}
