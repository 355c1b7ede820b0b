//! Edits to many hosts at once.

use std::path::Path;

use crate::edit::{Edit, Scope};
use crate::inventory::Workspace;

const LAYOUTS: [(&str, &str); 7] = [
    ("hosts.ini", "[all]\nw1 a=1\nw2 a=2 # two\nw3:2222\nw4\n\n[web]\nw1\nw2\nw3\nw4\n"),
    ("hosts.ini", "[web]\nw1\nw2 a=2\nw3 a=3\nw4 a=4"),
    ("hosts.ini", "w1\nw2\n[web]\nw[1:4] a=1\n"),
    (
        "hosts.yaml",
        "all:\n  hosts:\n    w1:\n      a: 1\n    w2: {a: 2}\n    w3:\n    w4:\nweb:\n  hosts:\n    w1:\n    w2: {b: 1}\n    w3:\n    w4:\n",
    ),
    ("hosts.yaml", "web:\n  hosts:\n    w1:\n      a: 1 # one\n    w2:\n      a: 2\n    w3:\n    w4:\n"),
    ("hosts.yaml", "all:\n  hosts:\nweb:\n  hosts: {w1: {a: 1}, w2: {a: 2}, w3: , w4: }\n"),
    ("hosts.json", r#"{"web": {"hosts": {"w1": {"a": 1}, "w2": {"a": 2}, "w3": {}, "w4": {}}}}"#),
];

#[test]
fn edits_made_together_write_what_they_write_in_turn() {
    let kinds: [fn(String) -> Edit; 5] = [
        |host| Edit::SetVar { scope: Scope::Host(host), name: "a".into(), value: "new".into() },
        |host| Edit::UnsetVar { scope: Scope::Host(host), name: "a".into() },
        |from| Edit::RenameHost { to: format!("{from}x"), from },
        |name| Edit::RemoveHost { name },
        |host| Edit::RemoveFromGroup { host, group: "web".into() },
    ];
    for (file, text) in LAYOUTS {
        for kind in kinds {
            for chosen in 1..16 {
                let hosts = (0..4).filter(|n| chosen & (1 << n) != 0).map(|n| format!("w{}", n + 1));
                let edits: Vec<Edit> = hosts.map(kind).collect();
                let mut together = Workspace::from_texts(&[(file, text)]);
                let mut in_turn = together.clone();
                together.apply(&edits).unwrap();
                edits.chunks(1).for_each(|edit| in_turn.apply(edit).unwrap());
                assert_eq!(
                    together.text(Path::new(file)),
                    in_turn.text(Path::new(file)),
                    "{edits:?} in\n{text}"
                );
            }
        }
    }
}

#[test]
fn one_refused_edit_among_many_changes_nothing() {
    let (file, text) = LAYOUTS[0];
    let mut workspace = Workspace::from_texts(&[(file, text)]);
    let edits = ["w1", "w2", "w9", "w3"].map(|name| Edit::RemoveHost { name: name.into() });
    assert!(workspace.apply(&edits).unwrap_err().message.contains("w9"));
    assert_eq!(workspace.text(Path::new(file)), Some(text));
}
