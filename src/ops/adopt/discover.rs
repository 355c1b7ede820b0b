//! The hosts of a new inventory, from the cluster that one of them leads to.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::checks::adoption::refusal;
use crate::edit::Edit;
use crate::facts::health::Member;
use crate::finding::Finding;
use crate::inventory::Workspace;
use crate::kube::{CONTROL_PLANE, Node};
use crate::ops::Session;
use crate::spec::{Access, Role, setting};

/// Fills `new`, an empty inventory, with the hosts that those of the session's lead to, and the way to log in there.
pub async fn discover_hosts(session: &Session, mut new: Workspace) -> Result<Workspace, Vec<Finding>> {
    let exam = session.discover().await?;
    let Some(first) = exam.members.iter().find(|member| member.health.is_ok()) else {
        let silent = exam.members.iter().filter_map(|it| Some(it.health.as_ref().err()?.finding(&it.host)));
        return Err(silent.collect());
    };
    if exam.nodes().is_empty() {
        let finding = refusal("no API server answers on the given host").host(&first.host.name);
        return Err(vec![finding.fix("give the address of a working control plane")]);
    }
    let variables = serde_yaml::to_string(&access_variables(&first.host.access)).unwrap_or_default();
    if variables.trim() != "{}" {
        let path = Path::new("group_vars/all.yml");
        new.set_text(path, format!("{}{variables}", new.text(path).unwrap_or_default()));
    }
    let mut members: Vec<&Member> = exam.members.iter().filter(|member| !member.doubtful).collect();
    members.sort_by_key(|member| &member.host.name);
    let node_of = |member: &Member| exam.nodes().iter().find(|node| node.name() == member.node_name);
    let edits: Vec<Edit> = members.into_iter().map(|member| listing(member, node_of(member))).collect();
    new.apply(&edits).map_err(|finding| vec![finding])?;
    Ok(new)
}

/// Never a password.
fn access_variables(access: &Access) -> Map<String, Value> {
    let key =
        access.private_key.as_ref().map(|path| std::path::absolute(path).unwrap_or_else(|_| path.clone()));
    let options =
        shlex::try_join(access.ssh_args.iter().map(String::as_str)).ok().filter(|it| !it.is_empty());
    let variables = [
        (setting::ANSIBLE_USER, json!(access.user)),
        (setting::ANSIBLE_PORT, json!(access.port)),
        (setting::ANSIBLE_SSH_PRIVATE_KEY_FILE, json!(key)),
        (setting::ANSIBLE_SSH_COMMON_ARGS, json!(options)),
    ];
    variables
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(row, value)| (row.name.to_owned(), value))
        .collect()
}

fn listing(member: &Member, node: Option<&Node>) -> Edit {
    let roles = [
        (Role::ControlPlane, node.is_some_and(Node::is_control_plane)),
        (Role::Worker, node.is_some_and(|node| !node.is_control_plane() || !node.has_taint(CONTROL_PLANE))),
        (Role::Etcd, node.is_none() || member.health.as_ref().is_ok_and(|health| health.etcd.is_some())),
    ];
    let groups = roles.into_iter().filter(|(_, has)| *has).map(|(role, _)| role.groups()[0].to_owned());
    let mut vars = vec![(setting::ANSIBLE_HOST.name.to_owned(), json!(member.host.access.address))];
    vars.extend(member.address.map(|ip| (setting::IP.name.to_owned(), json!(ip))));
    Edit::AddHost { name: member.host.name.clone(), groups: groups.collect(), vars }
}
