//! A cluster laid out as Kubespray does it: certificates in `ssl`, kubelet's own files, a proxy pod on each worker,
//! etcd as a service, its own CoreDNS, and node-local DNS.

use serde_json::json;

use super::{forget_node_settings, init, prepare, run_script, setting, wait_until_settled, with, write};
use crate::support::Lab;

pub const ETCD_SSL: &str = "/etc/ssl/etcd/ssl";
pub const NODE_LOCAL_DNS: &str = "169.254.25.10";
pub const SCHEDULER_CONFIG: &str = "/etc/kubernetes/kubescheduler-config.yaml";

/// `cp1` and `w1`, and a spare host.
pub fn cluster(options: &str) -> Lab {
    let lab = Lab::up(&format!("--control-planes 1 --workers 1 --spare 1 {options}"));
    std::thread::scope(|scope| {
        scope.spawn(|| node(&lab, "w1"));
        node(&lab, "cp1");
        control_plane(&lab);
    });
    dns(&lab);
    worker(&lab);
    wait_until_settled(&lab, &["cp1", "w1"], &["daemonset/nodelocaldns"]);
    for host in ["cp1", "w1"] {
        let entries = format!("search svc.cluster.local\nnameserver {NODE_LOCAL_DNS}\nnameserver 10.77.0.1");
        write(
            &lab,
            host,
            "/etc/resolv.conf",
            &format!("# Ansible entries BEGIN\n{entries}\n# Ansible entries END"),
        );
    }
    forget_node_settings(&lab);
    lab
}

fn node(lab: &Lab, host: &str) {
    prepare(lab, host);
    run_script(lab, host, include_str!("kubespray.sh"), &[&lab.address(host)]);
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": lab.address(host),
        "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/ssl/ca.crt"}},
        "cgroupDriver": "systemd",
        "clusterDNS": [NODE_LOCAL_DNS],
        "clusterDomain": "cluster.local",
        "kubeReserved": {"cpu": "100m", "memory": "256Mi", "pid": "1000"},
        "maxPods": 77,
        "protectKernelDefaults": true,
        "rotateCertificates": true,
        "staticPodPath": "/etc/kubernetes/manifests",
    });
    let config = serde_yaml::to_string(&with(config, lab.variable("kubelet_config_extra_args"))).unwrap();
    write(lab, host, "/etc/kubernetes/kubelet-config.yaml", &config);
}

fn control_plane(lab: &Lab) {
    let api = lab.address("cp1");
    run_script(lab, "cp1", include_str!("etcd.sh"), &[&setting(lab, "etcd_version"), &api]);
    let scheduler = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": "/etc/kubernetes/scheduler.conf"},
    });
    write(lab, "cp1", SCHEDULER_CONFIG, &scheduler.to_string());
    let file = |name: &str| format!("{ETCD_SSL}/{name}.pem");
    let flag = |name: &str, value: &str| json!({"name": name, "value": value});
    let cluster = json!({
        "controlPlaneEndpoint": format!("{api}:6443"),
        "certificatesDir": "/etc/kubernetes/ssl",
        "dns": {"disabled": true},
        "apiServer": {
            "certSANs": ["localhost", "127.0.0.1", "their-name.example"],
            "extraArgs": [flag("apiserver-count", "1"), flag("profiling", "False"), flag("event-ttl", "3h0m0s")],
        },
        "scheduler": {
            "extraArgs": [flag("config", SCHEDULER_CONFIG)],
            "extraVolumes": [{"name": "config", "hostPath": SCHEDULER_CONFIG, "mountPath": SCHEDULER_CONFIG, "readOnly": true}],
        },
        "etcd": {"external": {
            "endpoints": [format!("https://{api}:2379")],
            "caFile": file("ca"), "certFile": file("node-cp1"), "keyFile": file("node-cp1-key"),
        }},
    });
    init(lab, "cp1", cluster);
    lab.on(
        "cp1",
        "export KUBECONFIG=/etc/kubernetes/admin.conf
         local='s,server: .*,server: https://127.0.0.1:6443,'
         kubectl -n kube-system get configmap kube-proxy -o yaml | sed \"$local\" | kubectl replace -f -
         sed -i \"$local\" /etc/kubernetes/{admin,kubelet,controller-manager,scheduler}.conf",
    );
}

/// CoreDNS has another Service than kubeadm gives it, and stands in for the node-local cache too.
fn dns(lab: &Lab) {
    lab.on(
        "cp1",
        &format!(
            "export KUBECONFIG=/etc/kubernetes/admin.conf
             kubeadm init phase addon coredns --kubernetes-version {} --service-cidr 10.96.0.0/16 --print-manifest |
               sed 's/^  name: kube-dns$/  name: coredns/; s/10.96.0.10/10.96.0.3/; /resourceVersion/d' | kubectl create -f -",
            setting(lab, "kube_version")
        ),
    );
    let zone =
        |name: &str, upstream: &str| format!("{name} {{\nbind {NODE_LOCAL_DNS}\nforward . {upstream}\n}}\n");
    let corefile = zone("cluster.local", "10.96.0.3") + &zone(".", "10.77.0.1");
    let start = format!(
        r#"ip address add {NODE_LOCAL_DNS}/32 dev lo; echo "$0" >/dev/shm/Corefile; exec /coredns -conf /dev/shm/Corefile"#
    );
    let labels = json!({"k8s-app": "node-local-dns"});
    lab.create(&json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": "nodelocaldns", "namespace": "kube-system"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {
            "hostNetwork": true,
            "tolerations": [{"operator": "Exists"}],
            "containers": [{
                "name": "node-cache",
                "image": lab.get(&["-n", "kube-system", "deployment/coredns"])["spec"]["template"]["spec"]["containers"][0]["image"],
                "command": ["sh", "-c", start, corefile],
                "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}},
            }],
        }}},
    }));
}

fn worker(lab: &Lab) {
    // The lab has no nginx, so busybox stands in for it, and its configuration is the server's address.
    write(lab, "w1", "/etc/nginx/nginx.conf", &lab.address("cp1"));
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "nginx-proxy", "namespace": "kube-system"}, "spec": {
        "hostNetwork": true,
        "terminationGracePeriodSeconds": 1,
        "containers": [{
            "name": "nginx-proxy",
            "image": "docker.io/library/busybox:latest",
            "command": ["sh", "-c", "exec nc -ll -p 6443 -e nc `cat /etc/nginx/nginx.conf` 6443"],
            "volumeMounts": [{"name": "etc", "mountPath": "/etc/nginx"}],
        }],
        "volumes": [{"name": "etc", "hostPath": {"path": "/etc/nginx"}}],
    }});
    write(lab, "w1", "/etc/kubernetes/manifests/nginx-proxy.yml", &pod.to_string());
    let join = lab
        .on("cp1", "kubeadm token create --print-join-command --kubeconfig /etc/kubernetes/super-admin.conf");
    lab.on("w1", &format!("{join} --ignore-preflight-errors=all"));
    lab.on("w1", "sed -i 's,server: .*,server: https://localhost:6443,' /etc/kubernetes/kubelet.conf; systemctl restart kubelet");
}
