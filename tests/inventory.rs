//! `keelwright inventory` on inventories that other people wrote, against what Ansible makes of them.
#![allow(clippy::unwrap_used)]

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs};

use serde_json::Value;

/// Each case's directory.
fn cases() -> Vec<PathBuf> {
    let data = env::var_os("KEELWRIGHT_TEST_DATA").unwrap_or("../shared/data".into());
    let entries = fs::read_dir(Path::new(&data).join("inventories")).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
}

fn list(case: &Path, arguments: &[&Path]) -> Output {
    let mut files = fs::read_dir(case).unwrap().map(|entry| entry.unwrap().path());
    let file =
        files.find(|path| path.is_file() && path.extension().is_none_or(|ending| ending != "json")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_keelwright"));
    command.args(["inventory", "-i"]).arg(file).args(arguments).stdin(Stdio::null()).output().unwrap()
}

#[test]
#[ignore = "needs the public inventories: run tests/run"]
fn every_inventory_that_ansible_reads_is_listed_alike() {
    let cases = cases();
    let password = tempfile::NamedTempFile::new().unwrap();
    fs::write(&password, "test\n").unwrap();
    let with_password = [Path::new("--vault-password-file"), password.path()];
    let mut compared = 0;
    for case in cases {
        for (expected, arguments) in
            [("expected.json", &[][..]), ("expected.with-password.json", &with_password)]
        {
            let Ok(expected) = fs::read(case.join(expected)) else { continue };
            let output = list(&case, arguments);
            assert!(
                output.status.success(),
                "{}: {}",
                case.display(),
                String::from_utf8_lossy(&output.stderr)
            );
            let [ours, theirs] =
                [output.stdout, expected].map(|json| serde_json::from_slice::<Value>(&json).unwrap());
            assert_eq!(ours, theirs, "{}", case.display());
            compared += 1;
        }
    }
    assert!(compared >= 24, "only {compared} listings were compared");
}

#[test]
#[ignore = "needs the public inventories: run tests/run"]
fn those_that_ansible_refuses_get_file_line_and_cause() {
    let cases = cases();
    for (name, status, place, cause) in [
        ("undefined-child-group", 2, "hosts:", "did you mean `kube-node`"),
        ("viya4-unfilled-sample", 2, "sample-inventory:", "FIXME"),
        ("whole-file-vault", 2, "group_vars/", "vault-password-needed"),
        ("yaml-in-ini-file", 0, "hosts.ini:1", "Ansible would refuse it"),
    ] {
        let output = list(cases.iter().find(|case| case.ends_with(name)).unwrap(), &[]);
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{name}: {said}");
        assert!(said.contains(place) && said.contains(cause), "{name}: {said}");
    }
}
