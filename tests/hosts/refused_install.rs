//! Installs that are refused before any host is changed.

use crate::support::{Lab, Outcome, SharedLab, shared};

fn bare_hosts() -> SharedLab {
    shared("bare pair", || Lab::up("--control-planes 1 --workers 1"))
}

/// `apply` must end with `status` and a short message, and leave the control plane untouched.
#[track_caller]
fn refused_apply(lab: &Lab, arguments: &[&str], status: i32) -> Outcome {
    let before = lab.files("cp1");
    let run = lab.keelwright(&[&["apply", "--yes"], arguments].concat()).assert_status(status);
    assert!(run.text().lines().count() < 40, "too long: {run}");
    lab.assert_files_unchanged("cp1", &before);
    run
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_download_with_a_wrong_checksum() {
    let wrong = format!("kubelet_binary_checksum=sha256:{}", "0".repeat(64));

    refused_apply(&bare_hosts(), &["-e", &wrong], 1).assert_mentions("kubelet").assert_mentions("SHA-256");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_malformed_inventory() {
    let lab = bare_hosts();
    let broken = lab.read("hosts.yaml").replacen("      ip:", "     ip:", 1);
    lab.write("broken.yaml", &broken);

    refused_apply(&lab, &["-i", "broken.yaml"], 2).assert_mentions("broken.yaml:5");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn an_unreachable_host() {
    let lab = bare_hosts();
    lab.stop("w1");

    refused_apply(&lab, &[], 1)
        .assert_mentions("w1")
        .assert_mentions("10.77.0.21")
        .assert_mentions("unreachable");

    lab.start("w1");
}
