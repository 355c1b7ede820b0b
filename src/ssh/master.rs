//! Starts the system's `ssh` as a master connection, under the user's own configuration.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use openssh::Session;

use super::askpass::{Keyring, SOCKET_VARIABLE};
use super::{Error, Fault};
use crate::spec::Access;

/// Counts only while nobody is being asked a question.
const HANDSHAKE: Duration = Duration::from_secs(30);

/// `ssh` keeps the first value that it meets, so the inventory's options can replace these.
const DEFAULTS: [&str; 4] =
    ["ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=4", "NumberOfPasswordPrompts=1"];

pub(super) struct Master {
    pub session: Session,
    _folder: tempfile::TempDir,
}

impl Master {
    pub async fn start(access: &Access, keyring: &Keyring) -> Result<Self, Error> {
        let folder = private_folder()?;
        let [socket, askpass, log] = ["ssh", "ask", "log"].map(|name| folder.path().join(name));
        let questions = tokio::net::UnixListener::bind(&askpass).map_err(Error::local)?;
        let mut child = ssh()
            .args(arguments(access, &socket, keyring.accept_unknown_keys))
            .env("SSH_ASKPASS", std::env::current_exe().map_err(Error::local)?)
            .env("SSH_ASKPASS_REQUIRE", "force")
            .env("DISPLAY", std::env::var_os("DISPLAY").unwrap_or_else(|| "none".into()))
            .env(SOCKET_VARIABLE, &askpass)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(&log).map_err(Error::local)?)
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| Error::new(Fault::NoClient, error.to_string()))?;
        let pid = child.id().unwrap_or_default();
        let mut declined = None;
        let status = loop {
            tokio::select! {
                status = child.wait() => break status.map_err(Error::local)?,
                Ok((stream, _)) = questions.accept() => {
                    declined = keyring.serve(stream, access, pid).await.or(declined);
                }
                () = tokio::time::sleep(HANDSHAKE) => {
                    return Err(Error::new(Fault::Unreachable, "no login within 30 s"));
                }
            }
        };
        let log = String::from_utf8_lossy(&std::fs::read(&log).unwrap_or_default()).into_owned();
        let error = Error::from_ssh(&log);
        match status.code() {
            Some(0) => {
                let master = Self { session: Session::resume_mux(socket.into(), None), _folder: folder };
                // With StrictHostKeyChecking=no, ssh only warns of a changed key.
                if error.fault == Fault::ChangedKey {
                    master.stop().await;
                    return Err(error);
                }
                Ok(master)
            }
            Some(126 | 127) => Err(Error::new(Fault::NoClient, log)),
            _ => Err(declined.unwrap_or(error)),
        }
    }

    pub async fn stop(&self) {
        let handle = Session::resume_mux(self.session.control_socket().into(), None);
        drop(tokio::time::timeout(Duration::from_secs(2), handle.close()).await);
    }
}

/// Whether `ssh` would go through another host. Only `ssh` can tell, as its own configuration may say so.
pub(super) async fn has_hop(access: &Access) -> bool {
    let mut ask = ssh();
    ask.arg("-G").args(login(access)).args(destination(access)).stdin(Stdio::null()).kill_on_drop(true);
    let Ok(Ok(output)) = tokio::time::timeout(HANDSHAKE, ask.output()).await else { return true };
    let is_hop =
        |line: &str| matches!(line.split_once(' '), Some(("proxyjump" | "proxycommand", to)) if to != "none");
    String::from_utf8_lossy(&output.stdout).lines().any(is_hop)
}

/// A socket's path is limited to about 100 bytes, so a deep `TMPDIR` cannot be used.
fn private_folder() -> Result<tempfile::TempDir, Error> {
    use std::os::unix::fs::PermissionsExt;
    let parent = Some(std::env::temp_dir()).filter(|dir| dir.as_os_str().len() < 50).unwrap_or("/tmp".into());
    let private = std::fs::Permissions::from_mode(0o700);
    tempfile::Builder::new()
        .prefix("keelwright-")
        .permissions(private)
        .tempdir_in(parent)
        .map_err(Error::local)
}

/// In a session of its own, `ssh` misses the operator's Ctrl-C, and even clients older than 8.4 ask
/// through `SSH_ASKPASS` instead of drawing over the wizard.
fn ssh() -> tokio::process::Command {
    match ["/usr/bin/setsid", "/bin/setsid"].into_iter().find(|path| Path::new(path).exists()) {
        Some(setsid) => {
            let mut command = tokio::process::Command::new(setsid);
            command.arg("ssh");
            command
        }
        None => {
            let mut command = tokio::process::Command::new("ssh");
            command.process_group(0);
            command
        }
    }
}

fn arguments(access: &Access, socket: &Path, accept_unknown_keys: bool) -> Vec<String> {
    let mut words: Vec<String> = ["-f", "-N", "-T", "-x", "-a"].map(Into::into).into();
    let mut option = |text: &str| words.extend(["-o".to_owned(), text.to_owned()]);
    option("ControlMaster=yes");
    option(&format!("ControlPath={}", socket.display().to_string().replace('%', "%%")));
    // If we are killed, the master leaves by itself.
    option("ControlPersist=120");
    option("ClearAllForwardings=yes");
    option("RemoteCommand=none");
    // Quieter levels hide the reason for a failure.
    option("LogLevel=INFO");
    if accept_unknown_keys {
        option("StrictHostKeyChecking=accept-new");
    }
    words.extend(login(access));
    if let Some(bastion) = &access.bastion {
        let hop = [vec!["ssh".to_owned()], login(bastion), destination(bastion)].concat();
        let hop = shlex::try_join(hop.iter().map(String::as_str)).unwrap_or_default().replace('%', "%%");
        words.extend([
            "-o".to_owned(),
            format!("ProxyCommand={}", hop.replacen("ssh", "ssh -W '[%h]:%p'", 1)),
        ]);
    }
    words.extend(destination(access));
    words
}

fn login(access: &Access) -> Vec<String> {
    let mut words = Vec::new();
    words.extend(access.port.iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
    words.extend(access.user.iter().flat_map(|user| ["-l".to_owned(), user.clone()]));
    words.extend(access.private_key.iter().flat_map(|key| ["-i".to_owned(), key.display().to_string()]));
    words.extend(access.ssh_args.iter().cloned());
    words
}

fn destination(access: &Access) -> Vec<String> {
    let defaults = DEFAULTS.into_iter().flat_map(|option| ["-o", option]);
    defaults.chain(["--", &access.address]).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(address: &str) -> Access {
        Access { address: address.into(), ..Access::default() }
    }

    #[test]
    fn the_users_host_key_policy_is_left_alone_and_the_address_is_never_an_option() {
        let words = arguments(&access("-oProxyCommand=x"), Path::new("/s"), false);
        assert!(!words.iter().any(|word| word.contains("StrictHostKeyChecking")));
        assert_eq!(words[words.len() - 2..], ["--", "-oProxyCommand=x"]);
    }

    #[test]
    fn a_bastion_gets_its_own_identity_as_text() {
        let bastion = Access { user: Some("a b;c".into()), ..access("192.0.2.9") };
        let node =
            Access { bastion: Some(Box::new(bastion)), private_key: Some("/node".into()), ..access("n") };
        let words = arguments(&node, Path::new("/s"), false);
        let hop = words.iter().find_map(|word| word.strip_prefix("ProxyCommand=")).unwrap();
        assert_eq!(shlex::split(hop).unwrap()[..5], ["ssh", "-W", "[%h]:%p", "-l", "a b;c"]);
        assert!(!hop.contains("/node"));
    }
}
