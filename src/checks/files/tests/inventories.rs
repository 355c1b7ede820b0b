//! Whole inventories: our samples, other people's, a large one, and the list of ids in the docs.

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::finding::Severity;
use crate::inventory::{Sources, discover};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn open(path: &Path) -> Workspace {
    let inventories = vec![discover(path).unwrap_or(path.to_owned())];
    Workspace::open(&Sources { inventories, ..Sources::default() }).unwrap()
}

fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn samples() -> Vec<PathBuf> {
    let mut samples = entries(format!("{ROOT}/sample-inventories"));
    samples.retain(|path| path.is_dir());
    assert!(samples.len() >= 5);
    samples
}

fn public_inventories() -> PathBuf {
    let data = std::env::var("KEELWRIGHT_TEST_DATA").unwrap_or(format!("{ROOT}/../shared/data"));
    Path::new(&data).join("inventories")
}

#[test]
fn the_samples_have_no_finding() {
    for sample in samples() {
        assert_eq!(open(&sample).inventory().unwrap().warnings(), []);
        assert_clean(&open(&sample));
    }
}

#[test]
#[ignore = "needs Ansible: run tests/run"]
fn ansible_reads_the_samples() {
    for sample in samples() {
        let mut ansible = std::process::Command::new("ansible-inventory");
        ansible.arg("--list").arg("-i").arg(discover(&sample).unwrap()).env("LC_ALL", "C.UTF-8");
        let output = ansible.env("ANSIBLE_INVENTORY_UNPARSED_FAILED", "true").output().unwrap();
        let complaints = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && !complaints.contains("[WARNING]"),
            "{}: {complaints}",
            sample.display()
        );
    }
}

#[test]
#[ignore = "needs the public inventories: run tests/run"]
fn real_inventories_get_the_errors_that_they_deserve_and_few_warnings() {
    let folder = public_inventories();
    for (name, errors) in [
        ("report-c-etcd-on-workers", &[][..]),
        ("kube-vip-metallb-host-vars", &[]),
        ("bastion-ini", &[]),
        ("report-d-viya4", &["version-unsupported"]),
        ("ip-is-a-hostname", &["address-expected"]),
        ("group-name-as-host", &["group-listed-as-host"]),
        ("json-in-group-vars", &[]),
        ("ip-range-kubeadm-ansible", &["group-unknown"]),
        ("k3s-ansible-yaml/inventory-sample.yml", &["group-unknown"]),
    ] {
        let found = findings(&open(&folder.join(name)));
        let mut ids: Vec<&str> =
            found.iter().filter(|found| found.is_error()).map(|found| found.id.as_str()).collect();
        ids.dedup();
        assert_eq!(ids, errors, "{name}: {found:#?}");
        assert!(
            found.iter().filter(|found| found.severity == Severity::Warning).count() <= 7,
            "{name}: {found:#?}"
        );
    }
}

#[test]
#[ignore = "needs the public inventories: run tests/run"]
fn real_inventories_get_their_add_ons_and_their_hardening() {
    let named = "cilium|metrics_server|nodelocaldns|cert_manager|local_path|gateway_api|helm|oidc|sysctl|ntp|pod_security|anonymous";
    let (named, mut addons) = (regex::Regex::new(named).unwrap(), 0);
    for path in entries(public_inventories()) {
        let sources = Sources { inventories: Vec::from_iter(discover(&path)), ..Sources::default() };
        // Some are there for not parsing.
        let Ok(workspace) = Workspace::open(&sources) else { continue };
        let Ok(inventory) = workspace.inventory() else { continue };
        addons +=
            crate::addons::wanted(&spec::read(&inventory, &Overrides::default()).0).len().saturating_sub(1);
        for finding in findings(&workspace).iter().filter(|finding| finding.id == "setting-unsupported") {
            let is_named = named.is_match(&finding.message) && !finding.message.contains("ingress_nginx");
            assert!(!is_named, "{}: {finding:?}", path.display());
        }
    }
    assert!(addons >= 5, "{addons}");
}

#[test]
fn five_thousand_sound_hosts_have_no_finding() {
    let worker = |n: u32| format!("n{n} ansible_host=10.1.{0}.{1} ip=10.2.{0}.{1}\n", n / 250, n % 250 + 1);
    let hosts = HOSTS.to_owned() + &(0..5000).map(worker).collect::<String>();
    assert_clean(&workspace(&hosts, "kube_pods_subnet: 100.64.0.0/10\nnode_labels: {zone: a}\n"));
}

const ODD_VALUES: [&str; 24] = [
    "true",
    "false",
    "0",
    "-1",
    "1.5",
    "65535",
    "99999999999",
    "x",
    "é€",
    "''",
    "[]",
    "[1]",
    "[[a]]",
    "{a: b}",
    "{a: [b]}",
    "[{a: b}]",
    "0.0.0.0/0",
    "10.0.0.0/32",
    "255.255.255.255",
    "'{{'",
    "haproxy",
    "kube-vip",
    "flannel",
    "0.0.0",
];

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), cases: 300, failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_values_cause_a_panic_and_every_finding_has_a_fix(
        picks in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&ODD_VALUES[..])), 1..40)
    ) {
        let rows: Vec<_> = spec::settings().collect();
        let vars: String = picks.iter().map(|(row, value)| match row.get(&rows).name.split_once('.') {
            Some((map, key)) => format!("{map}: {{{key}: {value}}}\n"),
            None => format!("{}: {value}\n", row.get(&rows).name),
        }).collect();
        for finding in findings(&workspace(HOSTS, &vars)) {
            prop_assert!(!finding.fix.is_empty() && finding.place.is_some(), "{finding:?}");
        }
    }
}
