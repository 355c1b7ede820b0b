//! What a user of any of the lab's machines could read in the process list, sampled while the product runs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use regex::Regex;

use crate::support::Lab;

const PAUSE: Duration = Duration::from_millis(15);

#[derive(Default)]
pub struct Sightings {
    pub command_lines: BTreeSet<String>,
    /// The secret halves of join tokens, and certificate keys, from the files that kubeadm was given.
    pub tokens: BTreeSet<String>,
    pub certificate_keys: BTreeSet<String>,
}

pub struct Watch {
    stop: Arc<AtomicBool>,
    sampler: JoinHandle<Sightings>,
}

impl Watch {
    pub fn start(lab: &Lab, joiners: &[&str]) -> Self {
        let hierarchies = lab.read("../cgroups");
        // Any hierarchy has every process, and this one has the fewest groups.
        let group = hierarchies.lines().find(|path| path.contains("/cpuset/")).or(hierarchies.lines().next());
        let group = PathBuf::from(group.unwrap());
        let join_file = |host: &&str| {
            format!("/proc/{}/root/run/keelwright/join.yaml", lab.read(&format!("../run/{host}.pid")).trim())
        };
        let join_files: Vec<String> = joiners.iter().map(join_file).collect();
        let token = Regex::new(r"\b[a-z0-9]{6}\.([a-z0-9]{16})\b").unwrap();
        let key = Regex::new(r"certificateKey: \W?([0-9a-f]{64})").unwrap();
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        let sampler = thread::spawn(move || {
            let mut seen = Sightings::default();
            // The folder goes with the lab, so a failed test leaves no sampler behind.
            while !stopped.load(Ordering::Relaxed) && group.exists() {
                sample(&group, &mut seen.command_lines);
                for text in join_files.iter().filter_map(|path| fs::read_to_string(path).ok()) {
                    seen.tokens.extend(token.captures(&text).map(|found| found[1].to_owned()));
                    seen.certificate_keys.extend(key.captures(&text).map(|found| found[1].to_owned()));
                }
                thread::sleep(PAUSE);
            }
            seen
        });
        Self { stop, sampler }
    }

    pub fn finish(self) -> Sightings {
        self.stop.store(true, Ordering::Relaxed);
        self.sampler.join().unwrap()
    }
}

/// Processes and groups vanish while we look.
fn sample(group: &Path, command_lines: &mut BTreeSet<String>) {
    for process in fs::read_to_string(group.join("cgroup.procs")).unwrap_or_default().lines() {
        let words = fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
        command_lines.insert(String::from_utf8_lossy(&words).replace('\0', " "));
    }
    for entry in fs::read_dir(group).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            sample(&entry.path(), command_lines);
        }
    }
}
