//! Starts the system's `ssh` as a master connection, under the user's own configuration.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use openssh::Session;

use super::askpass::{Keyring, Notices, SOCKET_VARIABLE, Served};
use super::route::{Hop, Route, destination};
use super::{Error, Fault};
use crate::spec::Access;

pub(super) struct Master {
    /// `None` for this machine itself.
    pub session: Option<Session>,
    _folder: Option<tempfile::TempDir>,
}

impl Master {
    pub const LOCAL: Self = Self { session: None, _folder: None };

    pub async fn is_alive(&self) -> bool {
        match &self.session {
            Some(session) => session.check().await.is_ok(),
            None => true,
        }
    }

    pub async fn start(
        access: &Access,
        route: &Route,
        keyring: &Keyring,
        notices: Notices<'_>,
    ) -> Result<Self, Error> {
        let folder = private_folder()?;
        let [socket, askpass, log, hop_log] =
            ["ssh", "ask", "log", "hop"].map(|name| folder.path().join(name));
        let questions = tokio::net::UnixListener::bind(&askpass).map_err(Error::local)?;
        let mut child = ssh()
            .arg("-E")
            .arg(&log)
            .args(arguments(access, route, &socket, keyring.accept_unknown_keys))
            .env("SSH_ASKPASS", std::env::current_exe().map_err(Error::local)?)
            .env("SSH_ASKPASS_REQUIRE", "force")
            .env("DISPLAY", std::env::var_os("DISPLAY").unwrap_or_else(|| "none".into()))
            .env(SOCKET_VARIABLE, &askpass)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(&hop_log).map_err(Error::local)?)
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| Error::new(Fault::NoClient, error.to_string()))?;
        let (pid, limit) = (child.id().unwrap_or_default(), route.login_limit(access));
        let (mut declined, mut hop_kept_waiting) = (None, Duration::ZERO);
        let status = loop {
            tokio::select! {
                status = child.wait() => break status.map_err(Error::local)?,
                Ok((stream, _)) = questions.accept() => {
                    let asked = Instant::now();
                    match keyring.serve(stream, access, pid, notices).await {
                        Some(Served::DeclinedKey(error)) => declined = Some(error),
                        Some(Served::Hop) => hop_kept_waiting += asked.elapsed(),
                        Some(Served::Host) | None => {}
                    }
                }
                () = tokio::time::sleep(limit) => {
                    return Err(Error::new(Fault::TimedOut, format!("no login within {} s", limit.as_secs())));
                }
            }
        };
        let read = |path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
        let (log, hop_log) = (read(&log), read(&hop_log));
        let error = match route.hop {
            Some(_) => Error::from_ssh_with_hop(&log, &hop_log),
            None => Error::from_ssh(&(hop_log.clone() + &log)),
        };
        match status.code() {
            Some(0) => {
                let master =
                    Self { session: Some(Session::resume_mux(socket.into(), None)), _folder: Some(folder) };
                // With StrictHostKeyChecking=no, ssh only warns of a changed key.
                if error.fault == Fault::ChangedKey {
                    master.stop().await;
                    return Err(error);
                }
                Ok(master)
            }
            Some(126 | 127) => Err(Error::new(Fault::NoClient, hop_log)),
            // ssh's clock runs on while the operator types the bastion's password.
            _ if error.fault == Fault::TimedOut
                && hop_kept_waiting.as_secs() * 2 >= route.connect_seconds =>
            {
                Err(Error::new(Fault::Busy, error.detail))
            }
            _ => Err(declined.unwrap_or(error)),
        }
    }

    pub async fn stop(&self) {
        let Some(session) = &self.session else { return };
        let handle = Session::resume_mux(session.control_socket().into(), None);
        drop(tokio::time::timeout(Duration::from_secs(2), handle.close()).await);
    }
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
pub(super) fn ssh() -> tokio::process::Command {
    in_own_session("ssh")
}

pub(super) fn in_own_session(program: &str) -> tokio::process::Command {
    match ["/usr/bin/setsid", "/bin/setsid"].into_iter().find(|path| Path::new(path).exists()) {
        Some(setsid) => {
            let mut command = tokio::process::Command::new(setsid);
            command.arg(program);
            command
        }
        None => {
            let mut command = tokio::process::Command::new(program);
            command.process_group(0);
            command
        }
    }
}

/// Nothing here is newer than OpenSSH 7.4, unless the user's own configuration is.
fn arguments(access: &Access, route: &Route, socket: &Path, accept_unknown_keys: bool) -> Vec<String> {
    let mut words: Vec<String> = ["-f", "-N", "-T", "-x", "-a"].map(Into::into).into();
    // Without this, a master that persists throws away whatever its hop says.
    words.extend(route.hop.as_ref().map(|_| "-v".to_owned()));
    let mut option = |text: &str| words.extend(["-o".to_owned(), text.to_owned()]);
    option("ControlMaster=yes");
    option(&control_path(socket));
    // If we are killed, the master leaves by itself.
    option("ControlPersist=120");
    option("ClearAllForwardings=yes");
    // Quieter levels hide the reason for a failure.
    option("LogLevel=INFO");
    option(&format!("ConnectTimeout={}", route.connect_seconds));
    if route.has_remote_command {
        option("RemoteCommand=none");
    }
    if accept_unknown_keys {
        // We answer the question, where ssh may ask one.
        option(if route.batch_mode {
            "StrictHostKeyChecking=accept-new"
        } else {
            "StrictHostKeyChecking=ask"
        });
    }
    if let Some(Hop::Command(command)) = &route.hop {
        option(&format!("ProxyCommand={command}"));
    }
    words.extend(login(access));
    words.extend(destination(access));
    words
}

pub(super) fn shell_arguments(access: &Access, route: &Route, socket: Option<&Path>) -> Vec<String> {
    let mut options = vec![format!("ConnectTimeout={}", route.connect_seconds)];
    if let Some(socket) = socket {
        options.extend(["ControlMaster=no".to_owned(), control_path(socket)]);
    }
    if let (Some(Hop::Command(command)), Some(_)) = (&route.hop, &access.bastion) {
        options.push(format!("ProxyCommand={}", command.replacen("ssh -v ", "ssh ", 1)));
    }
    let options = options.into_iter().flat_map(|option| ["-o".to_owned(), option]);
    options
        .chain(["-t".to_owned()])
        .chain(login(access))
        .chain(["--".to_owned(), access.address.clone()])
        .collect()
}

fn control_path(socket: &Path) -> String {
    format!("ControlPath={}", socket.display().to_string().replace('%', "%%"))
}

pub(super) fn login(access: &Access) -> Vec<String> {
    let mut words = Vec::new();
    words.extend(access.port.iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
    words.extend(access.user.iter().flat_map(|user| ["-l".to_owned(), user.clone()]));
    words.extend(access.private_key.iter().flat_map(|key| ["-i".to_owned(), key.display().to_string()]));
    words.extend(access.ssh_args.iter().cloned());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(address: &str, configuration: &str, accept_unknown_keys: bool) -> Vec<String> {
        let access = Access { address: address.into(), ..Access::default() };
        arguments(&access, &Route::read(&access, configuration), Path::new("/s"), accept_unknown_keys)
    }

    #[test]
    fn the_users_host_key_policy_is_left_alone_and_the_address_is_never_an_option() {
        let words = words("-oProxyCommand=x", "", false);
        assert!(!words.iter().any(|word| word.contains("StrictHostKeyChecking")));
        assert_eq!(words[words.len() - 2..], ["--", "-oProxyCommand=x"]);
    }

    #[test]
    fn a_shell_has_the_hosts_login_and_bastion() {
        let bastion = Some(Box::new(Access { address: "gate".into(), ..Access::default() }));
        let access = Access { address: "n".into(), user: Some("ops".into()), bastion, ..Access::default() };
        let words = shell_arguments(&access, &Route::read(&access, ""), None).join(" ");
        assert!(words.contains("ProxyCommand=ssh -W") && words.ends_with("gate -t -l ops -- n"), "{words}");
    }

    #[test]
    fn options_of_later_clients_are_given_only_where_the_configuration_calls_for_them() {
        let plain = words("n", "batchmode no", true).join(" ");
        assert!(!plain.contains("RemoteCommand") && !plain.contains("accept-new"), "{plain}");
        let configured = words("n", "batchmode yes\nremotecommand tmux a", true).join(" ");
        assert!(configured.contains("RemoteCommand=none") && configured.contains("accept-new"));
    }
}
