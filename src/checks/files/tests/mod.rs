//! Each fault gives exactly one finding, which is gone without the fault and after its own edits.

mod addons;
mod groups;
mod inventories;
mod networks;
mod values;

use crate::finding::Finding;
use crate::inventory::Workspace;
use crate::spec::{self, Overrides};

const HOSTS: &str = "\
[kube_control_plane]
cp1 ansible_host=192.0.2.11
cp2 ansible_host=192.0.2.12
cp3 ansible_host=192.0.2.13
[kube_node]
w1 ansible_host=192.0.2.21
w2 ansible_host=192.0.2.22
";

fn workspace(hosts: &str, vars: &str) -> Workspace {
    Workspace::from_texts(&[("hosts.ini", hosts), ("group_vars/all.yml", vars)])
}

fn findings(workspace: &Workspace) -> Vec<Finding> {
    let inventory = workspace.inventory().unwrap();
    let (spec, mut findings) = spec::read(&inventory, &Overrides::default());
    findings.extend(super::files(&inventory, &spec));
    findings
}

#[track_caller]
fn assert_clean(workspace: &Workspace) {
    assert_eq!(
        findings(workspace),
        [],
        "in {:#?}",
        workspace.files().iter().map(|file| workspace.text(file)).collect::<Vec<_>>()
    );
}

/// Whether the finding is to come with edits.
#[derive(PartialEq)]
enum Fix {
    Edits,
    Words,
}

#[track_caller]
fn assert_fault(id: &str, fix: Fix, mut faulty: Workspace, sound: &Workspace) -> Finding {
    assert_clean(sound);
    let mut found = findings(&faulty);
    assert_eq!(found.iter().map(|finding| finding.id.as_str()).collect::<Vec<_>>(), [id], "{found:#?}");
    let finding = found.remove(0);
    assert!(finding.place.is_some() && !finding.fix.is_empty(), "{finding:#?}");
    assert_eq!(!finding.edits.is_empty(), fix == Fix::Edits, "{finding:#?}");
    if fix == Fix::Edits {
        faulty.apply(&finding.edits).unwrap();
        assert_clean(&faulty);
    }
    finding
}

/// Picks one side of each `«faulty|sound»`.
fn side(text: &str, faulty: bool) -> String {
    let mut parts = text.split(['«', '»']);
    let mut chosen = parts.next().unwrap().to_owned();
    while let Some(choice) = parts.next() {
        let (bad, good) = choice.split_once('|').unwrap();
        chosen.extend([if faulty { bad } else { good }, parts.next().unwrap()]);
    }
    chosen
}

#[track_caller]
fn in_files(id: &str, fix: Fix, hosts: &str, vars: &str) -> Finding {
    let make = |faulty| workspace(&side(hosts, faulty), &side(vars, faulty));
    assert_fault(id, fix, make(true), &make(false))
}

#[track_caller]
fn in_vars(id: &str, fix: Fix, vars: &str) -> Finding {
    in_files(id, fix, HOSTS, vars)
}

/// `more` follows the workers of `HOSTS`.
#[track_caller]
fn in_hosts(id: &str, fix: Fix, more: &str) -> Finding {
    in_files(id, fix, &format!("{HOSTS}{more}\n"), "")
}

fn line(finding: &Finding) -> String {
    finding.place.as_ref().unwrap().to_string()
}
