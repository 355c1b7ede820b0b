//! One script over an open connection.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use openssh::{Session, Stdio};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

use super::download::Sink;
use super::script::Script;
use super::{Error, Fault};
use crate::secret::Secret;

/// Printed once our own shell runs. Whatever comes before it is a login script's chatter.
const READY: &str = "keelwright-ready";
const SUDO_PROMPT: &str = "keelwright-sudo-prompt";
/// Only the end of a longer output is kept.
const KEPT: usize = 64 << 20;
const KEPT_WHEN_STREAMED: usize = 256 << 10;
const LONGEST_LINE: usize = 8 << 10;
const LINE_CUT: &str = " [the rest of this line is left out]";

#[derive(Clone, Debug, Default)]
pub struct Output {
    pub status: i32,
    /// As printed: pass it through `text::safe` before showing it.
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn ok(&self) -> bool {
        self.status == 0
    }
}

#[derive(Clone, Debug)]
pub(super) enum Privilege {
    /// Run as the login user, who is root or is being examined.
    Login,
    Sudo,
    SudoWith(Secret),
}

pub(super) type Lines<'a> = Option<&'a (dyn Fn(&str) + Send + Sync)>;

/// Has no character that sh, csh or fish treat differently inside single quotes.
pub(super) fn loader(name: &str) -> String {
    format!(
        "bash --norc -c 'echo {READY}; echo {READY} >&2; read -r -d \"\" s; eval \"$s\"' keelwright-{name}"
    )
}

enum Cue {
    Ready,
    PasswordWanted,
}

/// Without a session, it runs on this machine. Gives up on a script that has neither taken input nor printed a line for as long as its deadline.
pub(super) async fn exec(
    session: Option<&Session>,
    privilege: &Privilege,
    script: &Script,
    lines: Lines<'_>,
) -> Result<Output, Error> {
    let printed = AtomicU64::new(0);
    let count = |line: &str| {
        printed.fetch_add(1, Ordering::Relaxed);
        lines.inspect(|lines| lines(line));
    };
    // Boxed, as the future is large and would otherwise be part of every caller's.
    let mut running = Box::pin(async {
        let lines = lines.and(Some(&count as &(dyn Fn(&str) + Send + Sync)));
        match session {
            Some(session) => run(session, privilege, script, lines).await,
            None => super::local::run(privilege, script, lines).await,
        }
    });
    let limit = script.timeouts.duration(script.deadline);
    let (mut done, mut moved) = (0, Instant::now());
    while moved.elapsed() < limit {
        if let Ok(result) = tokio::time::timeout(Duration::from_secs(1), &mut running).await {
            return result;
        }
        let now_done = printed.load(Ordering::Relaxed)
            + script.input.sent()
            + script.sink.as_deref().map_or(0, Sink::received);
        if now_done != done {
            (done, moved) = (now_done, Instant::now());
        }
    }
    Err(Error::new(Fault::Deadline, format!("{}, for {} s", script.name, limit.as_secs())))
}

pub(super) fn command_line(privilege: &Privilege, script: &Script) -> String {
    let prefix = match privilege {
        Privilege::Login => String::new(),
        Privilege::Sudo => "sudo -n -- ".to_owned(),
        Privilege::SudoWith(_) => format!("sudo -S -p {SUDO_PROMPT} -- "),
    };
    prefix + &loader(script.name)
}

async fn run(
    session: &Session,
    privilege: &Privilege,
    script: &Script,
    lines: Lines<'_>,
) -> Result<Output, Error> {
    let mut child = session
        .raw_command(command_line(privilege, script))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .await
        .map_err(|error| Error::new(Fault::NoSession, error.to_string()))?;
    let pipes = (child.stdin().take(), child.stdout().take(), child.stderr().take());
    let said = converse(pipes, privilege, script, lines).await;
    let status = match child.wait().await {
        Ok(status) => status.code().unwrap_or(-1),
        // The crate turns this one status into an error.
        Err(openssh::Error::Remote(_)) => 127,
        Err(_) => return Err(Error::new(Fault::Lost, format!("while running {}", script.name))),
    };
    ended(privilege, status, said?)
}

/// Whether our shell started, and its two outputs.
type Said = (bool, String, String);

pub(super) async fn converse(
    pipes: (Option<impl AsyncWrite + Unpin>, Option<impl AsyncRead + Unpin>, Option<impl AsyncRead + Unpin>),
    privilege: &Privilege,
    script: &Script,
    lines: Lines<'_>,
) -> Result<Said, Error> {
    let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
        return Err(Error::local("the shell has no pipes"));
    };
    let (cue, cues) = mpsc::unbounded_channel();
    let (fed, (started, stdout), (_, stderr)) = tokio::join!(
        feed(stdin, privilege, script, cues),
        drain(stdout, lines, script.sink.as_deref(), cue.clone()),
        drain(stderr, lines, None, cue)
    );
    fed.map(|()| (started, stdout, stderr))
}

pub(super) fn ended(
    privilege: &Privilege,
    status: i32,
    (started, stdout, stderr): Said,
) -> Result<Output, Error> {
    match privilege {
        _ if started => Ok(Output { status, stdout, stderr }),
        Privilege::Login => Err(Error::from_session(&(stdout + &stderr))),
        _ => Err(Error::from_sudo(&stderr.replace(SUDO_PROMPT, ""))),
    }
}

/// Sends the password only when sudo asks for it, and the script only when sudo is done, so that
/// neither can be taken for the other.
async fn feed(
    mut stdin: impl AsyncWrite + Unpin,
    privilege: &Privilege,
    script: &Script,
    mut cues: mpsc::UnboundedReceiver<Cue>,
) -> Result<(), Error> {
    if let Privilege::SudoWith(password) = privilege {
        let mut sent = false;
        loop {
            match cues.recv().await {
                Some(Cue::Ready) => break,
                Some(Cue::PasswordWanted) if sent => {
                    return Err(Error::new(Fault::SudoWrongPassword, "it asked again"));
                }
                Some(Cue::PasswordWanted) => {
                    sent = stdin.write_all(format!("{}\n", password.expose()).as_bytes()).await.is_ok();
                }
                None => return Ok(()),
            }
        }
    }
    // A script may end without reading its input; its status tells what happened.
    if stdin.write_all(&script.program()).await.is_err() {
        return Ok(());
    }
    script.input.send(stdin).await
}

/// Returns whether our shell started, and what was printed after that (or before, if it never did).
async fn drain(
    mut pipe: impl AsyncRead + Unpin,
    lines: Lines<'_>,
    sink: Option<&Sink>,
    cue: mpsc::UnboundedSender<Cue>,
) -> (bool, String) {
    let (mut kept, mut line) = (Vec::new(), Line::default());
    let (mut started, mut prompts) = (false, 0);
    let mut buffer = vec![0; 16 << 10];
    while let Ok(n @ 1..) = pipe.read(&mut buffer).await {
        let mut fresh = kept.len();
        kept.extend_from_slice(&buffer[..n]);
        if !started {
            let marker = format!("{READY}\n");
            if let Some(at) = kept.windows(marker.len()).position(|window| window == marker.as_bytes()) {
                kept.drain(..at + marker.len());
                (started, fresh) = (true, 0);
                drop(cue.send(Cue::Ready));
            } else {
                let seen = String::from_utf8_lossy(&kept).matches(SUDO_PROMPT).count();
                for _ in prompts..seen {
                    drop(cue.send(Cue::PasswordWanted));
                }
                prompts = seen;
            }
        }
        if let (true, Some(sink)) = (started, sink) {
            sink.fill(kept.as_slice().chain(pipe)).await;
            return (true, String::new());
        }
        if let (true, Some(lines)) = (started, lines) {
            for piece in kept[fresh..].split_inclusive(|&byte| byte == b'\n') {
                line.take(piece, lines);
            }
        }
        let limit = if started && lines.is_none() { KEPT } else { KEPT_WHEN_STREAMED };
        if kept.len() > limit + limit / 4 {
            kept.drain(..kept.len() - limit);
        }
    }
    if let (false, Some(lines)) = (line.bytes.is_empty(), lines) {
        line.take(b"\n", lines);
    }
    let text = String::from_utf8(kept);
    (started, text.unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

/// The line that is being printed.
#[derive(Default)]
struct Line {
    bytes: Vec<u8>,
    /// Its start has been handed over, as its end may never come.
    is_cut: bool,
}

impl Line {
    /// `piece` has a newline only at its end, if at all.
    fn take(&mut self, piece: &[u8], lines: &dyn Fn(&str)) {
        let text = piece.strip_suffix(b"\n");
        if !self.is_cut {
            self.bytes.extend_from_slice(text.unwrap_or(piece));
            self.is_cut = self.bytes.len() > LONGEST_LINE;
            if self.is_cut {
                self.bytes.truncate(LONGEST_LINE - LINE_CUT.len());
                self.bytes.extend_from_slice(LINE_CUT.as_bytes());
            }
            if self.is_cut || text.is_some() {
                lines(String::from_utf8_lossy(&self.bytes).trim_end());
                self.bytes.clear();
            }
        }
        self.is_cut &= text.is_none();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[tokio::test]
    async fn a_login_banner_is_not_output() {
        let seen = Mutex::new(Vec::new());
        let collect = |line: &str| seen.lock().unwrap().push(line.to_owned());
        let printed = format!("Welcome!{READY}\none\ntwo");
        let got = drain(printed.as_bytes(), Some(&collect), None, mpsc::unbounded_channel().0).await;
        assert_eq!(got, (true, "one\ntwo".to_owned()));
        assert_eq!(*seen.lock().unwrap(), ["one", "two"]);
    }

    #[tokio::test]
    async fn the_password_is_not_sent_when_sudo_does_not_ask() {
        let (cue, cues) = mpsc::unbounded_channel();
        assert!(cue.send(Cue::Ready).is_ok());
        let script = Script::command(["cat"]).stdin("upload");
        let mut sent = Vec::new();
        feed(&mut sent, &Privilege::SudoWith(Secret::new("never-asked-for")), &script, cues).await.unwrap();
        assert_eq!(sent, [script.program(), b"upload".to_vec()].concat());
    }

    #[tokio::test]
    async fn an_endless_line_is_cut_and_the_end_of_the_output_is_kept() {
        let seen = Mutex::new(Vec::new());
        let collect = |line: &str| seen.lock().unwrap().push(line.to_owned());
        let flood = format!("{READY}\n{}\nthe cause\n", "x".repeat(KEPT_WHEN_STREAMED * 8));
        let (_, kept) = drain(flood.as_bytes(), Some(&collect), None, mpsc::unbounded_channel().0).await;
        assert!(kept.len() <= 2 * KEPT_WHEN_STREAMED && kept.ends_with("x\nthe cause\n"));
        let start = "x".repeat(LONGEST_LINE - LINE_CUT.len()) + LINE_CUT;
        assert_eq!(*seen.lock().unwrap(), [&start, "the cause"]);
    }

    #[tokio::test]
    async fn an_endless_login_banner_is_bounded() {
        let banner = "x".repeat(KEPT_WHEN_STREAMED * 3);
        let (started, kept) = drain(banner.as_bytes(), None, None, mpsc::unbounded_channel().0).await;
        assert!(!started && kept.len() <= 2 * KEPT_WHEN_STREAMED);
    }
}
