//! The manual's commands, variables, links and sample inventories work, as far as that shows offline.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use regex::Regex;
use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const HOSTS: &str = "\
kube_control_plane: {hosts: {cp1: {ip: 192.0.2.11}}}
kube_node: {hosts: {w1: {ip: 192.0.2.21}}}
";

fn files_in(directory: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(Path::new(ROOT).join(directory)).unwrap().map(|entry| entry.unwrap().path())
}

fn pages() -> Vec<(PathBuf, String)> {
    let readmes = ["README.md", "sample-inventories/README.md"].map(|name| Path::new(ROOT).join(name));
    files_in("docs").chain(readmes).map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

fn examples(language: &str) -> Vec<String> {
    pages().iter().flat_map(|(_, text)| captures(&format!("(?ms)^```{language}\n(.*?)^```"), text)).collect()
}

/// The arguments of each, without its comment and its redirection.
fn commands() -> Vec<Vec<String>> {
    let lines = captures(r"(?m)^keelwright\b([^#>\n]*)", &examples("sh").concat());
    assert!(lines.len() > 30, "{lines:?}");
    lines.iter().map(|line| shlex::split(line).unwrap()).collect()
}

/// It finds no `ssh`, and so can reach no host.
fn keelwright<S: AsRef<std::ffi::OsStr>>(directory: &Path, arguments: impl IntoIterator<Item = S>) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_keelwright"));
    command.args(arguments).current_dir(directory).env("PATH", "").stdin(Stdio::null()).output().unwrap()
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

fn site(hosts: &str) -> TempDir {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("hosts.yaml"), hosts).unwrap();
    directory
}

#[test]
fn every_command_is_understood_and_those_that_need_no_host_succeed() {
    let is_misused = |output: &Output| said(output).contains("For more information, try '--help'");
    // An inventory that does not parse stops the others before they download anything.
    let (sound, broken) = (site(HOSTS), site("["));
    assert!(is_misused(&keelwright(broken.path(), ["apply", "--no-such-flag"])));
    for words in commands() {
        let output = keelwright(broken.path(), &words);
        assert!(!is_misused(&output), "{words:?}: {}", said(&output));
        if words.iter().any(|word| ["--offline", "completions", "man"].contains(&word.as_str())) {
            let output = keelwright(sound.path(), &words);
            assert!(output.status.success(), "{words:?}: {}", said(&output));
        }
    }
}

#[test]
fn every_example_of_variables_passes_the_checks() {
    let (site, examples) = (site(HOSTS), examples("yaml"));
    assert!(examples.len() > 5);
    fs::create_dir(site.path().join("group_vars")).unwrap();
    for example in examples {
        fs::write(site.path().join("group_vars/all.yml"), &example).unwrap();
        let vaulted = captures(r"\{\{ (vault_\w+)", &example)
            .into_iter()
            .map(|name| format!("-e={name}=not-a-real-one"));
        let output =
            keelwright(site.path(), ["check", "--offline"].map(String::from).into_iter().chain(vaulted));
        assert!(said(&output).contains("0 errors, 0 warnings"), "{example}{}", said(&output));
    }
}

#[test]
fn every_sample_inventory_is_checked_listed_and_turned_into_a_network_request() {
    for sample in files_in("sample-inventories").filter(|path| path.is_dir()) {
        for words in [&["check", "--offline"][..], &["inventory"], &["plan", "--network-request"]] {
            let output = keelwright(&sample, words);
            assert!(output.status.success(), "{} {words:?}: {}", sample.display(), said(&output));
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &String| {
        let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for (page, text) in pages() {
        for link in captures(r"\]\(([^):]+)\)", &text) {
            let (file, heading) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let headings = || captures(r"(?m)^#+ (.*)", &fs::read_to_string(&target).unwrap());
            if !target.exists() || !(heading.is_empty() || headings().iter().any(|it| anchor(it) == heading))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
