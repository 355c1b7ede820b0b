//! A backup, and what every restore from it has to bring back.

mod bad_days;
mod layouts;

use serde_json::json;

use crate::support::{Lab, Outcome, wait_for};

pub const BACKUP: &str = "cluster.tar.age";
pub const RESTORE: [&str; 6] = ["restore", BACKUP, "--identity", "identity", "--yes", "--json"];
const WORD: &str = "written-before-the-backup";

/// Makes a Deployment, a Secret and a token, and then the backup. The cluster has to encrypt its Secrets.
pub fn back_up_with_witnesses(lab: &Lab) {
    let pod = json!({"metadata": {"labels": {"app": "witness"}}, "spec": {
        "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}],
        "terminationGracePeriodSeconds": 0,
        "nodeSelector": {"witness": "here"},
        "containers": [{
            "name": "witness",
            "image": "docker.io/library/busybox:latest",
            "imagePullPolicy": "IfNotPresent",
            "command": ["sleep", "36000"],
            "envFrom": [{"secretRef": {"name": "witness"}}],
        }],
    }});
    // The inventory knows nothing of this label, so only the restored Node can have it.
    lab.kubectl(&["label", "node", "w1", "witness=here"]);
    lab.kubectl(&["create", "secret", "generic", "witness", &format!("--from-literal=WORD={WORD}")]);
    lab.create(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "witness"},
        "spec": {"selector": {"matchLabels": {"app": "witness"}}, "template": pod}}));
    lab.write("token", &lab.kubectl(&["create", "token", "default", "--duration=24h"]));
    assert_witnesses_work(lab);

    lab.jump("age-keygen -o identity 2>/dev/null");
    back_up(lab);
}

fn back_up(lab: &Lab) {
    let recipient = lab.jump("age-keygen -y identity");
    lab.wait_for_system_pods();
    let processes = lab.cluster_processes("cp1");
    lab.keelwright(&["backup", "-o", BACKUP, "--recipient", &recipient])
        .assert_success()
        .assert_mentions("volumes is not in it");
    assert_eq!(lab.cluster_processes("cp1"), processes);
    let listed = lab.jump(&format!("age --decrypt --identity identity {BACKUP} | tar --list"));
    for name in ["index.json", "/sa.key", "/encryption/config.yaml", "inventory/hosts.yaml", "etcd.db"] {
        assert!(listed.contains(name), "{name} is not among {listed}");
    }
}

#[track_caller]
pub fn assert_witnesses_work(lab: &Lab) {
    let word = wait_for("the Deployment's pod to have the Secret", 120, || {
        lab.try_kubectl(&["exec", "deployment/witness", "--", "sh", "-c", "echo $WORD"]).result()
    });
    assert_eq!(word, WORD);
    assert_eq!(
        lab.kubectl(&["get", "secret", "witness", "-o=go-template={{base64decode .data.WORD}}"]),
        WORD
    );
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": lab.read("token")}});
    let plane = lab
        .hosts()
        .into_iter()
        .find(|host| lab.try_on(host, "test -e /etc/kubernetes/admin.conf").succeeded());
    let create = format!(
        "kubectl --kubeconfig /etc/kubernetes/admin.conf create -o=jsonpath={{.status.user.username}} -f - <<<'{review}'"
    );
    assert_eq!(lab.on(&plane.unwrap(), &create), "system:serviceaccount:default:default");
}

pub fn drill(lab: &Lab) {
    let deployments = lab.kubectl(&["get", "deployments", "--all-namespaces", "-o=name"]).lines().count();
    let processes = lab.cluster_processes("cp1");
    lab.keelwright(&["restore", BACKUP, "--identity", "identity", "--verify-only"])
        .assert_success()
        .assert_mentions(&format!(" {deployments} Deployments"))
        .assert_mentions("was decrypted with its secretbox key");
    assert_eq!(lab.cluster_processes("cp1"), processes);
    lab.on("cp1", "test ! -e /var/lib/keelwright/scratch");
}

/// `restore` has to undo what is written after it is called, and end the pod made then.
pub fn go_back_in_time(lab: &Lab, restore: impl FnOnce() -> Outcome) {
    lab.start_pod("w1", "exec sleep 4242");
    lab.kubectl(&["delete", "secret", "witness"]);
    restore().assert_success();
    lab.try_on("w1", "pgrep -fx 'sleep 4242'").assert_status(1);
    assert_witnesses_work(lab);
}
