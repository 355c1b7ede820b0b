//! The way to a host, as `ssh` itself would take it: its own configuration has a say.

use std::process::Stdio;
use std::time::Duration;

use super::master::{login, ssh};
use crate::spec::Access;

const DEFAULT_CONNECT_SECONDS: u64 = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Route {
    pub hop: Option<Hop>,
    pub connect_seconds: u64,
    /// The configuration names a command to run, which OpenSSH has allowed since 7.6.
    pub has_remote_command: bool,
    pub batch_mode: bool,
}

/// Hosts with an equal hop share one bastion and one login there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Hop {
    Jump(String),
    Command(String),
}

impl Route {
    /// An `ssh` that cannot tell will say why when it is asked to log in.
    pub async fn to(access: &Access) -> Self {
        let mut ask = ssh();
        ask.arg("-G").args(login(access)).args(["--", &access.address]);
        let answer = ask.stdin(Stdio::null()).kill_on_drop(true).output();
        let printed = match tokio::time::timeout(access.timeouts.duration(30), answer).await {
            Ok(Ok(output)) => output.stdout,
            _ => Vec::new(),
        };
        Self::read(access, &String::from_utf8_lossy(&printed))
    }

    pub(super) fn read(access: &Access, configuration: &str) -> Self {
        let option = |name: &str| {
            let mut options = configuration.lines().filter_map(|line| line.split_once(' '));
            options.find(|(key, value)| *key == name && *value != "none").map(|(_, value)| value)
        };
        let configured = option("connecttimeout").and_then(|seconds| seconds.parse().ok());
        let given = access.connect_timeout.max(configured).filter(|seconds| *seconds > 0);
        let connect_seconds = given.unwrap_or(access.timeouts.seconds(DEFAULT_CONNECT_SECONDS));
        let hop = match (&access.bastion, option("proxyjump"), option("proxycommand")) {
            (Some(bastion), ..) => Some(Hop::Command(through(bastion, connect_seconds))),
            (None, Some(hosts), _) => Some(Hop::Jump(hosts.to_owned())),
            (None, None, command) => command.map(|command| Hop::Command(audible(command))),
        };
        Self {
            hop,
            connect_seconds,
            has_remote_command: option("remotecommand").is_some(),
            batch_mode: option("batchmode") == Some("yes"),
        }
    }

    /// For the whole login, of which connecting is one part. Counts only while nobody is being asked.
    pub fn login_limit(&self, access: &Access) -> Duration {
        Duration::from_secs(self.connect_seconds) + access.timeouts.duration(20)
    }
}

/// `ssh` keeps the first value that it meets, so the inventory's options can replace these.
pub(super) fn destination(access: &Access) -> Vec<String> {
    let keep_alive = format!("ServerAliveInterval={}", access.timeouts.seconds(5));
    let defaults = [&keep_alive, "ServerAliveCountMax=4", "NumberOfPasswordPrompts=1"];
    let defaults = defaults.into_iter().flat_map(|option| ["-o", option]);
    defaults.chain(["--", &access.address]).map(str::to_owned).collect()
}

/// The `ProxyCommand` for the inventory's bastion.
fn through(bastion: &Access, connect_seconds: u64) -> String {
    let timeout = format!("ConnectTimeout={}", bastion.connect_timeout.unwrap_or(connect_seconds));
    let words = [login(bastion), vec!["-o".to_owned(), timeout], destination(bastion)].concat();
    let words = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
    format!("ssh -v -W '[%h]:%p' {}", words.replace('%', "%%"))
}

/// Ansible's manual suggests a `-q` here, which hides the reason for a refusal.
fn audible(command: &str) -> String {
    if command.starts_with("ssh ") { command.replacen(" -q ", " ", 1) } else { command.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::Timeouts;

    #[test]
    fn a_given_time_out_is_honoured_and_only_the_default_is_scaled() {
        let seconds = |connect_timeout, configuration| {
            let access = Access { connect_timeout, timeouts: Timeouts { scale: 3 }, ..Access::default() };
            Route::read(&access, configuration).connect_seconds
        };
        assert_eq!(seconds(None, "connecttimeout none"), 30);
        assert_eq!(seconds(None, "connecttimeout 120"), 120);
        assert_eq!(seconds(Some(7), "connecttimeout none"), 7);
        assert_eq!(seconds(Some(60), "connecttimeout 5"), 60);
        let route = Route::read(&Access::default(), "connecttimeout 120");
        assert!(route.login_limit(&Access::default()).as_secs() > 120);
    }

    #[test]
    fn a_bastion_gets_its_own_identity_as_text() {
        let bastion = Access { user: Some("a b;c".into()), address: "192.0.2.9".into(), ..Access::default() };
        let node = Access {
            bastion: Some(Box::new(bastion)),
            private_key: Some("/node".into()),
            ..Access::default()
        };
        let Some(Hop::Command(hop)) = Route::read(&node, "").hop else { panic!() };
        assert_eq!(shlex::split(&hop).unwrap()[..6], ["ssh", "-v", "-W", "[%h]:%p", "-l", "a b;c"]);
        assert!(!hop.contains("/node"));
    }

    #[test]
    fn a_quiet_proxy_command_is_made_to_give_its_reasons() {
        let hop = |configuration| Route::read(&Access::default(), configuration).hop;
        assert_eq!(hop("proxycommand ssh -W %h:%p -q gate"), Some(Hop::Command("ssh -W %h:%p gate".into())));
        assert_eq!(hop("proxycommand nc -q 1 %h %p"), Some(Hop::Command("nc -q 1 %h %p".into())));
        assert_eq!(hop("proxycommand none"), None);
    }
}
