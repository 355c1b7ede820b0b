//! What a host can tell about a start that failed or stalls.

use crate::ssh::{Link, script};

/// The ends of the journals and static-pod logs since a time, and the state of the path to the
/// endpoint. Cheap enough to poll. A host that cannot be asked gives a line that says so.
pub async fn gather(
    link: &Link,
    endpoint_host: &str,
    endpoint_port: u16,
    since_epoch_seconds: i64,
) -> String {
    let script = script!("evidence.sh").arg(endpoint_host).arg(endpoint_port).arg(since_epoch_seconds.max(0));
    match link.run(script.deadline(25)).await {
        Ok(output) => output.stdout,
        Err(error) => format!("no evidence could be gathered: {error}\n"),
    }
}
