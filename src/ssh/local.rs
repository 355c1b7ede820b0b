//! `ansible_connection: local`: the same scripts, in a shell on this machine.

use std::process::Stdio;

use super::exec::{Lines, Output, Privilege, command_line, converse, ended};
use super::master::in_own_session;
use super::{Error, Fault, Script};

pub(super) async fn run(privilege: &Privilege, script: &Script, lines: Lines<'_>) -> Result<Output, Error> {
    let mut child = in_own_session("sh")
        .args(["-c", &format!("exec {}", command_line(privilege, script))])
        // As over SSH, nothing of the operator's environment reaches a script.
        .env_clear()
        .env("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
        .envs(std::env::var_os("HOME").map(|home| ("HOME", home)))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(Error::local)?;
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let said = converse(pipes, privilege, script, lines).await;
    let status =
        child.wait().await.map_err(|_| Error::new(Fault::Lost, format!("while running {}", script.name)))?;
    ended(privilege, status.code().unwrap_or(-1), said?)
}
