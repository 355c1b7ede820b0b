//! The tree of groups, and the order of precedence that follows from it.

use super::fault::Fault;
use super::limits;
use super::model::{ALL, Group, GroupId, Layer, Lineage, Model, UNGROUPED};
use crate::finding::Finding;
use crate::hash::{HashMap, IndexSet};

/// Groups that Kubespray fills from others as it starts, so that their `group_vars` apply even where
/// the inventory never names them. Each depends only on those above it.
const IMPLIED: [(&str, &[&str]); 4] = [
    ("kube_control_plane", &["kube-master"]),
    ("kube_node", &["kube-node"]),
    ("calico_rr", &["calico-rr"]),
    ("k8s_cluster", &["kube_control_plane", "kube_node", "calico_rr"]),
];

pub fn implied_by(model: &Model, group: GroupId) -> impl Iterator<Item = GroupId> {
    let sources = IMPLIED.iter().filter(move |(name, _)| *name == &**model.group_name(group));
    sources.flat_map(|(_, sources)| *sources).filter_map(|source| model.groups.get_index_of(*source))
}

/// Hangs every loose group under `all`, sorts out `ungrouped`, and works out depths.
pub fn settle(model: &mut Model) -> Result<(), Finding> {
    for id in UNGROUPED..model.groups.len() {
        if model.groups[id].parents.is_empty() {
            model.groups[id].parents.push(ALL);
            model.groups[ALL].children.insert(id, None);
        }
    }
    let mut done = vec![false; model.groups.len()];
    for id in 0..model.groups.len() {
        measure(model, id, &mut Vec::new(), &mut done)?;
    }
    let mut ungrouped = std::mem::take(&mut model.groups[UNGROUPED].hosts);
    for (id, host) in model.hosts.values_mut().enumerate() {
        if host.groups.iter().any(|group| *group > UNGROUPED) {
            host.groups.retain(|group| *group != UNGROUPED);
        } else if !host.groups.contains(&UNGROUPED) {
            host.groups.push(UNGROUPED);
            ungrouped.insert(id, host.place.clone());
        }
    }
    ungrouped.retain(|id, _| model.hosts[*id].groups.contains(&UNGROUPED));
    model.groups[UNGROUPED].hosts = ungrouped;
    for (name, sources) in IMPLIED {
        if sources.iter().any(|source| model.groups.contains_key(*source)) {
            let implied =
                Group { implied: true, parents: vec![ALL], depth: 1, priority: 1, ..Group::default() };
            model.groups.entry(name.into()).or_insert(implied);
        }
    }
    Ok(())
}

/// A group's depth is its longest way up to `all`. `below` is the way that led here.
fn measure(
    model: &mut Model,
    id: GroupId,
    below: &mut Vec<GroupId>,
    done: &mut [bool],
) -> Result<(), Finding> {
    if done[id] {
        return Ok(());
    }
    if let Some(start) = below.iter().position(|other| *other == id) {
        let ring: Vec<GroupId> = [id].into_iter().chain(below[start..].iter().rev().copied()).collect();
        let names: Vec<&str> = ring.iter().map(|id| &**model.group_name(*id)).collect();
        let places = ring.windows(2).filter_map(|pair| model.groups[pair[0]].children.get(&pair[1])?.clone());
        return Err(Finding::error(
            "inventory-group-cycle",
            format!("a group contains itself: {}", names.join(" → ")),
        )
        .fix("remove one of these groups from the children of the one before it")
        .at(places.max_by_key(|place| place.line)));
    }
    below.push(id);
    for at in 0..model.groups[id].parents.len() {
        let parent = model.groups[id].parents[at];
        if below.len() <= limits::NESTING {
            measure(model, parent, below, done)?;
        }
        model.groups[id].depth = model.groups[id].depth.max(model.groups[parent].depth + 1);
        if model.groups[id].depth.max(below.len()) > limits::NESTING {
            return Err(too_large(model, id, "groups are nested too deeply", limits::NESTING));
        }
    }
    below.pop();
    done[id] = true;
    Ok(())
}

fn too_large(model: &Model, group: GroupId, what: &str, limit: usize) -> Finding {
    Fault::too_large(1, what, limit).unplaced().at(model.groups[group].place.clone())
}

/// These groups and all above them.
pub fn ancestry(model: &Model, groups: impl IntoIterator<Item = GroupId>) -> IndexSet<GroupId> {
    let mut found: IndexSet<GroupId> = groups.into_iter().collect();
    let mut next = 0;
    while let Some(group) = found.get_index(next) {
        found.extend(&model.groups[*group].parents);
        next += 1;
    }
    found
}

/// Gives each host its lineage, once every group has its variables.
pub fn trace(model: &mut Model) -> Result<(), Finding> {
    let mut known: HashMap<Vec<GroupId>, usize> = HashMap::default();
    let mut size = 0;
    for id in 0..model.hosts.len() {
        let direct = &model.hosts[id].groups;
        let at = match known.get(direct) {
            Some(at) => *at,
            None => {
                let lineage = lineage(model, direct);
                size += lineage.layers.len();
                size += lineage.groups.iter().map(|group| model.groups[*group].parents.len()).sum::<usize>();
                if size > limits::ANCESTRY {
                    let group = direct.last().copied().unwrap_or(ALL);
                    return Err(too_large(
                        model,
                        group,
                        "hosts inherit from too many groups and files",
                        limits::ANCESTRY,
                    ));
                }
                known.insert(direct.clone(), model.lineages.len());
                model.lineages.push(lineage);
                model.lineages.len() - 1
            }
        };
        model.hosts[id].lineage = at;
        model.lineages[at].hosts.push(id);
    }
    Ok(())
}

fn lineage(model: &Model, direct: &[GroupId]) -> Lineage {
    let written = ancestry(model, direct.iter().copied());
    let mut groups = written.clone();
    for group in IMPLIED.iter().filter_map(|(name, _)| model.groups.get_index_of(*name)) {
        if implied_by(model, group).any(|source| groups.contains(&source)) {
            groups.extend(ancestry(model, [group]));
        }
    }
    let groups = by_precedence(model, groups);
    Lineage {
        written: by_precedence(model, written),
        layers: layers(model, &groups),
        groups,
        ..Lineage::default()
    }
}

fn by_precedence(model: &Model, groups: IndexSet<GroupId>) -> Vec<GroupId> {
    let mut groups: Vec<GroupId> = groups.into_iter().collect();
    groups.sort_by_key(|id| (model.groups[*id].depth, model.groups[*id].priority, model.group_name(*id)));
    groups
}

/// Weakest first: whatever inventory files say of any group, then `group_vars/all` of every source,
/// then the other `group_vars`, source by source.
pub fn layers(model: &Model, groups: &[GroupId]) -> Vec<(GroupId, Layer)> {
    let inline =
        groups.iter().flat_map(|id| model.groups[*id].inline.iter().map(move |layer| (*id, layer.clone())));
    let mut files: Vec<_> =
        groups.iter().flat_map(|id| model.groups[*id].files.iter().map(move |file| (*id, file))).collect();
    files.sort_by_key(|(id, (source, _))| (*id != ALL, *source));
    inline.chain(files.into_iter().map(|(id, (_, layer))| (id, layer.clone()))).collect()
}
