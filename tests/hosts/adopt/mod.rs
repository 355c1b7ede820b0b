//! Taking over clusters that were made without Keelwright, and then treating them as any other.

mod kubeadm;
mod kubespray;
mod viya;

use rustix::process::Signal;

use crate::support::{Apply, Lab, Outcome};

/// A lab, and the options that name its inventory.
#[derive(Clone, Copy)]
struct Site<'a> {
    lab: &'a Lab,
    files: &'a [&'a str],
}

impl Site<'_> {
    fn run(&self, words: &[&str]) -> Outcome {
        self.lab.keelwright(&[words, self.files].concat())
    }

    /// `hosts` must be as they were after `words`, and the inventory too.
    fn run_without_a_change(&self, hosts: &[&str], words: &[&str]) -> Outcome {
        let inventory = || {
            self.lab.jump("find . -name .keelwright -prune -o -type f -print0 | sort -z | xargs -0 sha256sum")
        };
        let before = (inventory(), Vec::from_iter(hosts.iter().map(|host| self.lab.files(host))));
        let run = self.run(words);
        assert_eq!(inventory(), before.0);
        hosts.iter().zip(&before.1).for_each(|(host, files)| self.lab.assert_files_unchanged(host, files));
        run
    }

    fn interrupt_adoption(&self, signal: Signal, host: &str, step: &str, words: &str) {
        let mut adoption = Apply::follow(self.lab, &[&["adopt", "--yes", "--json"], self.files].concat());
        adoption.wait_for_progress(host, step, words);
        adoption.signal(signal);
        while adoption.read_event() {}
        assert!(!adoption.story().contains("succeeded"), "{}", adoption.story());
    }

    /// `work` adopts the cluster. A pod on `node` must not notice.
    fn adopt_under_a_workload(&self, node: &str, work: impl FnOnce()) {
        let lab = self.lab;
        let web = lab.start_web_service(node, "ClusterIP");
        let lasting = || {
            let keys =
                lab.on("cp1", "cd /etc/kubernetes/pki/; sha256sum ca.crt ca.key sa.key front-proxy-ca.key");
            (keys, lab.get(&["pod", &web])["status"]["containerStatuses"].take())
        };
        let before = lasting();
        work();
        assert_eq!(lasting(), before);
        self.run(&["plan"]).assert_success().assert_mentions("nothing to change");
        lab.delete_probe(&web);
        lab.kubectl(&["create", "configmap", "precious", "--from-literal=written=beforehand"]);
    }

    /// `spare1` has been listed as a second control plane.
    fn join_the_second_control_plane(&self) {
        self.run(&["apply", "--yes", "--waive", "etcd-member-count"]).assert_success();
        assert_eq!(crate::scale::etcd_members(self.lab, "cp1").len(), 2);
        assert_eq!(self.lab.get(&["node", "spare1"])["status"]["capacity"]["pods"], "77");
    }

    /// The inventory asks for the next minor release.
    fn upgrade(&self) {
        self.run(&["upgrade", "--yes", "--waive", "etcd-member-count"]).assert_success();
        crate::day_two::assert_runs(self.lab, crate::day_two::NEW, &[]);
    }

    /// `rest` begins with the second control plane.
    fn remove_the_first_control_plane(&self, name: &str, rest: &[&str]) {
        let lab = self.lab;
        self.run(&["remove", name, "--yes"]).assert_success();
        assert_eq!(lab.on("cp1", "set +e; pgrep -l '^(kube|etcd)'; find /etc/kubernetes /etc/ssl/etcd -name '*key*' 2>/dev/null; true"), "");
        lab.stop("cp1");
        lab.wait_for_ready_nodes(rest);
        assert_eq!(crate::scale::etcd_members(lab, rest[0]).len(), 1);
        assert_eq!(lab.get(&["configmap", "precious"])["data"]["written"], "beforehand");
        lab.assert_pod_reaches_service(rest[rest.len() - 1], rest[0]);
        self.run(&["plan"]).assert_success().assert_mentions("nothing to change");
    }
}
