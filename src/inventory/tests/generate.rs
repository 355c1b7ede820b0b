//! Seeded inventories and edits, rich in what is easy to get wrong.

use serde_json::{Value, json};

use crate::edit::{Edit, Scope};
use crate::inventory::Inventory;

const GROUPS: [&str; 6] = ["site", "k8s_cluster", "kube_control_plane", "kube-node", "etcd", "Zone_b"];
const HOSTS: [&str; 12] = [
    "a",
    "b.example.com",
    "n2",
    "n[1:4]",
    "m[08:11:2]",
    "r[a:c]x[1:2]",
    "192.0.2.[7:9]",
    "192.0.2.8",
    "p:2222",
    "q[1:2]:22",
    "2001:db8::1",
    "[2001:db8::2]:22",
];
const NAMES: [&str; 5] = ["v", "w", "x", "y", "ansible_port"];

/// One a line. Each is as valid after a host's `name=` as in a `:vars` section.
const INI_VALUES: &str = include_str!("values.ini.txt");
/// One a line, with `\n` for a new line. Each is valid after `name: `.
const YAML_VALUES: &str = include_str!("values.yml.txt");

/// SplitMix64, so that a seed means the same for ever.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, n: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((z ^ (z >> 31)) % n as u64) as usize
    }

    pub fn one_in(&mut self, n: usize) -> bool {
        self.below(n) == 0
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    fn some<'a>(&mut self, items: &[&'a str], one_in: usize) -> Vec<&'a str> {
        let mut chosen: Vec<&str> = items.iter().copied().filter(|_| self.one_in(one_in)).collect();
        let turn = self.below(chosen.len().max(1));
        chosen.rotate_left(turn);
        chosen
    }

    fn line_of(&mut self, text: &'static str) -> &'static str {
        self.pick(&text.lines().collect::<Vec<_>>())
    }

    fn comment(&mut self) -> &'static str {
        self.pick(&["", "", "  ", " # né: [x] 'y"])
    }

    /// The files of one folder, the inventory first.
    pub fn folder(&mut self) -> Vec<(String, String)> {
        let mut files = vec![match self.one_in(2) {
            true => (self.pick(&["hosts.ini", "hosts"]).to_owned(), self.ini()),
            false => (self.pick(&["hosts.yml", "hosts"]).to_owned(), self.yaml()),
        }];
        let groups = self
            .some(&[&["all"], &GROUPS[..]].concat(), 3)
            .into_iter()
            .map(|name| format!("group_vars/{name}"));
        let hosts =
            self.some(&["a", "b.example.com", "n2"], 4).into_iter().map(|name| format!("host_vars/{name}"));
        for owner in groups.chain(hosts) {
            for ending in
                self.pick(&[&[".yml"][..], &[""], &[".yaml", ".json"], &["/b.yml", "/a/z", "/c.txt", ".yml"]])
            {
                files.push((
                    owner.clone() + ending,
                    self.pick(&["", "---\n", "# keep\n"]).to_owned() + &self.yaml_vars(0, 2),
                ));
            }
        }
        for (_, text) in &mut files {
            match self.below(5) {
                0 => *text = text.replace('\n', "\r\n"),
                1 => *text = text.trim_end().to_owned(),
                _ => {}
            }
        }
        files
    }

    /// A child always comes later in `GROUPS` than its parent, so there are no cycles.
    fn ini(&mut self) -> String {
        let mut text = format!("; keep\n{}", self.ini_hosts(8));
        for group in self.some(&[&["all"], &GROUPS[..]].concat(), 1) {
            let later = GROUPS.iter().position(|other| *other == group).map_or(0, |at| at + 1);
            text += &format!("\n[{group}]{}\n{}", self.comment(), self.ini_hosts(5));
            if self.one_in(2) {
                text += &format!("# keep\n[{group}:children]\n");
                for child in self.some(&GROUPS[later..], 3) {
                    text += &format!("{child}{}\n", self.comment());
                }
            }
            if self.one_in(2) {
                text += &format!("[{group}:vars]\n{}", self.pick(&["", "", "ansible_group_priority=5\n"]));
                for name in self.some(&NAMES, 2) {
                    text += &format!(
                        "{name}{}{}{}\n",
                        self.pick(&["=", " = "]),
                        self.line_of(INI_VALUES),
                        self.comment()
                    );
                }
            }
        }
        text
    }

    fn ini_hosts(&mut self, one_in: usize) -> String {
        let mut text = String::new();
        for host in self.some(&HOSTS, one_in) {
            text.extend([self.pick(&["", "", "  "]), host]);
            for name in self.some(&NAMES, 4) {
                text += &format!("{}{name}={}", self.pick(&[" ", "\t", "   "]), self.line_of(INI_VALUES));
            }
            // Ansible takes any line from `[` to `]` for a section's title.
            text.extend([if host.starts_with('[') { " #" } else { self.comment() }, "\n"]);
        }
        text
    }

    fn yaml(&mut self) -> String {
        let step = self.pick(&[2, 4]);
        let mut text = "# keep\n".to_owned() + &self.yaml_group("all", 0, 0, step);
        if self.one_in(2) {
            text += &self.yaml_group(GROUPS[2], 3, 0, step);
        }
        text
    }

    fn yaml_group(&mut self, name: &str, later: usize, indent: usize, step: usize) -> String {
        let pad = |levels: usize| " ".repeat(indent + levels * step);
        let mut text = format!("{}{name}:{}\n", pad(0), self.comment());
        if self.one_in(6) {
            let hosts = self
                .some(&HOSTS, 4)
                .into_iter()
                .map(|host| format!("\"{host}\"{}", self.pick(&["", ": ", ": {x: 1}"])));
            text += &format!("{}hosts: {{{} }}\n", pad(1), hosts.collect::<Vec<_>>().join(", "));
        } else if !self.one_in(4) {
            text += &format!("{}hosts:\n", pad(1));
            for host in self.some(&HOSTS, 5) {
                let quote = if host.starts_with('[') { "'" } else { "" };
                text += &format!(
                    "{}{quote}{host}{quote}:{}\n{}",
                    pad(2),
                    self.comment(),
                    self.yaml_vars(pad(3).len(), 4)
                );
            }
        }
        if self.one_in(2) {
            text += &format!("{}vars:\n{}", pad(1), self.yaml_vars(pad(2).len(), 2));
        }
        if !self.one_in(4) {
            text += &format!("# keep\n{}children:\n", pad(1));
            for child in (later..GROUPS.len()).filter(|_| self.one_in(3)).collect::<Vec<_>>() {
                text += &self.yaml_group(GROUPS[child], child + 1, pad(2).len(), step);
            }
        }
        text
    }

    fn yaml_vars(&mut self, indent: usize, one_in: usize) -> String {
        let (mut text, pad) = (String::new(), " ".repeat(indent));
        for name in self.some(&NAMES, one_in) {
            let anchor = format!("k{}", self.below(1 << 40));
            let value =
                self.line_of(YAML_VALUES).replace("ANCHOR", &anchor).replace(r"\n", &format!("\n{pad}"));
            text += &format!("{pad}{name}{}{value}{}\n", self.pick(&[": ", "  :  "]), self.comment());
        }
        text
    }

    fn value(&mut self, depth: usize) -> Value {
        match self.below(if depth == 0 { 3 } else { 5 }) {
            0 => self.pick(&[
                json!(null),
                json!(true),
                json!(-7),
                json!(1.5),
                json!(1e21),
                json!(1),
                json!("a"),
            ]),
            1 | 2 => {
                let values = self.pick(&[INI_VALUES, YAML_VALUES]);
                let odd =
                    self.pick(&["", "", "", "", " ", "\t", "\u{85}", "\u{2028}", "日本", "\\", ":", "j"]);
                (self.line_of(values).replace(r"\n", "\n").replace('{', "(") + odd).into()
            }
            3 => (0..self.below(4)).map(|_| self.value(depth - 1)).collect(),
            _ => self
                .some(&["a", "b", "on", "k.io/x", "1"], 2)
                .into_iter()
                .map(|key| (key, self.value(depth - 1)))
                .collect(),
        }
    }

    pub fn edit(&mut self, inventory: &Inventory) -> Edit {
        let name = format!("new{}", self.below(1 << 30));
        let hosts: Vec<&str> = inventory.hosts().collect();
        if hosts.is_empty() || self.one_in(8) {
            let groups = self.some(&GROUPS, 3).into_iter().map(String::from).collect();
            return Edit::AddHost { name, groups, vars: vec![("x".into(), self.value(1))] };
        }
        let host = self.pick(&hosts).to_owned();
        let group = self.pick(&inventory.host_groups(&host)).to_owned();
        let scope = self.pick(&[Scope::Cluster, Scope::Host(host.clone()), Scope::Group(group.clone())]);
        match self.below(11) {
            0 => Edit::RenameHost { from: host, to: name },
            1 => Edit::RemoveHost { name: host },
            2 => Edit::AddToGroup { host, group: self.pick(&GROUPS).into() },
            3 => Edit::RemoveFromGroup { host, group },
            4 => Edit::AddChildGroup { parent: name, child: group },
            5 | 6 => Edit::UnsetVar { scope, name: self.pick(&NAMES).into() },
            _ => Edit::SetVar { scope, name: self.pick(&NAMES).into(), value: self.value(2) },
        }
    }
}
