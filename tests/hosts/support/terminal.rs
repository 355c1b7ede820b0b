//! A program on a pseudo-terminal: keys go in, and the screen is read as a user would see it.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::wait_for;

/// What a terminal sends for the keys that are not text.
pub mod key {
    pub const ENTER: &str = "\r";
    pub const TAB: &str = "\t";
    pub const ESCAPE: &str = "\x1b";
    pub const BACKSPACE: &str = "\x7f";
    pub const UP: &str = "\x1b[A";
    pub const DOWN: &str = "\x1b[B";
    pub const RIGHT: &str = "\x1b[C";
    pub const LEFT: &str = "\x1b[D";
    pub const CTRL_U: &str = "\x15";
    pub const CTRL_C: &str = "\x03";
}

pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    display: Arc<Mutex<vt100::Parser>>,
    /// Every byte that the program has written.
    written: Arc<Mutex<Vec<u8>>>,
    /// Ends when the program has closed the terminal and all that it wrote is on the screen.
    reader: JoinHandle<()>,
    /// Closing this would hang up on the program.
    master: Box<dyn MasterPty + Send>,
}

impl Terminal {
    /// Starts `command` with its folder and environment.
    pub fn open(command: &Command, columns: u16, rows: u16) -> Self {
        let size = PtySize { rows, cols: columns, ..PtySize::default() };
        let pair = native_pty_system().openpty(size).unwrap();
        let child = pair.slave.spawn_command(for_terminal(command)).unwrap();
        let display = Arc::new(Mutex::new(vt100::Parser::new(
            rows.try_into().unwrap(),
            columns.try_into().unwrap(),
            0,
        )));
        let mut output = pair.master.try_clone_reader().unwrap();
        let written = Arc::new(Mutex::new(Vec::new()));
        let (shown, kept) = (Arc::clone(&display), Arc::clone(&written));
        let reader = thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                kept.lock().unwrap().extend(&buffer[..count]);
                shown.lock().unwrap().process(&buffer[..count]);
            }
        });
        Self {
            child,
            keyboard: pair.master.take_writer().unwrap(),
            display,
            written,
            reader,
            master: pair.master,
        }
    }

    /// Types text, or one of `key`.
    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self.keyboard.flush().unwrap();
    }

    /// Types `keys`, and waits for the screen to show `text`.
    #[track_caller]
    pub fn press_until(&mut self, keys: &str, text: &str, seconds: u64) -> String {
        self.press(keys);
        self.wait_for_text(text, seconds)
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        let mut display = self.display.lock().unwrap();
        display.screen_mut().set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        self.master.resize(PtySize { rows, cols: columns, ..PtySize::default() }).unwrap();
    }

    pub fn process_id(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    /// All that the program has written, also what is no longer on the screen.
    pub fn written(&self) -> String {
        String::from_utf8_lossy(&self.written.lock().unwrap()).into_owned()
    }

    /// Echo, line editing and the like, in a form that can be compared.
    pub fn line_settings(&self) -> String {
        format!("{:?}", self.master.get_termios().unwrap().local_flags)
    }

    /// The screen as text, a line for each row.
    pub fn screen(&self) -> String {
        let rows: Vec<_> = self.cells().rows(0, u16::MAX).collect();
        rows.join("\n")
    }

    /// The screen with its colours, cursor and modes.
    pub fn cells(&self) -> vt100::Screen {
        self.display.lock().unwrap().screen().clone()
    }

    /// Waits for a screen that satisfies `condition`, and gives it. A failure shows the last one.
    #[track_caller]
    pub fn wait_for_screen(&self, what: &str, seconds: u64, condition: impl Fn(&str) -> bool) -> String {
        wait_for(what, seconds, || {
            let closed = self.reader.is_finished();
            let screen = self.screen();
            if condition(&screen) {
                return Ok(screen);
            }
            assert!(!closed, "the program ended while we waited for {what}\n{screen}");
            Err(screen)
        })
    }

    #[track_caller]
    pub fn wait_for_text(&self, text: &str, seconds: u64) -> String {
        self.wait_for_screen(&format!("{text:?} on the screen"), seconds, |screen| screen.contains(text))
    }

    /// Waits for the program to end, and gives its exit status.
    #[track_caller]
    pub fn wait_for_exit(&mut self, seconds: u64) -> u32 {
        wait_for("the program to end", seconds, || match self.child.try_wait().unwrap() {
            Some(status) => Ok(status.exit_code()),
            None => Err(self.screen()),
        })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

fn for_terminal(command: &Command) -> CommandBuilder {
    let mut builder = CommandBuilder::new(command.get_program());
    builder.args(command.get_args());
    builder.env("TERM", "xterm-256color");
    builder.env("LANG", "C.UTF-8");
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => builder.env(name, value),
            None => builder.env_remove(name),
        }
    }
    if let Some(folder) = command.get_current_dir() {
        builder.cwd(folder);
    }
    builder
}
