//! The event loop: it gathers messages, lets `update` take them all, and then draws once.

mod files;
mod jobs;
mod keyboard;
mod probes;
mod terminal;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use jiff::Timestamp;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use self::files::Files;
use self::jobs::Jobs;
use self::keyboard::Keyboard;
use self::probes::Probes;
use self::terminal::Screen;
use super::state::{App, Document, Effect, Message};
use super::theme::Theme;
use super::update::{self, update};
use super::view;
use crate::inventory::{self, Sources};
use crate::ops::Options;
use crate::text;

/// A job's events and its spinners are drawn this often, however many there are. Keys are drawn at once.
const FRAME: Duration = Duration::from_millis(125);
/// So that a flood of events cannot keep a key waiting.
const MESSAGES_A_TURN: usize = 1000;

pub async fn run(sources: Sources, options: Options, theme: Option<String>) -> ExitCode {
    match open(sources, options, theme).await {
        Ok(status) => ExitCode::from(status),
        Err(why) => {
            eprintln!("error: {}", text::safe(&why));
            ExitCode::from(2)
        }
    }
}

async fn open(sources: Sources, options: Options, theme: Option<String>) -> Result<u8, String> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    if !io::stdin().is_terminal()
        || !io::stdout().is_terminal()
        || variable("TERM").as_deref() == Some("dumb")
    {
        return Err(
            "the wizard needs a terminal; without one, use `keelwright apply -i INVENTORY --yes`".to_owned()
        );
    }
    let theme = Theme::choose(theme, variable)?;
    let document = Document::new(options.clone()).ok_or("the empty inventory does not parse")?;
    let mut app = App::new(theme, document, Timestamp::now());
    let found = sources.inventories.is_empty().then(|| inventory::discover(".".as_ref())).flatten();
    let mut files = Files::new(sources);
    match found {
        Some(path) => update::welcome(&mut app, path),
        None => {
            let opened = files.open(None).map_err(|findings| {
                findings
                    .iter()
                    .map(|finding| format!("{}; {}", finding.message, finding.fix))
                    .collect::<Vec<_>>()
                    .join("\n")
            })?;
            update(&mut app, Message::Opened(Ok(opened)));
        }
    }
    let mut shell = Shell { app, files, jobs: Jobs::new(&options), probes: Probes::default() };
    let ended = match Screen::take() {
        Ok(mut screen) => shell.serve(&mut screen).await,
        Err(error) => Err(error),
    };
    shell.jobs.close().await;
    shell.say_goodbye();
    match ended {
        Err(_) if keyboard::is_gone() => Ok(129),
        ended => ended.map_err(|error| format!("the terminal failed: {error}")),
    }
}

struct Shell {
    app: App,
    files: Files,
    jobs: Jobs,
    probes: Probes,
}

impl Shell {
    async fn serve(&mut self, screen: &mut Screen) -> io::Result<u8> {
        let mut keyboard = Keyboard::listen()?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hang_up = signal(SignalKind::hangup())?;
        let mut quit = signal(SignalKind::quit())?;
        let mut due = Some(Instant::now());
        loop {
            if let Some(status) = self.perform(screen)? {
                return Ok(status);
            }
            if due.is_some_and(|due| due <= Instant::now()) {
                self.app.now = Timestamp::now();
                screen.0.draw(|frame| view::draw(&self.app, frame))?;
                due = self.app.is_animated().then(|| Instant::now() + FRAME);
            }
            tokio::select! {
                biased;
                _ = interrupt.recv() => return Ok(130),
                _ = terminate.recv() => return Ok(143),
                _ = hang_up.recv() => return Ok(129),
                _ = quit.recv() => return Ok(131),
                event = keyboard.next() => {
                    let Some(event) = event else { return Ok(129) };
                    update(&mut self.app, Message::Terminal(event?));
                    // Keys that are already waiting share one frame.
                    due = Some(Instant::now() + Duration::from_millis(1));
                }
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
                message = self.probes.next() => {
                    update(&mut self.app, message);
                    due = Some(Instant::now());
                }
                message = self.jobs.next() => {
                    update(&mut self.app, message);
                    for message in std::iter::from_fn(|| self.jobs.next_event()).take(MESSAGES_A_TURN) {
                        update(&mut self.app, message);
                    }
                    due.get_or_insert_with(Instant::now);
                }
            }
        }
    }

    /// Gives the exit status once it is time to leave.
    fn perform(&mut self, screen: &mut Screen) -> io::Result<Option<u8>> {
        while !self.app.effects.is_empty() {
            match self.app.effects.remove(0) {
                Effect::Open(path) => update(&mut self.app, Message::Opened(self.files.open(path))),
                Effect::Save => {
                    let saved = self.app.document.workspace().save();
                    update(&mut self.app, Message::Saved(saved));
                }
                Effect::Start(task) => self.jobs.start(task, &self.app.document),
                Effect::Stop => self.jobs.stop(),
                Effect::Answer(answer) => self.jobs.answer(answer),
                Effect::Probe(probes) => {
                    self.probes.replace(probes, self.app.document.spec(), self.jobs.pool())
                }
                Effect::Redraw => screen.forget()?,
                Effect::Quit(status) => return Ok(Some(status)),
            }
        }
        Ok(None)
    }

    /// The last screen goes with the wizard, so what it said is left in the scrollback.
    fn say_goodbye(&self) {
        use io::Write;
        let ending =
            self.app.run.as_ref().filter(|_| self.jobs.has_run()).and_then(|run| run.ending.as_ref());
        let lines = match ending {
            _ if self.app.is_running() => {
                vec!["Left during a run. Running it again carries on from where it stopped."]
            }
            Some(ending) => {
                std::iter::once(&ending.message).chain(&ending.next).map(String::as_str).collect()
            }
            None => Vec::new(),
        };
        for line in lines {
            // After a hang-up there is nobody to tell.
            let _ = writeln!(io::stdout(), "{line}");
        }
    }
}
