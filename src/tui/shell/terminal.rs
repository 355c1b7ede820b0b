//! Takes the terminal over, and gives it back however the program ends.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::Print;
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use crossterm::{cursor, execute};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;

/// Clicks and the wheel only: crossterm's own command also reports every movement, which floods a slow link.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";

/// ratatui's own `drop` only shows the cursor, as [`restore`] does, and panics if the terminal is gone.
pub struct Screen(pub ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>);

impl Screen {
    pub fn take() -> io::Result<Self> {
        let report = std::panic::take_hook();
        let wizard = std::thread::current().id();
        std::panic::set_hook(Box::new(move |panic| {
            // A crash in a step is caught and shown as that step's failure, and the wizard goes on.
            if std::thread::current().id() == wizard {
                restore();
                report(panic);
            }
        }));
        // One write a frame, so that a slow link never shows half of one.
        let output = BufWriter::with_capacity(1 << 16, io::stdout());
        let screen = Self(ManuallyDrop::new(Terminal::new(CrosstermBackend::new(output))?));
        enter()?;
        Ok(screen)
    }

    /// Leaves the terminal as it was found, for another program.
    pub fn lend(&mut self) {
        restore();
    }

    pub fn take_back(&mut self) -> io::Result<()> {
        enter()?;
        self.forget()
    }

    /// Forgets what is on the screen, so that the next frame is drawn whole.
    pub fn forget(&mut self) -> io::Result<()> {
        let size = self.0.size()?;
        self.0.resize(size.into())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // Leaving the alternate screen twice would move the cursor back over the panic's report.
        if !std::thread::panicking() {
            restore();
        }
    }
}

fn enter() -> io::Result<()> {
    enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste, Print(MOUSE_ON))
}

/// Failures are ignored: after a hang-up there is no terminal to restore.
fn restore() {
    let _ =
        execute!(io::stdout(), Print(MOUSE_OFF), DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
    let _ = disable_raw_mode();
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    const IN_TERMINAL: &str = "KEELWRIGHT_TEST_IN_TERMINAL";

    /// Runs itself again on a pseudo-terminal, and there it panics.
    #[test]
    fn a_panic_gives_the_terminal_back_before_it_is_reported() {
        if std::env::var_os(IN_TERMINAL).is_some() {
            let _screen = super::Screen::take().unwrap();
            panic!("on purpose");
        }
        let pair = native_pty_system().openpty(PtySize::default()).unwrap();
        let settings = || pair.master.get_termios().unwrap().local_flags;
        let before = settings();
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["--nocapture", "a_panic_gives_the_terminal_back"]);
        command.env(IN_TERMINAL, "1");
        let mut child = pair.slave.spawn_command(command).unwrap();
        drop(pair.slave);
        let mut written = Vec::new();
        // A pseudo-terminal's end may read as an error.
        let _ = pair.master.try_clone_reader().unwrap().read_to_end(&mut written);
        assert!(!child.wait().unwrap().success());

        let written = String::from_utf8_lossy(&written);
        let order = ["\x1b[?1049h", "\x1b[?1049l", "on purpose"].map(|text| written.find(text).unwrap());
        assert!(order.is_sorted() && settings() == before, "{written:?}");
    }
}
