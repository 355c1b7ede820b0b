//! The event loop: it gathers messages, lets `update` take them all, and then draws once.

mod background;
mod files;
mod jobs;
mod keyboard;
mod local;
mod probes;
mod programs;
mod terminal;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use jiff::Timestamp;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use self::background::Background;
use self::files::Files;
use self::jobs::Jobs;
use self::keyboard::Keyboard;
use self::probes::Probes;
use self::terminal::Screen;
use super::state::{App, Document, Effect, Message, Program};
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
    app.ssh_aliases =
        std::env::home_dir().map(|home| local::ssh_aliases(&home.join(".ssh"))).unwrap_or_default();
    let found = sources.inventories.is_empty().then(|| inventory::discover(".".as_ref())).flatten();
    let mut files = Files::new(sources);
    // One that Keelwright has run on needs no offer.
    match found.filter(|path| !files::has_journal(path)) {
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
    let mut shell = Shell {
        app,
        files,
        jobs: Jobs::new(&options),
        probes: Probes::default(),
        background: Background::default(),
    };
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
    background: Background,
}

/// The signals that end the wizard, in two pairs: those that a key sends, and the others.
struct Signals([(Signal, u8); 2]);

impl Signals {
    fn listen(kinds: [SignalKind; 2]) -> io::Result<Self> {
        let [first, second] =
            kinds.map(|kind| Ok::<_, io::Error>((signal(kind)?, 128 + kind.as_raw_value() as u8)));
        Ok(Self([first?, second?]))
    }

    /// The exit status.
    async fn next(&mut self) -> u8 {
        let [(first, first_status), (second, second_status)] = &mut self.0;
        tokio::select! {
            _ = first.recv() => *first_status,
            _ = second.recv() => *second_status,
        }
    }
}

const FROM_KEYS: [SignalKind; 2] = [SignalKind::interrupt(), SignalKind::quit()];
const FROM_OUTSIDE: [SignalKind; 2] = [SignalKind::terminate(), SignalKind::hangup()];

/// What `perform` leaves to the event loop.
enum Turn {
    Stay,
    Lend(Program),
    Leave(u8),
}

impl Shell {
    async fn serve(&mut self, screen: &mut Screen) -> io::Result<u8> {
        let mut keyboard = Keyboard::listen()?;
        let (mut from_keys, mut from_outside) = (Signals::listen(FROM_KEYS)?, Signals::listen(FROM_OUTSIDE)?);
        let mut due = Some(Instant::now());
        loop {
            match self.perform(screen)? {
                Turn::Stay => {}
                Turn::Leave(status) => return Ok(status),
                Turn::Lend(program) => {
                    tokio::select! {
                        status = from_outside.next() => return Ok(status),
                        lent = self.lend(screen, program) => lent?,
                    }
                    // A Ctrl-C meanwhile was meant for that program.
                    from_keys = Signals::listen(FROM_KEYS)?;
                    due = Some(Instant::now());
                    continue;
                }
            }
            self.background.follow(&self.app, || self.jobs.session(&self.app.document));
            if due.is_some_and(|due| due <= Instant::now()) {
                self.app.now = Timestamp::now();
                screen.0.draw(|frame| view::draw(&self.app, frame))?;
                due = self.app.is_animated().then(|| Instant::now() + FRAME);
            }
            tokio::select! {
                biased;
                status = from_keys.next() => return Ok(status),
                status = from_outside.next() => return Ok(status),
                event = keyboard.next() => {
                    let Some(event) = event else { return Ok(129) };
                    self.tell(Message::Terminal(event?));
                    // Keys that are already waiting share one frame.
                    due = Some(Instant::now() + Duration::from_millis(1));
                }
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
                message = self.background.next() => {
                    self.tell(message);
                    due = Some(Instant::now());
                }
                message = self.probes.next() => {
                    self.tell(message);
                    due = Some(Instant::now());
                }
                message = self.jobs.next() => {
                    self.tell(message);
                    for message in std::iter::from_fn(|| self.jobs.next_event()).take(MESSAGES_A_TURN) {
                        update(&mut self.app, message);
                    }
                    due.get_or_insert_with(Instant::now);
                }
            }
        }
    }

    fn tell(&mut self, message: Message) {
        self.app.now = Timestamp::now();
        update(&mut self.app, message);
    }

    fn perform(&mut self, screen: &mut Screen) -> io::Result<Turn> {
        while !self.app.effects.is_empty() {
            match self.app.effects.remove(0) {
                Effect::Open(path) => update(&mut self.app, Message::Opened(self.files.open(path))),
                Effect::Save => self.tell(Message::Saved(self.app.document.workspace().save())),
                Effect::Start(task) => self.jobs.start(task, &self.app.document),
                Effect::Stop => self.jobs.stop(),
                Effect::Retry(host) => self.jobs.retry(&host),
                Effect::Answer(answer) => self.jobs.answer(answer),
                Effect::Probe(probes) => {
                    self.probes.replace(probes, self.app.document.spec(), self.jobs.pool())
                }
                Effect::Assess(operations) => self.background.assess(operations),
                Effect::Complete { typed, base } => {
                    self.tell(Message::Completed(local::complete(&typed, &base)))
                }
                Effect::Write { path, text } => self.tell(Message::Finished(files::write(&path, &text))),
                Effect::Launch(program) => return Ok(Turn::Lend(program)),
                Effect::Redraw => screen.forget()?,
                Effect::Quit(status) => return Ok(Turn::Leave(status)),
            }
        }
        Ok(Turn::Stay)
    }

    /// A job goes on meanwhile, and its events wait in their queue.
    async fn lend(&mut self, screen: &mut Screen, program: Program) -> io::Result<()> {
        let (command, banner) = match &program {
            Program::Editor { path, line } => (programs::editor(path, *line), String::new()),
            Program::Shell(name) => {
                let Some(host) = self.app.document.spec().host(name) else { return Ok(()) };
                let banner =
                    format!("A shell on {}. Type exit to return to Keelwright.\n", text::inert(name));
                (Ok(self.jobs.pool().link(host).interactive_shell().await), banner)
            }
        };
        screen.lend();
        write!(io::stdout(), "{banner}")?;
        let ended = match command {
            Ok(mut command) => {
                let name = command.as_std().get_program().to_string_lossy().into_owned();
                command
                    .kill_on_drop(true)
                    .status()
                    .await
                    .map_err(|error| format!("{name} cannot be started: {error}"))
            }
            Err(why) => Err(why),
        };
        screen.take_back()?;
        let result = match (program, ended.map(|status| status.code())) {
            (_, Err(why)) => Err(why),
            (Program::Shell(name), Ok(Some(255))) => {
                Err(format!("The connection to {name} failed or was lost. Press c to learn why."))
            }
            (Program::Shell(name), Ok(_)) => Ok(format!("Back from {name}.")),
            (Program::Editor { .. }, Ok(_)) => {
                update(&mut self.app, Message::Opened(self.files.open(None)));
                Ok("The files were read again.".to_owned())
            }
        };
        self.tell(Message::Finished(result.map_err(|why| text::safe(&why))));
        Ok(())
    }

    /// The last screen goes with the wizard, so what it said is left in the scrollback.
    fn say_goodbye(&self) {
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
