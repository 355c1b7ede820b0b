//! Specs for unit tests.

use super::{Overrides, Spec, read};
use crate::inventory::Workspace;

/// The spec of a YAML inventory that reads without an error. The checks are not run.
pub fn fixture(hosts_yaml: &str) -> Spec {
    let inventory = Workspace::from_texts(&[("hosts.yaml", hosts_yaml)]).inventory().unwrap();
    let (spec, findings) = read(&inventory, &Overrides::default());
    assert!(!crate::finding::any_error(&findings), "{findings:#?}");
    spec
}

/// Control planes `cp1`.. at 192.0.2.11.., workers `w1`.. at 192.0.2.21.., and `vars` as YAML for all.
pub fn fixture_with(control_planes: u8, workers: u8, vars: &str) -> Spec {
    fixture(&fixture_yaml(control_planes, workers, vars))
}

pub fn fixture_yaml(control_planes: u8, workers: u8, vars: &str) -> String {
    let hosts = |prefix: &str, count: u8, base: u8| -> String {
        let host =
            |n: u8| format!("    {prefix}{n}: {{ansible_host: 192.0.2.{0}, ip: 192.0.2.{0}}}\n", base + n);
        (1..=count).map(host).collect()
    };
    let vars: String = vars.lines().map(|line| format!("    {line}\n")).collect();
    format!(
        "kube_control_plane:\n  hosts:\n{}kube_node:\n  hosts:\n{}all:\n  vars:\n{vars}",
        hosts("cp", control_planes, 10),
        hosts("w", workers, 20)
    )
}
