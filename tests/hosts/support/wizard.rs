//! A run that is started from the wizard, on the lab's own inventory.

use super::{Lab, Terminal};

/// An install on two busy cores, with room to spare.
const RUN_SECONDS: u64 = 1200;

/// Opens the wizard and starts the run as an operator would.
pub fn start_run(lab: &Lab) -> Terminal {
    let mut wizard = lab.terminal(&[]);
    wizard.wait_for_text("cp1", 20);
    wizard.press("6c");
    wizard.wait_for_text("Ready to run", 60);
    wizard.press("r");
    wizard.wait_for_text("Create cluster", 60);
    wizard.press("y");
    wizard
}

/// Waits for the run to end, which it must with the given title.
#[track_caller]
pub fn wait_for_end(wizard: &Terminal, expected: &str) -> String {
    let ended = |screen: &str| ["Succeeded", "Failed", "Interrupted"].iter().any(|t| screen.contains(t));
    let screen = wizard.wait_for_screen("the run to end", RUN_SECONDS, ended);
    assert!(screen.contains(expected), "{screen}");
    screen
}
