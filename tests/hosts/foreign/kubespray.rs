//! A cluster laid out as Kubespray does it: certificates in `ssl`, a proxy pod on each worker, etcd as a service.

use serde_json::json;

use super::{assert_is_like_its_peer, forget_node_settings, init, prepare, run_script, setting, write};
use crate::support::Lab;

const ETCD_SSL: &str = "/etc/ssl/etcd/ssl";

fn cluster() -> Lab {
    let lab = Lab::up("--control-planes 1 --workers 1 --spare 1");
    let api = lab.address("cp1");
    for host in ["cp1", "w1"] {
        prepare(&lab, host);
        lab.on(host, "mkdir /etc/kubernetes/ssl; ln -s /etc/kubernetes/ssl /etc/kubernetes/pki");
    }
    run_script(&lab, "cp1", include_str!("etcd.sh"), &[&setting(&lab, "etcd_version"), &api]);
    let file = |name: &str| format!("{ETCD_SSL}/{name}.pem");
    let cluster = json!({
        "controlPlaneEndpoint": format!("{api}:6443"),
        "certificatesDir": "/etc/kubernetes/ssl",
        "apiServer": {"certSANs": ["localhost", "127.0.0.1"]},
        "etcd": {"external": {
            "endpoints": [format!("https://{api}:2379")],
            "caFile": file("ca"), "certFile": file("node-cp1"), "keyFile": file("node-cp1-key"),
        }},
    });
    init(&lab, cluster, json!({"protectKernelDefaults": true}));
    lab.on(
        "cp1",
        "export KUBECONFIG=/etc/kubernetes/admin.conf
         kubectl -n kube-system get configmap kube-proxy -o yaml | sed 's,server: .*,server: https://127.0.0.1:6443,' | kubectl replace -f -",
    );

    // The lab has no nginx, so busybox stands in for it, and its configuration is the server's address.
    write(&lab, "w1", "/etc/nginx/nginx.conf", &api);
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "nginx-proxy", "namespace": "kube-system"}, "spec": {
        "hostNetwork": true,
        "containers": [{
            "name": "nginx-proxy",
            "image": "docker.io/library/busybox:latest",
            "command": ["sh", "-c", "exec nc -ll -p 6443 -e nc `cat /etc/nginx/nginx.conf` 6443"],
            "volumeMounts": [{"name": "etc", "mountPath": "/etc/nginx"}],
        }],
        "volumes": [{"name": "etc", "hostPath": {"path": "/etc/nginx"}}],
    }});
    write(&lab, "w1", "/etc/kubernetes/manifests/nginx-proxy.yml", &pod.to_string());
    let join =
        lab.on("cp1", "kubeadm token create --print-join-command --kubeconfig /etc/kubernetes/admin.conf");
    lab.on("w1", &format!("{join} --ignore-preflight-errors=all"));
    lab.on("w1", "sed -i 's,server: .*,server: https://localhost:6443,' /etc/kubernetes/kubelet.conf; systemctl restart kubelet");
    super::wait_until_settled(&lab, &["cp1", "w1"]);
    forget_node_settings(&lab);
    lab
}

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_worker_gets_the_proxy_the_folder_and_an_etcd_certificate_but_a_control_plane_is_refused() {
    let lab = cluster();
    lab.set_variable("kube_network_plugin", "calico");
    lab.set_variable("etcd_deployment_type", "host");
    lab.set_variable("calico_datastore", "etcd");
    for unsupported in ["kube_network_plugin_multus", "cert_manager_enabled"] {
        lab.set_variable(unsupported, true);
    }
    let before = ["cp1", "w1"].map(|host| lab.cluster_processes(host));

    lab.stage("a backup", super::a_backup_has_every_key_and_is_not_restored_onto_their_hosts);
    lab.add_host("spare1", &["kube_control_plane"]);
    lab.keelwright(&["apply", "--yes"]).assert_status(1).assert_mentions("cluster-not-ours");
    lab.remove_host("spare1");

    lab.add_host("spare1", &["kube_node", "add_worker"]);
    lab.keelwright(&["apply", "--yes", "--limit", "add_worker"]).assert_success();
    assert_is_like_its_peer(&lab, "spare1");
    assert_eq!(lab.on("spare1", "readlink /etc/kubernetes/pki"), "/etc/kubernetes/ssl");
    assert_uses_its_peers_proxy(&lab, "spare1");
    let tls = format!(
        "--cacert {ETCD_SSL}/ca.pem --cert {ETCD_SSL}/node-spare1.pem --key {ETCD_SSL}/node-spare1-key.pem"
    );
    lab.on("spare1", &format!("curl -fsS {tls} https://{}:2379/health", lab.address("cp1")));
    assert_eq!(["cp1", "w1"].map(|host| lab.cluster_processes(host)), before);
    lab.apply().assert_mentions("nothing needed changing");

    lab.stage("a removed worker joins again, while its only peer is NotReady", |lab| {
        lab.keelwright(&["remove", "spare1", "--yes", "--keep-inventory"]).assert_success();
        assert_eq!(lab.on("spare1", "find /etc -path '/etc/kubernetes/*' ! -type d"), "");
        lab.on("w1", "rm /etc/cni/net.d/*");
        lab.kubectl(&["wait", "--for=condition=Ready=false", "--timeout=120s", "node/w1"]);
        lab.apply();
        assert_is_like_its_peer(lab, "spare1");
        assert_uses_its_peers_proxy(lab, "spare1");
    });
}

#[track_caller]
fn assert_uses_its_peers_proxy(lab: &Lab, host: &str) {
    let server = lab.on(host, "grep -o 'server: .*' /etc/kubernetes/kubelet.conf");
    assert_eq!(server, "server: https://localhost:6443");
    lab.on(host, "ls /etc/kubernetes/manifests/nginx-proxy.yml");
}
