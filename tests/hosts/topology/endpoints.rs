//! The endpoints that need no VIP. With etcd elsewhere, two control planes are enough to lose one.

use serde_json::json;

use crate::support::{Lab, wait_for};

/// A pod starts only if the worker's kubelet still reaches an API server.
fn assert_worker_is_served(lab: &Lab) {
    wait_for("the other API server to be found", 45, || {
        lab.try_kubectl(&["get", "nodes", "--request-timeout=3s"]).result()
    });
    lab.start_pod("w1", "exec sleep 600");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn an_external_balancer_set_up_as_printed_outlives_a_control_plane() {
    let lab = Lab::up("--control-planes 2 --workers 1 --spare 2");
    lab.add_host("spare1", &[]);
    lab.set_group("etcd", &["spare1"]);
    lab.remove_variable("keelwright_endpoint_mode");
    lab.set_variable("loadbalancer_apiserver", json!({"address": lab.address("spare2"), "port": 7443}));
    lab.set_variable("apiserver_loadbalancer_domain_name", "in-no-dns.lab.test");
    lab.set_variable("keelwright_write_hosts_file", true);

    let configuration = lab.keelwright(&["haproxy-config"]).output();
    lab.install_packages("spare2", "haproxy");
    lab.on(
        "spare2",
        &format!("cat >/etc/haproxy/haproxy.cfg <<'END'\n{configuration}\nEND\nsystemctl restart haproxy"),
    );
    lab.apply();
    assert!(
        lab.on("w1", "grep server: /etc/kubernetes/kubelet.conf")
            .ends_with("https://in-no-dns.lab.test:7443")
    );
    lab.on("cp2", "cmp /etc/ssl/etcd/ssl/node-cp2.pem /etc/kubernetes/pki/apiserver-etcd-client.crt");

    lab.stop("cp1");
    assert_worker_is_served(&lab);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_proxy_on_each_node_outlives_a_control_plane() {
    let lab = Lab::up("--control-planes 2 --workers 1");
    lab.set_group("etcd", &["w1"]);
    lab.remove_variable("keelwright_endpoint_mode");
    lab.remove_variable("loadbalancer_apiserver");
    lab.apply();
    assert!(lab.on("w1", "grep server: /etc/kubernetes/kubelet.conf").contains("https://127.0.0.1:"));

    lab.stop("cp1");
    assert_worker_is_served(&lab);
}
