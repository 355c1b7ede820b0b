//! A run's events on disk: a header line, then one event a line. History only; no decision reads it.

use std::collections::HashMap;
use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::tail::{self, Tail};
use super::{Event, StepId, What};
use crate::finding::Finding;

const FORMAT: u32 = 1;
/// Of one host's command output in one run. Beyond it, only the end of each step's is kept.
const LOG_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    keelwright: String,
}

pub struct Journal {
    path: PathBuf,
    /// Gone after a failed write: a full disk here must not stop an install half way.
    file: Option<File>,
    logged: HashMap<String, usize>,
    /// The latest lines of steps whose host is over its share, to be written when the step ends.
    ends: HashMap<StepId, Tail<Event>>,
}

/// `.keelwright/` beside the inventory.
pub fn state_dir(inventory_dir: &Path) -> PathBuf {
    inventory_dir.join(".keelwright")
}

/// Makes the state folder, private to the user and ignored by git.
pub fn make_state_dir(inventory_dir: &Path) -> io::Result<PathBuf> {
    let dir = state_dir(inventory_dir);
    DirBuilder::new().recursive(true).mode(0o700).create(dir.join("runs"))?;
    std::fs::write(dir.join(".gitignore"), "*\n")?;
    Ok(dir)
}

impl Journal {
    pub fn create(inventory_dir: &Path, operation: &str) -> io::Result<Self> {
        let stamp = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
        let path = make_state_dir(inventory_dir)?.join(format!("runs/{stamp}-{operation}.jsonl"));
        let mut file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(&path)?;
        append(&mut file, &Header { format: FORMAT, keelwright: env!("CARGO_PKG_VERSION").to_owned() })?;
        Ok(Self { path, file: Some(file), logged: HashMap::new(), ends: HashMap::new() })
    }

    pub(super) fn write(&mut self, event: &Event) -> Result<(), Finding> {
        match &event.what {
            What::Log { id, message } => {
                let logged = self.logged.entry(id.host.clone()).or_default();
                *logged = logged.saturating_add(tail::cost(message));
                if *logged > LOG_BYTES {
                    self.ends.entry(id.clone()).or_default().push(event.clone(), tail::cost(message));
                    return Ok(());
                }
            }
            What::Step { id, .. } => self.ends.remove(id).map_or(Ok(()), |end| self.write_end(id, end))?,
            What::Finished { .. } => std::mem::take(&mut self.ends)
                .into_iter()
                .try_for_each(|(id, end)| self.write_end(&id, end))?,
            _ => {}
        }
        self.record(event)
    }

    fn write_end(&mut self, id: &StepId, end: Tail<Event>) -> Result<(), Finding> {
        let is_cut = end.left_out > 0;
        let mut lines = end.into_lines().peekable();
        if let Some(first) = lines.peek().filter(|_| is_cut) {
            let message =
                format!("[lines left out: the journal keeps {} MB of a host's log]", LOG_BYTES >> 20);
            self.record(&Event { time: first.time, what: What::Log { id: id.clone(), message } })?;
        }
        lines.try_for_each(|line| self.record(&line))
    }

    fn record(&mut self, event: &Event) -> Result<(), Finding> {
        let Some(file) = &mut self.file else { return Ok(()) };
        append(file, event).map_err(|error| {
            self.file = None;
            Finding::warning("journal-unwritable", format!("{}: {error}", self.path.display()))
                .fix("free some space; the run goes on, but the rest of it is not recorded")
        })
    }
}

fn append(file: &mut File, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    file.write_all(&line)
}

/// The journals beside an inventory, oldest first.
pub fn list(inventory_dir: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(state_dir(inventory_dir).join("runs")).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|e| e == "jsonl"))
        .collect();
    paths.sort();
    paths
}

/// Skips a torn last line, and kinds of event that a later release added.
pub fn read(path: &Path) -> io::Result<Vec<Event>> {
    let mut lines = BufReader::new(File::open(path)?).split(b'\n').map_while(Result::ok);
    let header: Header = serde_json::from_slice(&lines.next().unwrap_or_default())?;
    if header.format > FORMAT {
        return Err(io::Error::other(format!(
            "written by Keelwright {} in a later format",
            header.keelwright
        )));
    }
    Ok(lines.filter_map(|line| serde_json::from_slice(&line).ok()).collect())
}
