//! From flags to the inputs of an operation.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::args::{Cluster, Files};
use super::{Exit, ask, out};
use crate::finding::Finding;
use crate::inventory::{self, Sources, Workspace};
use crate::ops::Options;
use crate::secret::Secret;
use crate::spec::Overrides;

pub fn sources(files: &Files) -> Result<Sources, Exit> {
    let from_environment =
        std::env::var_os("ANSIBLE_VAULT_PASSWORD_FILE").filter(|path| !path.is_empty()).map(PathBuf::from);
    let paths = files
        .vault_password_file
        .iter()
        .chain(from_environment.iter().filter(|_| files.vault_password_file.is_empty()));
    let mut vault_passwords = paths.map(|path| password_file(path)).collect::<Result<Vec<_>, _>>()?;
    vault_passwords.extend(asked(files.ask_vault_pass, "Vault password")?);
    Ok(Sources {
        inventories: files.inventory.clone(),
        extra_vars: files.extra_vars.clone(),
        vault_passwords,
    })
}

pub fn options(cluster: &Cluster) -> Result<Options, Exit> {
    let password = asked(cluster.ask_pass, "SSH password")?;
    // As in Ansible, an empty answer means the SSH password.
    let become_password = asked(cluster.ask_become_pass, "sudo password")?
        .and_then(|typed| if typed.expose().is_empty() { password.clone() } else { Some(typed) });
    Ok(Options {
        overrides: Overrides {
            user: cluster.user.clone(),
            private_key: cluster.private_key.clone(),
            password,
            become_password,
            waived: cluster.waive.clone(),
        },
        limit: cluster.limit.clone(),
        waive: cluster.waive.clone(),
        forks: cluster.forks.map(usize::from),
        accept_host_keys: cluster.accept_host_keys,
        ..Options::default()
    })
}

/// Files that are missing or do not parse are wrong usage. `report` shows why.
pub fn workspace(files: &Files, report: impl Fn(&[Finding], Option<&Workspace>)) -> Result<Workspace, Exit> {
    workspace_of(sources(files)?, report)
}

pub fn workspace_of(
    mut sources: Sources,
    report: impl Fn(&[Finding], Option<&Workspace>),
) -> Result<Workspace, Exit> {
    let refuse = |findings: &[Finding], workspace: Option<&Workspace>| {
        report(findings, workspace);
        Exit::Usage
    };
    if sources.inventories.is_empty() {
        let none = Finding::error("inventory-not-given", "there is no inventory in this directory")
            .fix("name one with -i, or run `keelwright` by itself to make one");
        sources.inventories.push(inventory::discover(Path::new(".")).ok_or_else(|| refuse(&[none], None))?);
    }
    let workspace = Workspace::open(&sources).map_err(|findings| refuse(&findings, None))?;
    workspace.inventory().map_err(|findings| refuse(&findings, Some(&workspace)))?;
    Ok(workspace)
}

fn asked(wanted: bool, title: &str) -> Result<Option<Secret>, Exit> {
    let answer = wanted.then(|| ask::secret(title));
    answer.map(|secret| secret.ok_or_else(|| usage(&format!("no {title} was given")))).transpose()
}

/// As in Ansible, a password file that is a script is run, and prints the password.
fn password_file(path: &Path) -> Result<Secret, Exit> {
    let read = || -> std::io::Result<Vec<u8>> {
        let bytes = std::fs::read(path)?;
        if !bytes.starts_with(b"#!") || std::fs::metadata(path)?.permissions().mode() & 0o111 == 0 {
            return Ok(bytes);
        }
        let mut script = std::process::Command::new(std::path::absolute(path)?);
        let output =
            script.stdin(std::process::Stdio::inherit()).stderr(std::process::Stdio::inherit()).output()?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(std::io::Error::other(output.status.to_string()))
        }
    };
    let bytes = read().map_err(|error| {
        usage(&format!("cannot read the vault password from {}: {error}", path.display()))
    })?;
    Ok(Secret::new(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim()))
}

pub fn usage(message: &str) -> Exit {
    out::complain(message);
    Exit::Usage
}
