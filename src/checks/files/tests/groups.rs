use super::Fix::{Edits, Words};
use super::*;

#[test]
fn a_cluster_needs_a_control_plane_and_somewhere_to_run_pods() {
    in_files("control-plane-missing", Words, "[kube_control_plane]\n«|a»\n[kube_node]\nb\n", "");
    in_files("control-plane-missing", Edits, "[kube_control_plane]\n«|a»\n[kube_node]\nb\n[etcd]\na\n", "");
    in_files("workers-missing", Edits, "[kube_control_plane]\na\n«|[kube_node]\na»\n", "");
}

#[test]
fn groups_of_other_installers_are_mapped() {
    let hosts = "[«masters|kube-master»]\na\n[«k8s-workers|kube-node»]\nb\n[db_master]\nc\n";
    let finding = in_files("group-unknown", Edits, hosts, "");
    assert_eq!(
        finding.fix,
        "make masters a child of kube_control_plane, and k8s-workers a child of kube_node"
    );
    in_hosts("group-unknown", Edits, "[«kube_nodes|kube_node»]\nw3");
    in_hosts("group-unsupported", Words, "[calico_rr]\n«rr1|»");
}

#[test]
fn the_machine_that_ansible_runs_on_is_not_offered_a_role() {
    let hosts = "[control]\nlaptop ansible_host=localhost ansible_connection=local\n\
                 [k3s_master]\ncp1 ansible_host=192.0.2.11\n[k3s_worker]\nw1 ansible_host=192.0.2.21\n";
    let found = findings(&workspace(hosts, ""));
    assert_eq!(found.iter().map(|finding| finding.id.as_str()).collect::<Vec<_>>(), ["group-unknown"]);
    assert_eq!(
        found[0].fix,
        "make k3s_master a child of kube_control_plane, and k3s_worker a child of kube_node"
    );
}

#[test]
fn a_host_without_a_role_is_reported_unless_it_has_another_job() {
    let finding = in_hosts("host-without-role", Edits, "[«all|nfs_server»]\nw3\n[bastion]\ngate");
    assert_eq!(finding.hosts, ["w3"]);
    in_hosts("host-without-role", Edits, "«|w3»\n[add_worker]\nw3");
}

#[test]
fn an_entry_that_is_no_host_is_one_finding() {
    in_hosts("group-listed-as-host", Edits, "[etcd«|:children»]\nkube_control_plane");
    in_hosts("address-listed-as-host", Edits, "«192.0.2.11|cp1»");
    in_hosts("placeholder-left", Words, "«FIXME_node|w3»");
    let yaml = "all: {hosts: {a: , b: }}\nkube_control_plane: {hosts: {a: }}\nkube_node:\n  hosts:\n    a«|:»\n    b«|:»\n";
    let open = |faulty| Workspace::from_texts(&[("hosts.yaml", &side(yaml, faulty))]);
    assert_fault("hosts-run-together", Edits, open(true), &open(false));
    in_files("host-without-role", Words, &format!("«|[»all]\n{HOSTS}"), "");
}

#[test]
fn etcd_has_an_odd_number_of_members_on_the_right_hosts() {
    assert_eq!(line(&in_hosts("etcd-member-count", Edits, "[etcd]\nw1\nw2\n«|cp1»")), "hosts.ini:8");
    in_hosts("etcd-member-count", Edits, "[etcd]\ncp[1:3]\nw[1:2]\n«e1|»");
    in_hosts("etcd-member-count", Words, "[kube_control_plane]\n«cp4|»");
    assert!(!in_hosts("etcd-member-count", Words, "[etcd]\ne[1:«9|7»]").is_error());
    in_hosts("etcd-group-empty", Edits, "[etcd]\n«|cp[1:3]»");
    in_vars("etcd-group-empty", Edits, "etcd_deployment_type: «host|kubeadm»");
    let on_workers = format!("{HOSTS}[etcd]\ncp1\nw1\nw2\n");
    let finding = in_files("etcd-host-misplaced", Edits, &on_workers, "etcd_deployment_type: «kubeadm|host»");
    assert_eq!(
        (line(&finding).as_str(), &finding.hosts[..]),
        ("hosts.ini:10", &["w1".into(), "w2".into()][..])
    );
    in_files("etcd-host-misplaced", Edits, &on_workers, "etcd_kubeadm_enabled: «true|false»");
    in_files(
        "etcd-host-misplaced",
        Edits,
        &format!("{HOSTS}[etcd]\ncp«1|[1:3]»\n"),
        "etcd_deployment_type: kubeadm",
    );
}

#[test]
fn a_node_name_is_one_that_kubernetes_accepts() {
    in_hosts("name-invalid", Edits, "«Worker_3|worker-3» ansible_host=192.0.2.23");
    in_hosts("name-invalid", Edits, "w3 kube_override_hostname=«W3|w3»");
    in_hosts("name-invalid", Words, &format!("{}.«{}|a»", "a".repeat(40), "a".repeat(40)));
    in_hosts("name-duplicate", Words, "w3 kube_override_hostname=«w1|w3»");
    in_hosts("name-duplicate", Words, "[etcd]\ne1 etcd_member_name=a\ne2 etcd_member_name=«a|b»\ne3");
}

#[test]
fn a_renamed_host_is_still_reached_at_its_old_name() {
    let mut files = workspace(&format!("{HOSTS}w_3\n"), "");
    files.apply(&findings(&files)[0].edits).unwrap();
    let (spec, _) = spec::read(&files.inventory().unwrap(), &Overrides::default());
    assert_eq!(spec.host("w-3").unwrap().access.address, "w_3");
}

#[test]
fn each_host_has_a_usable_address_of_its_own() {
    assert_eq!(in_hosts("address-duplicate", Words, "w3 ansible_host=192.0.2.«21|23»").hosts, ["w1", "w3"]);
    in_hosts("address-duplicate", Words, "w3 ip=192.0.2.«21|23»");
    in_hosts(
        "address-duplicate",
        Words,
        "a ansible_host=127.0.0.1 ansible_port=2201\nb ansible_host=127.0.0.1 ansible_port=«2201|2202»",
    );
    in_hosts("address-expected", Words, "w3 ip=«w3.example.com|192.0.2.23»");
    in_hosts("address-unusable", Words, "w3 ip=«127.0.1.1|192.0.2.23»");
    in_hosts("ipv6-unsupported", Words, "w3 ansible_host=2001:db8::3 ip=«2001:db8::3|192.0.2.23»");
    in_hosts("value-invalid", Words, "w3 ansible_host=192.0.2.«256|23»");
    in_hosts("value-invalid", Words, "w3 ansible_host=192.0.2.23«:22|»");
    in_hosts("placeholder-left", Words, "w3 ansible_host=«x.x.x.x|192.0.2.23»");
}

#[test]
fn only_ssh_and_sudo_are_supported() {
    in_hosts("access-unsupported", Edits, "w3 ansible_connection=«winrm|smart»");
    assert_eq!(in_vars("access-unsupported", Edits, "ansible_become_method: «su|sudo»").hosts.len(), 5);
}

#[test]
fn a_cluster_wide_setting_has_one_value() {
    let hosts = format!("{HOSTS}w3 kube_version=«1.35.8|v1.36.4»\n");
    let finding = in_files("setting-differs", Edits, &hosts, "kube_version: 1.36.4");
    assert_eq!((line(&finding).as_str(), finding.is_error()), ("hosts.ini:8", true));
    assert!(!in_hosts("setting-differs", Words, "[«kube_node|all»:vars]\nkube_version=1.35.8").is_error());
    in_vars("setting-twice", Edits, "kube_version: 1.35.8\nkubernetes_version: «1.34.3|1.35.8»");
}
