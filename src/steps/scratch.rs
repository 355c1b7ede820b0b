//! The directory on a host where a snapshot lies while it is worked on.

use super::Target;
use crate::engine::{Failure, Progress};
use crate::kube::etcd::with_snapshots;
use crate::ssh::{Input, Script, Streamed, script};

/// `snapshots.sh` has the same directory.
pub const SNAPSHOT: &str = "/var/lib/keelwright/scratch/etcd.db";

/// Puts it at [`SNAPSHOT`].
pub async fn send(target: &Target<'_>, progress: &Progress, snapshot: Streamed) -> Result<(), Failure> {
    let script = with_snapshots(script!("scratch.sh")).arg(snapshot.size);
    target.upload(progress, "the snapshot", script, Input::streamed(snapshot)).await
}

/// The next run does so too, if this one cannot.
pub async fn clear(target: Target<'_>) {
    let script = r#"rm -rf "$scratch" "$own_tools"; rmdir "$state_dir"/uploads "$state_dir" "${own_tools%/*}" 2>/dev/null"#;
    drop(target.link.run(with_snapshots(Script::new("clear-scratch", script))).await);
}
