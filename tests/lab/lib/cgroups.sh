# shellcheck shell=bash
# Every process of a lab is in a cgroup below the lab's own. That is how a host gets a cgroup tree for
# its systemd, and how `down` finds everything without trusting a process id in a file.

cgroup_v2_only() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# Prints "MOUNT_POINT CONTROLLERS PATH" for each hierarchy, where PATH is this process's cgroup.
cgroup_hierarchies() {
  awk 'NR == FNR { split($0, part, ":"); path[part[2]] = substr($0, length(part[1] part[2]) + 3); next }
    $2 !~ "^/sys/fs/cgroup" { next }
    $3 == "cgroup2" { print $2, "v2", path[""] }
    $3 == "cgroup" { for (c in path) if (c != "" && index("," $4 ",", "," c ",")) print $2, c, path[c] }' \
    /proc/self/cgroup /proc/self/mounts
}

# Makes the lab's cgroup in each hierarchy, and lists them in $LAB/cgroups.
create_lab_cgroups() {
  local mount own group
  while read -r mount _ own; do
    # In version 2, a cgroup that holds processes, as the caller's does, cannot hand controllers down.
    if cgroup_v2_only; then own=/; fi
    group=$mount${own%/}/keelwright-lab-$LAB_NAME
    echo "$group" >>"$LAB/cgroups"
    create_cgroup "$group"
    # By default the whole lab would weigh as much as one busy process beside it, and miss its time-outs.
    if [[ -e $group/cpu.shares ]]; then echo 8192 >"$group/cpu.shares"; fi
  done < <(cgroup_hierarchies)
}

create_cgroup() {
  local group=$1 parent=${1%/*} file controller
  mkdir -p "$group"
  if cgroup_v2_only; then
    for controller in $(<"$parent/cgroup.controllers"); do
      echo "+$controller" >"$parent/cgroup.subtree_control"
    done
  else
    for file in cpuset.cpus cpuset.mems; do
      if [[ -e $group/$file && -z $(<"$group/$file") ]]; then echo "$(<"$parent/$file")" >"$group/$file"; fi
    done
  fi
}

# join_cgroups MEMBER: moves this shell to the cgroups of a host, or of `jump`.
join_cgroups() {
  local group
  while read -r group; do
    group+=/$1
    [[ -d $group ]] || create_cgroup "$group"
    # Once a host's systemd runs, only the leaves of its version 2 tree may hold processes.
    if [[ -d $group/init.scope ]]; then group+=/init.scope; fi
    echo "$BASHPID" >"$group/cgroup.procs"
  done <"$LAB/cgroups"
}

# Prints the lab's cgroups, or those of one MEMBER, that still exist.
existing_cgroups() {
  local group
  [[ -e $LAB/cgroups ]] || return 0
  while read -r group; do
    if [[ -d $group/${1:-} ]]; then echo "$group/${1:-}"; fi
  done <"$LAB/cgroups"
}

# Kills what is in the given cgroups, and succeeds once they are gone.
kill_cgroups() {
  local processes group
  # Processes and cgroups vanish while we look, so only the last test counts.
  mapfile -t processes < <(find "$@" -name cgroup.procs -exec cat {} + 2>/dev/null | sort -u | grep -vx 0)
  if ((${#processes[@]})); then kill -KILL "${processes[@]}" 2>/dev/null || true; fi
  find "$@" -depth -type d -delete 2>/dev/null || true
  for group; do [[ ! -d $group ]] || return 1; done
}

# remove_cgroups [MEMBER]
remove_cgroups() {
  local groups
  mapfile -t groups < <(existing_cgroups "$@")
  ((${#groups[@]})) || return 0
  wait_until 120 "the processes of ${1:-the lab} to end" kill_cgroups "${groups[@]}"
}

# Prints the process that holds MEMBER's namespaces; fails if it is not running.
member_process() {
  local file=$LAB/run/$1.pid process
  [[ -s $file ]] || return 1
  process=$(<"$file")
  grep -qsE "/keelwright-lab-$LAB_NAME/$1(/|\$)" "/proc/$process/cgroup" && [[ -e /proc/$process/ns/net ]] &&
    echo "$process"
}
