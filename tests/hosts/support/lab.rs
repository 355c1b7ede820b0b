//! One running lab: its hosts, its jump host, and the product on it.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs, thread};

use super::{Outcome, Terminal, shared};

pub const VIP: &str = "10.77.0.100";

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/lab");
/// No command of a scenario takes this long unless it hangs.
const TIME_LIMIT: [&str; 3] = ["timeout", "--kill-after=10", "1200"];

pub struct Lab {
    name: String,
    inventory: PathBuf,
    /// Removes the lab when its input closes, which happens however this process ends.
    janitor: Child,
}

impl Lab {
    /// Starts bare hosts. `options` are those of `lab up`, such as `--control-planes 1 --workers 0`.
    pub fn up(options: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(1);
        shared::remove_idle_lab();
        let prefix = env::var("KEELWRIGHT_LAB").unwrap_or_else(|_| "test".into());
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let name = format!("{prefix}-{}-{count}", process::id());
        let janitor = Command::new("sh")
            .args(["-c", r#"read -r keep || exec "$0" down"#, SCRIPT])
            .env("KEELWRIGHT_LAB", &name)
            .stdin(Stdio::piped())
            // Ctrl-C must end the tests and not their clean-up.
            .process_group(0)
            .spawn()
            .expect("sh can be started");
        let mut lab = Self { name, inventory: PathBuf::new(), janitor };
        let up = Outcome::of(
            lab.script().args(["up", "--ssh-algorithms", "cheap"]).args(options.split_whitespace()),
        );
        lab.inventory = up.output().into();
        lab
    }

    /// The path of `hosts.yaml`.
    pub fn inventory(&self) -> &Path {
        &self.inventory
    }

    /// A path in the inventory's folder, which goes when the lab does.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.inventory.with_file_name(relative)
    }

    /// Every host by name, spares included.
    pub fn hosts(&self) -> Vec<String> {
        self.addresses().into_iter().map(|(host, _)| host).collect()
    }

    pub fn address(&self, host: &str) -> String {
        let found = self.addresses().into_iter().find(|(name, _)| name == host);
        found.unwrap_or_else(|| panic!("the lab has no host {host}")).1
    }

    fn addresses(&self) -> Vec<(String, String)> {
        let list = fs::read_to_string(self.path("../addresses")).unwrap();
        let pairs = list.lines().filter_map(|line| line.split_once(' '));
        pairs.map(|(host, address)| (host.into(), address.into())).collect()
    }

    /// `tests/lab/lab`, aimed at this lab.
    pub fn script(&self) -> Command {
        let mut command = Command::new(SCRIPT);
        let product =
            env::var_os("KEELWRIGHT_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_keelwright").into());
        command.env("KEELWRIGHT_LAB", &self.name).env("KEELWRIGHT_BIN", product);
        // This machine's proxy and SSH agent are no part of a scenario.
        for name in ["http_proxy", "https_proxy", "all_proxy", "ssh_auth_sock"] {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
        command
    }

    /// `keelwright ARGUMENTS -i INVENTORY`, ready to spawn. The child's id is the product's own.
    pub fn product(&self, arguments: &[&str]) -> Command {
        self.product_under(&[], arguments)
    }

    fn product_under(&self, wrapper: &[&str], arguments: &[&str]) -> Command {
        let mut command = self.script();
        command.arg("jump").args(wrapper).arg("keelwright").args(arguments);
        if !arguments.contains(&"-i") {
            command.arg("-i").arg(&self.inventory);
        }
        command.current_dir(self.path("."));
        command
    }

    /// Runs the product in the inventory's folder, adding `-i INVENTORY` unless `-i` is given.
    pub fn keelwright(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(&mut self.product_under(&TIME_LIMIT, arguments))
    }

    /// `apply --yes`, which must succeed.
    #[track_caller]
    pub fn apply(&self) -> Outcome {
        self.keelwright(&["apply", "--yes"]).assert_success()
    }

    /// `doctor --json`, told of one host's address and the login, and of nothing else.
    pub fn doctor_from(&self, host: &str) -> Outcome {
        let known_hosts = format!("-o UserKnownHostsFile={}", self.path("known_hosts").display());
        let variables = serde_json::json!({"ansible_ssh_common_args": known_hosts}).to_string();
        let seed = format!("{},", self.address(host));
        self.keelwright(&[
            "doctor",
            "--json",
            "-i",
            &seed,
            "-u",
            "ops",
            "--private-key",
            "id_ed25519",
            "-e",
            &variables,
        ])
    }

    /// Starts the product on a pseudo-terminal of 120 by 40; no arguments opens the wizard.
    pub fn terminal(&self, arguments: &[&str]) -> Terminal {
        Terminal::open(&self.product(arguments), 120, 40)
    }

    /// Runs a program as root on a host, not through SSH.
    pub fn run_on(&self, host: &str, words: &[&str]) -> Outcome {
        Outcome::of(self.script().args(["on", host]).args(TIME_LIMIT).args(words))
    }

    /// Runs a shell script, with `set -e`, as root on a host.
    pub fn try_on(&self, host: &str, script: &str) -> Outcome {
        self.run_on(host, &["bash", "-ec", script])
    }

    /// The same for a script that must succeed; gives its trimmed output.
    #[track_caller]
    pub fn on(&self, host: &str, script: &str) -> String {
        self.try_on(host, script).output()
    }

    /// Runs a shell script, with `set -e`, on the jump host and in the inventory's folder.
    pub fn try_jump(&self, script: &str) -> Outcome {
        let mut command = self.script();
        command.arg("jump").args(TIME_LIMIT).args(["bash", "-ec", script]);
        Outcome::of(command.current_dir(self.path(".")))
    }

    #[track_caller]
    pub fn jump(&self, script: &str) -> String {
        self.try_jump(script).output()
    }

    /// Installs packages, separated by spaces, from the lab's apt repository.
    #[track_caller]
    pub fn install_packages(&self, host: &str, packages: &str) {
        let install = "apt-get -qq update; DEBIAN_FRONTEND=noninteractive apt-get -qq install -y";
        self.on(host, &format!("{install} {packages}"));
    }

    #[track_caller]
    pub fn stop(&self, host: &str) {
        Outcome::of(self.script().args(["stop", host])).assert_success();
    }

    #[track_caller]
    pub fn start(&self, host: &str) {
        Outcome::of(self.script().args(["start", host])).assert_success();
    }

    #[track_caller]
    pub fn reimage(&self, host: &str) {
        Outcome::of(self.script().args(["reimage", host])).assert_success();
    }

    /// A rate such as `10mbit`, or `off`.
    #[track_caller]
    pub fn set_link(&self, rate: &str) {
        Outcome::of(self.script().args(["link", rate])).assert_success();
    }

    #[track_caller]
    pub fn add_dns_record(&self, name: &str, address: &str) {
        Outcome::of(self.script().args(["dns", "add", name, address])).assert_success();
    }

    #[track_caller]
    pub fn remove_dns_record(&self, name: &str) {
        Outcome::of(self.script().args(["dns", "remove", name])).assert_success();
    }

    /// One line for each file on a host's disk, with its size, mode and time of change. Logs and
    /// what a running cluster writes by itself are left out.
    #[track_caller]
    pub fn files(&self, host: &str) -> Vec<String> {
        let busy = "/var/(log|lib/(etcd|systemd|containerd|kubelet|cni))|/root/.kube/cache";
        let find = format!(
            "find / -xdev -regextype egrep -regex '{busy}' -prune -o ! -type d -printf '%p %s %m %C@\\n' | sort"
        );
        self.on(host, &find).lines().map(String::from).collect()
    }

    /// Fails, naming the files, unless the host is as `before`, a result of `files`, has it.
    #[track_caller]
    pub fn assert_files_unchanged(&self, host: &str, before: &[String]) {
        let after = self.files(host);
        let changes: Vec<_> = similar::capture_diff_slices(similar::Algorithm::Myers, before, &after)
            .iter()
            .flat_map(|operation| operation.iter_changes(before, &after))
            .filter(|change| change.tag() != similar::ChangeTag::Equal)
            .map(|change| format!("{}{}", change.tag(), change.value()))
            .collect();
        assert!(changes.is_empty(), "{host} was changed:\n{}", changes.join("\n"));
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if thread::panicking() && env::var_os("KEELWRIGHT_LAB_KEEP").is_some() {
            eprintln!("kept for a look: KEELWRIGHT_LAB={} tests/lab/lab on cp1 bash", self.name);
            if let Some(input) = &mut self.janitor.stdin {
                let _ = writeln!(input, "keep");
            }
        }
        // Waiting closes the janitor's input first.
        let removed = self.janitor.wait().is_ok_and(|status| status.success());
        assert!(removed || thread::panicking(), "lab {} was not removed", self.name);
    }
}
