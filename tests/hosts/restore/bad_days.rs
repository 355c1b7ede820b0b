//! Each way to lose a cluster, with each kind of etcd.

use super::{BACKUP, RESTORE, assert_witnesses_work, back_up_with_witnesses, drill, go_back_in_time};
use crate::scale::assert_one_tidy_cluster;
use crate::support::{Lab, Stage, is_chosen};

const ALL: [&str; 4] = ["cp1", "cp2", "cp3", "w1"];
const SNAPSHOTS: &str = "/var/backups/keelwright/snapshots";

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn stacked_etcd_comes_back() {
    bad_days("kubeadm");
}

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn external_etcd_comes_back() {
    bad_days("host");
}

fn bad_days(etcd: &str) {
    let lab = Lab::up("--workers 1 --spare 1");
    lab.set_variable("etcd_deployment_type", etcd);
    lab.set_variable("kube_encrypt_secret_data", true);
    lab.set_variable("keelwright_etcd_snapshot_minutes", 600);
    lab.set_variable("keelwright_etcd_snapshots_kept", 2);
    lab.stages(&[("install", |lab| drop(lab.apply())), ("backup", back_up_with_witnesses)]);
    let days: [Stage; 8] = [
        ("drill", drill),
        ("bad files", a_bad_file_changes_nothing),
        ("retention", old_snapshots_go_and_the_disk_never_fills),
        ("back to a snapshot", the_cluster_goes_back_to_a_scheduled_snapshot),
        ("back to the backup", |lab| go_back_in_time(lab, || lab.keelwright(&RESTORE))),
        ("one survivor", one_member_regains_the_quorum_with_its_last_write),
        ("every machine lost", blank_machines_become_the_cluster),
        ("new addresses", a_worker_finds_a_control_plane_with_a_new_name_and_endpoint),
    ];
    days.into_iter().filter(|(name, _)| is_chosen(name)).for_each(|(name, stage)| lab.stage(name, stage));
}

fn a_bad_file_changes_nothing(lab: &Lab) {
    let (processes, files) = (lab.cluster_processes("cp1"), lab.files("cp1"));
    lab.jump(&format!(
        "head -c -20 {BACKUP} >cut; age-keygen -o other 2>/dev/null
         mkdir opened; age -d -i identity {BACKUP} | tar -x -C opened
         repack() {{ tar -c -C opened index.json control-plane etcd.db | age -r $(age-keygen -y identity) -o $1; }}
         sed -i 's/\"kubernetes\": \"1.34/\"kubernetes\": \"1.32/' opened/index.json; repack older
         sed -i '0,/\"format\": 1/s//\"format\": 2/' opened/index.json; repack later; rm -r opened"
    ));
    for (file, identity, id) in [
        ("cut", "identity", "backup-damaged"),
        (BACKUP, "other", "backup-key-wrong"),
        ("later", "identity", "backup-format"),
        ("older", "identity", "restore-version"),
    ] {
        lab.keelwright(&["restore", file, "--identity", identity, "--yes"])
            .assert_status(1)
            .assert_mentions(id);
    }
    lab.keelwright(&["restore", "--from-member", "cp1", "--yes"])
        .assert_status(1)
        .assert_mentions("restore-not-needed");
    lab.keelwright(&RESTORE[..4]).assert_status(2).assert_mentions("restore-loses");
    assert_eq!(lab.cluster_processes("cp1"), processes);
    lab.assert_files_unchanged("cp1", &files);
}

fn old_snapshots_go_and_the_disk_never_fills(lab: &Lab) {
    let save = "systemctl start keelwright-etcd-snapshot";
    let kept = lab.on("cp3", &format!("cd {SNAPSHOTS}; touch etcd-2020010{{1,2,3}}T000000Z.db; {save}; ls"));
    assert!(kept.lines().count() == 2 && !kept.contains("etcd-2020"), "{kept}");
    lab.doctor_from("cp1").finding("etcd-snapshot");

    lab.on(
        "cp3",
        &format!(
            "mount -t tmpfs -o size=1m small {SNAPSHOTS}; touch {SNAPSHOTS}/etcd-2020010{{1,2}}T000000Z.db"
        ),
    );
    lab.try_on("cp3", save).assert_status(1);
    assert_eq!(lab.on("cp3", &format!("ls {SNAPSHOTS} | wc -l")), "2");
    lab.doctor_from("cp1").assert_mentions("too little of the disk").finding("etcd-snapshot-failing");
    lab.on("cp3", &format!("umount {SNAPSHOTS}; {save}"));
}

fn the_cluster_goes_back_to_a_scheduled_snapshot(lab: &Lab) {
    let path =
        lab.on("cp2", &format!("systemctl start keelwright-etcd-snapshot; ls {SNAPSHOTS}/* | tail -n 1"));
    go_back_in_time(lab, || lab.keelwright(&["restore", &format!("cp2:{path}"), "--yes"]));
    assert_one_tidy_cluster(lab, &ALL);
    lab.on("cp1", "cd /var/backups/keelwright/etcd-*Z; test -s member/snap/db -a -s etc/kubernetes/encryption/config.yaml");
}

fn one_member_regains_the_quorum_with_its_last_write(lab: &Lab) {
    lab.kubectl(&["create", "configmap", "last-write"]);
    ["cp1", "cp3"].iter().for_each(|host| lab.stop(host));
    lab.keelwright(&["apply", "--yes"]).assert_status(1).assert_mentions("restore --from-member cp2");
    lab.keelwright(&["restore", "--from-member", "cp2", "--yes"])
        .assert_success()
        .assert_mentions("keep cp1, cp3 off");
    lab.kubectl(&["get", "configmap", "last-write"]);
    assert_witnesses_work(lab);

    ["cp1", "cp3"].iter().for_each(|host| lab.reimage(host));
    lab.apply();
    assert_one_tidy_cluster(lab, &ALL);
}

fn blank_machines_become_the_cluster(lab: &Lab) {
    ALL.iter().for_each(|host| lab.reimage(host));
    lab.keelwright(&RESTORE).assert_success();
    assert_witnesses_work(lab);
    assert_one_tidy_cluster(lab, &ALL);
    lab.apply().assert_mentions("nothing needed changing");
}

fn a_worker_finds_a_control_plane_with_a_new_name_and_endpoint(lab: &Lab) {
    for host in &ALL[..3] {
        lab.stop(host);
        lab.remove_host(host);
    }
    lab.add_host("spare1", &["kube_control_plane", "etcd"]);
    lab.edit_yaml("group_vars/all.yml", |variables| {
        variables["loadbalancer_apiserver"]["address"] = "10.77.0.101".into()
    });
    lab.keelwright(&RESTORE).assert_success();
    assert_witnesses_work(lab);
    lab.wait_for_ready_nodes(&["spare1", "w1"]);
    lab.apply().assert_mentions("nothing needed changing");
}
