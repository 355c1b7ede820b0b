//! One host's connection, opened when first needed and again when it drops.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Semaphore};
use tokio_util::sync::CancellationToken;

use super::askpass::Keyring;
use super::exec::{Lines, Output, Privilege, exec};
use super::handshakes::Handshakes;
use super::master::Master;
use super::{Error, Fault, Script, script};
use crate::spec::Access;

/// sshd allows ten sessions a connection by default, and hardened hosts fewer.
const SESSIONS: usize = 6;
/// How often a refused handshake or session is tried again.
const ATTEMPTS: u32 = 8;
const LONGEST_TURN: Duration = Duration::from_secs(1800);

#[derive(Clone)]
pub struct Link {
    shared: Arc<Shared>,
    fence: Option<CancellationToken>,
}

struct Shared {
    access: Access,
    keyring: Arc<Keyring>,
    handshakes: Arc<Handshakes>,
    sessions: Semaphore,
    open: Mutex<Option<Arc<Open>>>,
}

struct Open {
    master: Master,
    privilege: Privilege,
}

impl Link {
    pub(super) fn new(access: Access, keyring: Arc<Keyring>, handshakes: Arc<Handshakes>) -> Self {
        let sessions = Semaphore::new(SESSIONS);
        Self {
            shared: Arc::new(Shared { access, keyring, handshakes, sessions, open: Mutex::default() }),
            fence: None,
        }
    }

    pub(super) fn access(&self) -> &Access {
        &self.shared.access
    }

    /// The same connection, but starting nothing once `fence` is cancelled.
    pub fn fenced(&self, fence: CancellationToken) -> Self {
        Self { shared: self.shared.clone(), fence: Some(fence) }
    }

    /// Logs in and proves that we can become root.
    pub async fn connect(&self) -> Result<(), Error> {
        self.open().await.map(drop)
    }

    /// Runs a script as root. A status other than 0 is not an error here.
    pub async fn run(&self, script: Script) -> Result<Output, Error> {
        self.run_with(&script, None).await
    }

    /// Like [`Self::run`], handing over each line of both outputs as it arrives.
    pub async fn stream(
        &self,
        script: Script,
        lines: &(dyn Fn(&str) + Send + Sync),
    ) -> Result<Output, Error> {
        self.run_with(&script, Some(lines)).await
    }

    /// A file's text, or `None` if there is no such file.
    pub async fn read(&self, path: &str) -> Result<Option<String>, Error> {
        let output = self.run(Script::command(["cat", "--", path])).await?;
        Ok(output.ok().then_some(output.stdout))
    }

    pub async fn close(&self) {
        if let Some(open) = self.shared.open.lock().await.take() {
            open.master.stop().await;
        }
    }

    async fn run_with(&self, script: &Script, lines: Lines<'_>) -> Result<Output, Error> {
        let _session = self.shared.sessions.acquire().await;
        let (mut attempt, began) = (0, Instant::now());
        // Where sshd allows few sessions, our own long ones may have them all.
        let awaits_turn =
            || self.shared.sessions.available_permits() < SESSIONS - 1 && began.elapsed() < LONGEST_TURN;
        loop {
            let open = self.open().await?;
            if self.fence.as_ref().is_some_and(CancellationToken::is_cancelled) {
                return Err(Error::new(Fault::Fenced, format!("{} was not started", script.name)));
            }
            match within_deadline(&open.master, &open.privilege, script, lines).await {
                // The script never started, so starting it again is safe.
                Err(error) if error.fault == Fault::Busy && (attempt < ATTEMPTS || awaits_turn()) => {
                    back_off(&mut attempt).await
                }
                result => return result,
            }
        }
    }

    async fn open(&self) -> Result<Arc<Open>, Error> {
        let mut slot = self.shared.open.lock().await;
        if let Some(open) = slot.as_ref()
            && open.master.session.check().await.is_ok()
        {
            return Ok(open.clone());
        }
        *slot = None;
        let master = self.log_in().await?;
        match self.find_privilege(&master).await {
            Ok(privilege) => Ok(slot.insert(Arc::new(Open { master, privilege })).clone()),
            Err(error) => {
                master.stop().await;
                Err(error)
            }
        }
    }

    async fn log_in(&self) -> Result<Master, Error> {
        let _handshake = self.shared.handshakes.turn(&self.shared.access).await;
        let mut attempt = 0;
        loop {
            match Master::start(&self.shared.access, &self.shared.keyring).await {
                Err(error) if error.fault == Fault::Busy && attempt < ATTEMPTS / 2 => {
                    back_off(&mut attempt).await
                }
                result => return result,
            }
        }
    }

    async fn find_privilege(&self, master: &Master) -> Result<Privilege, Error> {
        let probe = within_deadline(master, &Privilege::Login, &script!("privilege.sh"), None).await?;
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
            None => self.shared.keyring.secret("sudo password").await.ok_or(refusal)?,
        };
        let privilege = Privilege::SudoWith(password);
        within_deadline(master, &privilege, &Script::command(["true"]), None).await?;
        Ok(privilege)
    }
}

async fn within_deadline(
    master: &Master,
    privilege: &Privilege,
    script: &Script,
    lines: Lines<'_>,
) -> Result<Output, Error> {
    // Boxed, as the future is large and would otherwise be part of every caller's.
    let running = Box::pin(exec(&master.session, privilege, script, lines));
    tokio::time::timeout(script.deadline, running).await.unwrap_or_else(|_| {
        Err(Error::new(Fault::Deadline, format!("{} after {} s", script.name, script.deadline.as_secs())))
    })
}

async fn back_off(attempt: &mut u32) {
    tokio::time::sleep(Duration::from_millis(100 << (*attempt).min(5))).await;
    *attempt += 1;
}
