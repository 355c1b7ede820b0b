//! The one table of keys. It feeds the keyboard, the hint bar and the help.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::state::Step;

/// Where a key applies. Several hold at once, and the innermost wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Context {
    Always,
    Wizard,
    Editing,
    Moving,
    Hosts,
    Form,
    Findings,
    Operations,
    Review,
    Run,
    Log,
    Editor,
    Typing,
    Question,
    Menu,
    Entries,
    Fields,
    Reading,
    Unsaved,
}

impl Context {
    pub fn title(self) -> &'static str {
        match self {
            Self::Always => "Always",
            Self::Wizard => "Every step",
            Self::Editing => "The inventory",
            Self::Moving => "Moving",
            Self::Hosts => "Hosts",
            Self::Form | Self::Fields => "Form",
            Self::Findings => "Findings",
            Self::Operations => "Operations",
            Self::Review => "Review",
            Self::Run => "Run",
            Self::Log => "Log",
            Self::Editor => "File",
            Self::Typing => "Typing",
            Self::Question | Self::Menu | Self::Entries | Self::Reading | Self::Unsaved => "Dialog",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Interrupt,
    Redraw,
    Help,
    Quit,
    NextStep,
    PreviousStep,
    /// The key says which.
    GoToStep,
    GoToReview,
    Search,
    NextPane,
    Connect,
    Pictures,
    EditFile,
    ExternalEditor,
    Shell,
    NetworkRequest,
    Complete,
    NextFile,
    Undo,
    Redo,
    Save,
    Reload,
    Fix,
    Move(Move),
    Left,
    Right,
    Accept,
    Cancel,
    Yes,
    Discard,
    Add,
    Delete,
    Mark,
    MarkAll,
    ToggleControlPlane,
    ToggleWorker,
    ToggleEtcd,
    Labels,
    Taints,
    Rename,
    Filter,
    Sort,
    Start,
    RetryFrom,
    ShowLog,
    Timeline,
    Follow,
    ShowAll,
    NextMatch,
    PreviousMatch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    Up,
    Down,
    PageUp,
    PageDown,
    Top,
    Bottom,
}

pub struct Binding {
    pub context: Context,
    /// As [`name`] spells them; the hint bar shows the first.
    pub keys: &'static [&'static str],
    pub action: Action,
    /// Empty for a key that only the help lists. Neighbours with one hint share it.
    pub hint: &'static str,
    pub help: &'static str,
}

const fn key(
    context: Context,
    keys: &'static [&'static str],
    action: Action,
    hint: &'static str,
    help: &'static str,
) -> Binding {
    Binding { context, keys, action, hint, help }
}

#[rustfmt::skip]
pub const TABLE: &[Binding] = {
    use Action::*;
    use Context as C;
    use self::Move as M;
    &[
        key(C::Hosts, &["a"], Add, "add", "Add hosts or nodes: a list, a range or a paste"),
        key(C::Hosts, &["enter"], Accept, "edit", "Edit this host's settings"),
        key(C::Hosts, &["space"], Mark, "mark", "Mark this row; the keys below act on all marked rows"),
        key(C::Hosts, &["*"], MarkAll, "", "Mark every row shown, or none"),
        key(C::Hosts, &["C"], ToggleControlPlane, "role", "Toggle the control-plane role"),
        key(C::Hosts, &["W"], ToggleWorker, "role", "Toggle the worker role"),
        key(C::Hosts, &["E"], ToggleEtcd, "role", "Toggle the etcd role"),
        key(C::Hosts, &["L"], Labels, "labels", "Edit labels"),
        key(C::Hosts, &["T"], Taints, "taints", "Edit taints"),
        key(C::Hosts, &["N"], Rename, "", "Rename this host"),
        key(C::Hosts, &["d", "delete"], Delete, "remove", "Remove from the inventory, or from the cluster"),
        key(C::Hosts, &["!"], Shell, "shell", "Open a shell on this host; exit comes back"),
        key(C::Hosts, &["/"], Filter, "filter", "Filter by name, address, role, label or state"),
        key(C::Hosts, &["o"], Sort, "sort", "Sort by the next column"),
        key(C::Hosts, &["esc"], Cancel, "", "Clear the marks, then the filter"),

        key(C::Form, &["enter"], Accept, "edit", "Edit this field"),
        key(C::Form, &["right", "l", "space"], Right, "", "Next choice"),
        key(C::Form, &["left", "h"], Left, "", "Previous choice"),
        key(C::Form, &["d", "delete"], Delete, "default", "Unset this field, so that its default holds"),

        key(C::Findings, &["enter"], Accept, "go there", "Go to the finding's field, host or line"),
        key(C::Findings, &["space"], Mark, "read", "Read the whole finding"),
        key(C::Findings, &["esc"], Cancel, "", "Back to the step"),

        key(C::Operations, &["enter"], Accept, "preview", "Preview this operation, and then run it if you wish"),
        key(C::Operations, &["esc"], Cancel, "", "Back to the nodes"),

        key(C::Review, &["r"], Start, "run", "Save the inventory and start the run"),
        key(C::Review, &["enter"], Accept, "diffs", "Read this host's plan with its diffs"),
        key(C::Review, &["w"], NetworkRequest, "request", "Write a request for the network team: DNS, addresses, firewall ports, sites"),

        key(C::Run, &["r"], Start, "run", "Start the run, or retry what failed, also while others run"),
        key(C::Run, &["R"], RetryFrom, "from phase…", "Retry from a phase, on this host or on all"),
        key(C::Run, &["l", "enter"], ShowLog, "log", "Open this host's log"),
        key(C::Run, &["!"], Shell, "shell", "Open a shell on this host; exit comes back"),
        key(C::Run, &["t"], Timeline, "timeline", "Switch between the grid and the timeline"),
        key(C::Run, &["/"], Filter, "filter", "Filter by host name or status"),
        key(C::Run, &["esc"], Cancel, "", "Clear the filter"),

        key(C::Log, &["/"], Filter, "search", "Search the log"),
        key(C::Log, &["n"], NextMatch, "next", "Next match"),
        key(C::Log, &["N"], PreviousMatch, "previous", "Previous match"),
        key(C::Log, &["f"], Follow, "follow", "Follow new lines, or stop following"),
        key(C::Log, &["a"], ShowAll, "all lines", "Show or hide the lines that are known to be harmless"),
        key(C::Log, &["!"], Shell, "shell", "Open a shell on this host; exit comes back"),
        key(C::Log, &["esc", "l", "q"], Cancel, "back", "Back to the grid"),

        key(C::Editor, &["esc"], Cancel, "back", "Back to the step; the text is kept"),
        key(C::Editor, &["ctrl-s"], Save, "save", "Show the diff and save"),
        key(C::Editor, &["ctrl-z"], Undo, "undo", "Undo"),
        key(C::Editor, &["ctrl-y"], Redo, "redo", "Redo"),
        key(C::Editor, &["ctrl-o"], NextFile, "other file", "Open another file of the inventory"),
        key(C::Editor, &["ctrl-g"], NextMatch, "next finding", "Go to the next finding"),
        key(C::Editor, &["f4"], ExternalEditor, "", "Open this file in $EDITOR"),
        key(C::Editor, &["pgup"], Move(M::PageUp), "", "A page up"),
        key(C::Editor, &["pgdn"], Move(M::PageDown), "", "A page down"),
        key(C::Editor, &["ctrl-home"], Move(M::Top), "", "To the start of the file"),
        key(C::Editor, &["ctrl-end"], Move(M::Bottom), "", "To the end of the file"),

        key(C::Typing, &["enter"], Accept, "accept", "Accept"),
        key(C::Typing, &["esc"], Cancel, "cancel", "Cancel"),
        key(C::Typing, &["tab"], Complete, "complete", "Complete a path, or a name from ~/.ssh/config"),
        key(C::Typing, &["ctrl-u"], Delete, "clear", "Clear the text"),
        key(C::Typing, &["up"], Move(M::Up), "", "Scroll up"),
        key(C::Typing, &["down"], Move(M::Down), "", "Scroll down"),

        key(C::Question, &["y"], Yes, "yes", "Yes"),
        key(C::Question, &["n", "esc"], Cancel, "no", "No"),

        key(C::Unsaved, &["s"], Yes, "save", "Save first"),
        key(C::Unsaved, &["d"], Discard, "discard", "Drop the changes"),
        key(C::Unsaved, &["esc", "n"], Cancel, "go back", "Go back"),

        key(C::Menu, &["enter"], Accept, "choose", "Choose"),
        key(C::Menu, &["esc", "q"], Cancel, "cancel", "Cancel"),

        key(C::Entries, &["a"], Add, "add", "Add an entry"),
        key(C::Entries, &["enter"], Accept, "edit", "Edit this entry"),
        key(C::Entries, &["d", "delete"], Delete, "delete", "Delete this entry"),
        key(C::Entries, &["esc", "q"], Cancel, "done", "Close"),

        key(C::Fields, &["esc", "q"], Cancel, "done", "Close"),
        key(C::Reading, &["esc", "q", "enter", "?"], Cancel, "close", "Close"),

        key(C::Editing, &["c"], Connect, "connect", "Connect to the hosts and check them; changes nothing"),
        key(C::Editing, &["r"], GoToReview, "", "Go to Review, where r starts the run"),
        key(C::Editing, &["f"], Fix, "fix", "Apply the fix of the selected finding"),
        key(C::Editing, &["tab", "backtab"], NextPane, "findings", "Switch between the step and the findings"),
        key(C::Editing, &["s", "ctrl-s"], Save, "save", "Show the diff and save"),
        key(C::Editing, &["u", "ctrl-z"], Undo, "undo", "Undo"),
        key(C::Editing, &["U", "ctrl-r", "ctrl-y"], Redo, "", "Redo"),
        key(C::Editing, &["ctrl-o"], Reload, "", "Read the files from disk again"),

        key(C::Wizard, &["n", "]"], NextStep, "next", "Next step"),
        key(C::Wizard, &["p", "["], PreviousStep, "", "Previous step"),
        key(C::Wizard, &Step::KEYS, GoToStep, "", "Go to a step; 0 is the running cluster"),
        key(C::Wizard, &[":"], Search, "search", "Search every setting and action"),
        key(C::Wizard, &["e"], EditFile, "edit file", "Edit the inventory as text"),
        key(C::Wizard, &["V", "f4"], ExternalEditor, "", "Open the inventory in $EDITOR"),
        key(C::Wizard, &["v"], Pictures, "", "View the topology and the address map"),
        key(C::Wizard, &["?"], Help, "help", "This help"),
        key(C::Wizard, &["q"], Quit, "quit", "Quit"),

        key(C::Moving, &["up", "k"], Move(M::Up), "", "Up"),
        key(C::Moving, &["down", "j"], Move(M::Down), "", "Down"),
        key(C::Moving, &["pgup", "ctrl-b"], Move(M::PageUp), "", "A page up"),
        key(C::Moving, &["pgdn", "ctrl-f"], Move(M::PageDown), "", "A page down"),
        key(C::Moving, &["home", "g"], Move(M::Top), "", "To the top"),
        key(C::Moving, &["end", "G"], Move(M::Bottom), "", "To the bottom"),

        key(C::Always, &["ctrl-c"], Interrupt, "stop", "Stop at a safe point; a second time, leave at once"),
        key(C::Always, &["f1"], Help, "", "This help, also while typing"),
        key(C::Always, &["ctrl-l"], Redraw, "", "Redraw the screen"),
    ]
};

pub fn name(key: KeyEvent) -> String {
    let base = match key.code {
        KeyCode::Char(' ') => "space".to_owned(),
        KeyCode::Char(c) => c.to_string(),
        KeyCode::PageUp => "pgup".to_owned(),
        KeyCode::PageDown => "pgdn".to_owned(),
        KeyCode::F(n) => format!("f{n}"),
        other => format!("{other:?}").to_lowercase(),
    };
    let held = |modifier, word| if key.modifiers.contains(modifier) { word } else { "" };
    format!("{}{}{base}", held(KeyModifiers::CONTROL, "ctrl-"), held(KeyModifiers::ALT, "alt-"))
}

/// The bindings of `contexts`, innermost first.
pub fn bindings(contexts: &[Context]) -> impl Iterator<Item = &'static Binding> {
    contexts.iter().flat_map(|&context| TABLE.iter().filter(move |binding| binding.context == context))
}

pub fn action(contexts: &[Context], key: &str) -> Option<Action> {
    bindings(contexts).find(|binding| binding.keys.contains(&key)).map(|binding| binding.action)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_means_two_things_in_one_context() {
        for binding in TABLE {
            for key in binding.keys {
                assert_eq!(action(&[binding.context], key), Some(binding.action), "{key}");
            }
        }
    }

    #[test]
    fn no_step_hides_a_key_that_all_steps_share() {
        let shared = [Context::Editing, Context::Wizard, Context::Moving, Context::Always];
        let steps = [
            Context::Hosts,
            Context::Form,
            Context::Findings,
            Context::Operations,
            Context::Review,
            Context::Run,
        ];
        for key in bindings(&steps).flat_map(|binding| binding.keys) {
            let hidden = action(&shared, key).filter(|it| *it != Action::GoToReview);
            assert_eq!(hidden, None, "{key}");
        }
    }
}
