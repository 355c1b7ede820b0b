//! One host's connections, opened when first needed and again when they drop.
//!
//! One is enough, unless sshd's `MaxSessions` is low or a slow upload fills it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, Semaphore};

use super::askpass::{Keyring, Notices};
use super::connection::{Connection, Seat};
use super::exec::{Lines, Output, Privilege, exec};
use super::handshakes::Handshakes;
use super::master::Master;
use super::script::Attempt;
use super::{Error, Fault, Fence, Script, script};
use crate::spec::{Access, Timeouts};

/// How many commands run on a host at once. sshd allows ten sessions a connection by default.
const COMMANDS: usize = 6;
/// How often a dropped handshake, or a session on an idle connection, is tried again.
const RETRIES: u32 = 4;
/// How long a script that was cut off waits for a new connection. A host that has gone silent is named after that.
const RECONNECT_SECONDS: u64 = 10;

#[derive(Clone)]
pub struct Link {
    shared: Arc<Shared>,
    fence: Fence,
}

struct Shared {
    access: Access,
    keyring: Arc<Keyring>,
    handshakes: Arc<Handshakes>,
    commands: Semaphore,
    connections: Mutex<Vec<Arc<Connection>>>,
    /// What sshd's refusals have shown of its `MaxSessions`.
    max_sessions: AtomicUsize,
    /// A further login has been refused, as it is with a one-time password.
    is_single_login: AtomicBool,
}

impl Link {
    pub(super) fn new(access: Access, keyring: Arc<Keyring>, handshakes: Arc<Handshakes>) -> Self {
        let shared = Shared {
            access,
            keyring,
            handshakes,
            commands: Semaphore::new(COMMANDS),
            connections: Mutex::default(),
            max_sessions: AtomicUsize::new(usize::MAX),
            is_single_login: AtomicBool::new(false),
        };
        Self { shared: Arc::new(shared), fence: Fence::default() }
    }

    pub(super) fn access(&self) -> &Access {
        &self.shared.access
    }

    pub fn timeouts(&self) -> Timeouts {
        self.access().timeouts
    }

    /// The same connections, but starting commands only while `fence` lets them.
    pub fn fenced(&self, fence: Fence) -> Self {
        Self { shared: self.shared.clone(), fence }
    }

    /// Logs in and proves that we can become root.
    pub async fn connect(&self, notices: Notices<'_>) -> Result<(), Error> {
        self.seat(&Script::command(["true"]), notices).await.map(drop)
    }

    /// Runs a script as root. A status other than 0 is not an error here.
    pub async fn run(&self, script: Script) -> Result<Output, Error> {
        Box::pin(self.run_with(script, None)).await
    }

    /// Like [`Self::run`], handing over each line of both outputs as it arrives.
    pub async fn stream(
        &self,
        script: Script,
        lines: &(dyn Fn(&str) + Send + Sync),
    ) -> Result<Output, Error> {
        Box::pin(self.run_with(script, Some(lines))).await
    }

    /// A file's text, or `None` if there is no such file.
    pub async fn read(&self, path: &str) -> Result<Option<String>, Error> {
        let output = self.run(Script::command(["cat", "--", path]).repeatable()).await?;
        Ok(output.ok().then_some(output.stdout))
    }

    /// The `ssh` command for a person's own shell. Over a connection that is open, it asks for no password.
    pub async fn interactive_shell(&self) -> tokio::process::Command {
        let Shared { access, handshakes, connections, max_sessions, .. } = &*self.shared;
        if access.is_local {
            return tokio::process::Command::new(std::env::var_os("SHELL").unwrap_or("sh".into()));
        }
        let route = handshakes.route(access).await;
        // A login that is under way holds the list, and a host that allows one session has none to spare.
        let open = connections.try_lock().ok().filter(|_| max_sessions.load(Ordering::Relaxed) > 1);
        let socket = open
            .as_ref()
            .and_then(|open| open.first())
            .and_then(|first| Some(first.master.session.as_ref()?.control_socket()));
        let mut command = tokio::process::Command::new("ssh");
        command.args(super::master::shell_arguments(access, &route, socket));
        command
    }

    pub async fn close(&self) {
        for connection in std::mem::take(&mut *self.shared.connections.lock().await) {
            connection.master.stop().await;
        }
    }

    /// Box this future: it is large, and would otherwise be part of every caller's.
    async fn run_with(&self, mut script: Script, lines: Lines<'_>) -> Result<Output, Error> {
        script.timeouts = self.timeouts();
        let _turn = if script.is_urgent { None } else { self.shared.commands.acquire().await.ok() };
        let mut retries = 0;
        loop {
            self.fence.await_end_of_pause().await;
            let seat = self.seat(&script, &|_| {}).await?;
            if self.fence.is_paused() {
                continue;
            }
            if self.fence.closed.is_cancelled() {
                return Err(Error::new(Fault::Fenced, format!("{} was not started", script.name)));
            }
            let connection = seat.connection.clone();
            let refusal = match seat.run(&script, lines).await {
                // The script never started, so starting it again is safe.
                Err(error) if error.fault == Fault::NoSession => error,
                Err(error) if error.fault == Fault::Lost && script.attempt == Attempt::First => {
                    if !self.reconnects().await {
                        return Err(error);
                    }
                    script.attempt = Attempt::Second;
                    continue;
                }
                result => return result,
            };
            match connection.session_count() {
                // sshd frees a session a moment after we see it end.
                0 if retries < RETRIES => back_off(&mut retries).await,
                // A command that we gave up on still holds it.
                0 if connection.has_served() => {
                    connection.master.stop().await;
                    retries = 0;
                }
                0 => return Err(refusal),
                others if connection.master.is_alive().await => {
                    self.shared.max_sessions.fetch_min(others, Ordering::Relaxed);
                }
                _ => {}
            }
        }
    }

    async fn reconnects(&self) -> bool {
        // `ssh` ends a moment after its sessions do.
        tokio::time::sleep(Duration::from_secs(1)).await;
        let limit = self.timeouts().duration(RECONNECT_SECONDS);
        matches!(tokio::time::timeout(limit, Box::pin(self.connect(&|_| {}))).await, Ok(Ok(())))
    }

    async fn seat(&self, script: &Script, notices: Notices<'_>) -> Result<Seat, Error> {
        let mut connections = self.shared.connections.lock().await;
        let max_sessions = self.shared.max_sessions.load(Ordering::Relaxed);
        loop {
            let is_single_login = self.shared.is_single_login.load(Ordering::Relaxed);
            let has_room = |each: &Arc<Connection>| {
                each.session_count() < max_sessions && (is_single_login || !each.is_congested())
            };
            if let Some(at) = connections.iter().position(has_room) {
                if connections[at].master.is_alive().await {
                    return Ok(connections[at].seat(script));
                }
                connections.remove(at);
                continue;
            }
            let is_further = !connections.is_empty();
            if is_further && is_single_login {
                let detail = format!("it allows {max_sessions} at once, and refuses a second login");
                return Err(Error::new(Fault::NoSession, detail));
            }
            let privilege = connections.first().map(|first| first.privilege.clone());
            match Box::pin(self.open(privilege, notices)).await {
                Ok(connection) => {
                    connections.push(connection.clone());
                    return Ok(connection.seat(script));
                }
                Err(error) if is_further && error.fault == Fault::Denied => {
                    self.shared.is_single_login.store(true, Ordering::Relaxed)
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn open(&self, known: Option<Privilege>, notices: Notices<'_>) -> Result<Arc<Connection>, Error> {
        let master = self.log_in(notices).await?;
        if let Some(privilege) = known {
            return Ok(Connection::new(master, privilege));
        }
        match self.find_privilege(&master).await {
            Ok(privilege) => Ok(Connection::new(master, privilege)),
            Err(error) => {
                master.stop().await;
                Err(error)
            }
        }
    }

    async fn log_in(&self, notices: Notices<'_>) -> Result<Master, Error> {
        let Shared { access, keyring, handshakes, .. } = &*self.shared;
        if access.is_local {
            return Ok(Master::LOCAL);
        }
        let route = handshakes.route(access).await;
        let attempts = async {
            let mut retries = 0;
            loop {
                match Master::start(access, &route, keyring, notices).await {
                    Err(error) if error.fault == Fault::Busy && retries < RETRIES => {
                        back_off(&mut retries).await
                    }
                    result => return result,
                }
            }
        };
        handshakes.in_turn(&route, Box::pin(attempts)).await
    }

    async fn find_privilege(&self, master: &Master) -> Result<Privilege, Error> {
        let probe = self.run_alone(master, &Privilege::Login, script!("privilege.sh")).await?;
        match probe.stdout.trim() {
            "root" => return Ok(Privilege::Login),
            "sudo" => return Ok(Privilege::Sudo),
            _ => {}
        }
        let refusal = Error::from_sudo(&probe.stderr);
        if refusal.fault != Fault::SudoNeedsPassword {
            return Err(refusal);
        }
        let password = match &self.shared.access.become_password {
            Some(password) => password.clone(),
            None => {
                let why = format!(
                    "sudo asks for the login's own on {}. It is tried on all hosts that ask.",
                    self.access().login()
                );
                self.shared.keyring.secret("sudo password", why).await.ok_or(refusal)?
            }
        };
        let privilege = Privilege::SudoWith(password);
        self.run_alone(master, &privilege, Script::command(["true"])).await?;
        Ok(privilege)
    }

    /// On a connection that nothing else uses yet.
    async fn run_alone(
        &self,
        master: &Master,
        privilege: &Privilege,
        mut script: Script,
    ) -> Result<Output, Error> {
        script.timeouts = self.timeouts();
        let mut retries = 0;
        loop {
            match exec(master.session.as_ref(), privilege, &script, None).await {
                Err(error) if error.fault == Fault::NoSession && retries < RETRIES => {
                    back_off(&mut retries).await
                }
                result => return result,
            }
        }
    }
}

async fn back_off(retries: &mut u32) {
    tokio::time::sleep(Duration::from_millis(100 << *retries)).await;
    *retries += 1;
}
