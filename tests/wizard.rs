//! The wizard on a pseudo-terminal, with no host: what it does to the terminal and to the folder.

#![allow(clippy::expect_used, clippy::unwrap_used, dead_code)]

#[path = "hosts/support/terminal.rs"]
mod terminal;
#[path = "hosts/support/wait.rs"]
mod wait;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};
use terminal::{Terminal, key};
use wait::{wait_for, wait_until};

const WELCOME: &str = "Let's build a Kubernetes cluster";

fn keelwright(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_keelwright"));
    command.current_dir(folder).env("XDG_CONFIG_HOME", folder);
    for name in ["NO_COLOR", "KEELWRIGHT_THEME", "KEELWRIGHT_ASCII", "LC_ALL", "LC_CTYPE"] {
        command.env_remove(name);
    }
    command
}

fn open(command: &Command, text: &str) -> Terminal {
    let terminal = Terminal::open(command, 80, 24);
    terminal.wait_for_text(text, 20);
    terminal
}

#[test]
fn without_a_terminal_the_message_points_to_apply() {
    let folder = tempfile::tempdir().unwrap();
    let output = keelwright(folder.path()).stdin(Stdio::null()).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("keelwright apply"));
}

#[test]
fn the_terminal_is_given_back_after_quitting_and_after_each_signal() {
    let folder = tempfile::tempdir().unwrap();
    for (signal, status) in
        [(None, 0), (Some(Signal::TERM), 143), (Some(Signal::INT), 130), (Some(Signal::HUP), 129)]
    {
        let mut terminal = open(&keelwright(folder.path()), WELCOME);
        assert!(terminal.cells().alternate_screen() && !terminal.line_settings().contains("ICANON"));
        match signal {
            None => terminal.press("q"),
            Some(signal) => {
                kill_process(Pid::from_raw(terminal.process_id() as i32).unwrap(), signal).unwrap()
            }
        }
        assert_eq!(terminal.wait_for_exit(10), status);
        wait_until("the ordinary screen", 5, || {
            let screen = terminal.cells();
            let modes = [screen.alternate_screen(), screen.hide_cursor(), screen.bracketed_paste()];
            modes == [false; 3] && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
        });
        assert!(terminal.line_settings().contains("ICANON"));
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn it_leaves_when_its_terminal_vanishes_without_a_signal() {
    let folder = tempfile::tempdir().unwrap();
    let pair = native_pty_system().openpty(PtySize::default()).unwrap();
    let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_keelwright"));
    command.cwd(folder.path());
    command.env("TERM", "xterm-256color");
    command.env("XDG_CONFIG_HOME", folder.path());
    // Only a controlling terminal sends SIGHUP.
    command.set_controlling_tty(false);
    let mut child = pair.slave.spawn_command(command).unwrap();
    let drawn = BufReader::new(pair.master.try_clone_reader().unwrap()).split(b'\x1b');
    assert!(drawn.map(Result::unwrap).any(|text| String::from_utf8_lossy(&text).contains("quit")));
    drop(pair);
    let status = wait_for("the wizard to end", 10, || child.try_wait().unwrap().ok_or_else(String::new));
    assert_eq!(status.exit_code(), 129);
}

#[test]
fn idle_it_draws_nothing_and_it_follows_the_window() {
    let folder = tempfile::tempdir().unwrap();
    let mut terminal = open(&keelwright(folder.path()), "q quit");
    // Only time can show that nothing happens.
    std::thread::sleep(Duration::from_millis(300));
    let before = terminal.written();
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(terminal.written(), before);

    terminal.resize(40, 10);
    terminal.wait_for_text("too small", 10);
    terminal.resize(140, 40);
    terminal.wait_for_screen("hints on row 40", 10, |screen| {
        screen.lines().nth(39).is_some_and(|row| row.contains("quit"))
    });
}

#[test]
fn no_color_and_a_plain_locale_give_plain_ascii() {
    let folder = tempfile::tempdir().unwrap();
    let terminal = open(keelwright(folder.path()).env("NO_COLOR", "1").env("LC_ALL", "C"), WELCOME);
    let written = terminal.written();
    assert!(written.is_ascii() && !written.contains("38;5;") && !written.contains("48;5;"), "{written:?}");
}

#[test]
fn a_pasted_list_becomes_an_inventory_that_is_offered_next_time() {
    let folder = tempfile::tempdir().unwrap();
    let mut terminal = open(&keelwright(folder.path()), WELCOME);
    terminal.press_until(
        "\x1b[200~192.0.2.11 alpha\r192.0.2.12 beta\r192.0.2.13 gamma\r\x1b[201~",
        "3 hosts:",
        10,
    );
    terminal.press_until(key::ENTER, "control etcd worker", 10);
    terminal.press_until("q", "not saved", 10);
    terminal.press("s");
    assert_eq!(terminal.wait_for_exit(10), 0);

    let check = keelwright(folder.path()).args(["check", "--offline", "-i", "hosts.yaml"]).output().unwrap();
    assert!(check.status.success(), "{check:?}");
    let mut terminal = open(&keelwright(folder.path()), "Open hosts.yaml");
    terminal.press_until(key::ENTER, "gamma", 10);
}

#[test]
fn a_file_that_changed_on_disk_is_not_overwritten_and_can_be_read_again() {
    let folder = tempfile::tempdir().unwrap();
    let (path, text) = (folder.path().join("hosts.ini"), "[kube_control_plane]\ncp1\n[kube_node]\ncp1\n");
    fs::write(&path, text).unwrap();
    let mut terminal = open(keelwright(folder.path()).args(["-i", "hosts.ini"]), "cp1");
    fs::write(&path, format!("{text}theirs\n")).unwrap();
    terminal.press_until("aours\rsy", "changed on disk", 10);
    assert!(!fs::read_to_string(&path).unwrap().contains("ours"));
    terminal.press_until("q\x0fd", "theirs", 10);
}
