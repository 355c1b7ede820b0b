#!/usr/bin/env bash
# Times Keelwright on lab hosts, in turn with its baselines. It judges nothing; docs/performance.md
# has the method. Run it on an idle machine, after `cargo build --release`.
#
#   hosts.sh install        bare 3 + 2 hosts to all Ready, and `apply` with nothing to do
#   hosts.sh slow-link      bare 3 + 7 hosts, with 50 Mbit/s for all SSH from the jump host
#   hosts.sh bytes          what the jump host sends over SSH to install 2 hosts, and 20
#   hosts.sh round-trips    the SSH commands of an install of 3 + 2 and of a join, and each step's seconds
#                           at a round-trip time of 0 and of 200 ms
#   hosts.sh add NODES      one more worker for a cluster of that many nodes
#   hosts.sh upgrade        3 + 2 hosts from 1.33 to 1.34
#   hosts.sh check          23 bare hosts, against `ansible -m setup`
#   hosts.sh doctor         a healthy cluster of 3 + 2, against `check`; then with one worker dead
#   hosts.sh backup         an etcd database of 1 GB, against `etcdctl snapshot save` and `scp`; then its restore
#   hosts.sh fleet          200 bare hosts, within 1,024 open files
#   hosts.sh flood SIZE     the wizard, in tmux, while kubeadm prints that much (1G)
#
# PAIRS sets the number of pairs (3); LOGS names a folder that keeps every run's output.
set -euo pipefail
shopt -s inherit_errexit
root=$(realpath "$(dirname "$0")/../..")
export KEELWRIGHT_LAB=${KEELWRIGHT_LAB:-bench} KEELWRIGHT_BIN=${KEELWRIGHT_BIN:-$root/target/release/keelwright}
export LC_ALL=C.UTF-8 PATH=$root/target/ansible/bin:$PATH
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
pairs=${PAIRS:-3}
work=$(mktemp -d)
logs=$(realpath "${LOGS:-$work}")
trap 'cd /; wizard kill-server 2>/dev/null || true; lab down; rm -rf "$work"' EXIT
# shellcheck source=tests/bench/figures.sh
source "$root/tests/bench/figures.sh"

lab() { "$root/tests/lab/lab" "$@"; }

# Both sides start with the downloads on the jump host, and with no writes of the last run pending.
fresh_lab() {
  cd "$work"
  lab down
  cd "$(dirname "$(lab up "$@")")"
  # It downloads everything, and then finds nobody to confirm.
  lab jump keelwright apply </dev/null >"$logs/warm" 2>&1 || grep -q 'needs a confirmation' "$logs/warm"
  sync
}

# timed FIGURE COMMAND...: runs it on the jump host, and notes the seconds until it has ended.
timed() {
  local figure=$1 log
  log=$logs/${1// /-}-$pair
  began=$EPOCHREALTIME
  lab jump "${@:2}" >"$log" 2>&1 </dev/null || { tail -n 30 "$log" >&2 && return 1; }
  note "$figure" "$(since "$began")"
}

# `apply` goes on to verify, so the moment at which the last node was Ready is read from its events.
timed_apply() {
  local ready
  timed whole keelwright apply --yes --json
  ready=$(jq -rs 'map(select(.phase == "verify" and .step == "node" and .status == "already-done")) | last.time' "$logs/whole-$pair")
  note keelwright "$(since "$began" "$(date -d "$ready" +%s.%N)")"
  note verify "$(since "$(last keelwright)" "$(last whole)")"
}

baseline() { timed script "$root/tests/bench/baseline/run.sh" "$@"; }

install() {
  for pair in $(seq "$pairs"); do
    fresh_lab
    baseline install '10.77.0.11 10.77.0.12 10.77.0.13' '10.77.0.21 10.77.0.22'
    fresh_lab
    timed_apply
    timed 'second apply' keelwright apply --yes
  done
  medians script keelwright verify whole 'second apply'
  ratio keelwright script
  ratio 'second apply' keelwright
}

slow-link() {
  for pair in $(seq "$pairs"); do
    fresh_lab --workers 7 --link ssh:50mbit
    baseline install '10.77.0.11 10.77.0.12 10.77.0.13' "$(echo 10.77.0.{21..27})"
    fresh_lab --workers 7 --link ssh:50mbit
    timed_apply
  done
  medians script keelwright verify whole
  ratio keelwright script
}

ssh_bytes() { lab jump tc -s class show dev lab0 classid 1:1 | awk '$1 == "Sent" { print $2 }'; }

bytes() {
  local hosts before
  for pair in $(seq "$pairs"); do
    for hosts in 2 20; do
      # The limit is only there to count.
      fresh_lab --control-planes 1 --workers $((hosts - 1)) --link ssh:10gbit
      before=$(ssh_bytes)
      timed "$hosts hosts" keelwright apply --yes
      note "MB for $hosts" $((($(ssh_bytes) - before) / 1000000))
    done
  done
  medians 'MB for 2' 'MB for 20'
  ratio 'MB for 20' 'MB for 2'
}

# commands HOST: how often sudo has run each script there since the last call.
commands() {
  echo "== $1"
  lab on "$1" journalctl --cursor-file /run/counted --identifier sudo -o cat |
    sed -n 's/.*COMMAND=.* keelwright-//p' | sort | uniq -c | sort -rn | awk '{ print; all += $1 } END { print all, "in all" }'
}

# steps LOG HOST...: the seconds that each step has taken there.
steps() {
  jq -rs --args 'map(select(.kind == "step" and .status != "pending" and (.host | IN($ARGS.positional[]))))
    | map(.at = (.time[:19] + "Z" | fromdate) + ("0" + .time[19:-1] | tonumber)) | group_by([.host, .phase, .step]) | sort_by(.[0].at)[]
    | select(length > 1) | "\(.[0].host) \(.[0].phase)/\(.[0].step) \((.[-1].at - .[0].at) * 10 | round / 10)"' "${@:2}" <"$1"
}

round-trips() {
  local host delayed
  for pair in 0 200; do
    fresh_lab --spare 1
    delayed=(--waive ssh-option-runs-command
      -e "{ansible_ssh_extra_args: '-o ProxyCommand=\"$root/tests/bench/delay.py %h %p $pair\"'}")
    ((pair)) || delayed=()
    for host in cp1 cp2 w1; do commands "$host" >/dev/null; done
    timed "install at $pair ms" keelwright apply --yes --json "${delayed[@]}"
    for host in cp1 cp2 w1; do commands "$host"; done
    steps "$logs/install-at-$pair-ms-$pair" cp1 w1
    sed -i -e "0,/^  hosts:/s//&\n    spare1: {ansible_host: 10.77.0.71}/" -e "s/^        w1:/&\n        spare1:/" hosts.yaml
    settle
    timed "join at $pair ms" keelwright apply --yes --json "${delayed[@]}"
    for host in cp1 cp2 w1 spare1; do commands "$host"; done
    steps "$logs/join-at-$pair-ms-$pair" spare1
  done
  medians {install,join}' at '{0,200}' ms'
}

# The last run's test pods are gone, its writes are on disk, and the cores are as idle as they get.
settle() {
  local busy=100 before=101
  lab on cp1 kubectl --kubeconfig /etc/kubernetes/admin.conf delete namespaces -l keelwright/test >/dev/null
  sync
  while ((busy < before)); do
    before=$busy
    busy=$(vmstat 3 2 | awk 'END { print 100 - $15 }')
  done
  note 'busy %' "$busy"
}

# So that every run finds a cluster of the same size.
discard() {
  lab stop "$1"
  lab on cp1 kubectl --kubeconfig /etc/kubernetes/admin.conf delete node "$1" >/dev/null
  settle
}

add() {
  local spare
  fresh_lab --workers $(($1 - 3)) --spare $((2 * pairs))
  pair=0 timed cluster keelwright apply --yes
  cp hosts.yaml "$work/hosts.yaml"
  settle
  for pair in $(seq "$pairs"); do
    baseline add 10.77.0.11 "10.77.0.$((69 + 2 * pair))"
    discard "spare$((2 * pair - 1))"
    spare=spare$((2 * pair))
    sed -e "0,/^  hosts:/s//&\n    $spare: {ansible_host: 10.77.0.$((70 + 2 * pair))}/" \
      -e "s/^        w1:/&\n        $spare:/" "$work/hosts.yaml" >hosts.yaml
    timed_apply
    discard "$spare"
  done
  medians cluster 'busy %' script keelwright verify whole
  ratio keelwright script
}

old_cluster() {
  fresh_lab --kube-version 1.33.4 --upgrade-to 1.34.3
  timed cluster keelwright apply --yes
  lab jump keelwright upgrade -e @upgrade.yml </dev/null >"$logs/warm" 2>&1 || grep -q 'needs a confirmation' "$logs/warm"
  settle
}

upgrade() {
  for pair in $(seq "$pairs"); do
    old_cluster
    baseline upgrade 1.34.3 '10.77.0.11 10.77.0.12 10.77.0.13' '10.77.0.21 10.77.0.22'
    old_cluster
    timed keelwright keelwright upgrade -e @upgrade.yml --yes
  done
  medians script keelwright
  ratio keelwright script
}

check() {
  local host python
  fresh_lab --workers 20
  # Ansible needs Python on the hosts. The lab has Debian's at hand, for its test doubles.
  python=$(echo "${KEELWRIGHT_LAB_CACHE:-/var/cache/keelwright-lab}"/python-*/usr | cut -d ' ' -f 1)
  for host in cp{1..3} w{1..20}; do
    tar -c -C "$python" . | lab on "$host" tar -x --skip-old-files -C /usr
  done
  sync
  for pair in $(seq "$pairs"); do
    # Ansible keeps its connections for a minute; each run starts without any, as ours does.
    timed ansible env ANSIBLE_SSH_CONTROL_PATH_DIR="$work/$pair" ansible all -i hosts.yaml -m setup -f 25
    # With no cluster, `status` logs in, gathers the facts, and says so with status 1.
    timed facts bash -c 'keelwright status | grep "no cluster"'
    timed check keelwright check
  done
  medians ansible facts check
  ratio ansible facts
  ratio check ansible
}

doctor() {
  fresh_lab
  pair=0 timed cluster keelwright apply --yes
  settle
  for pair in $(seq "$pairs"); do
    timed check keelwright check
    timed doctor keelwright doctor
  done
  # One that drops every packet is waited for longest.
  lab jump ip neighbour replace 10.77.0.22 lladdr 02:00:00:00:00:01 nud permanent dev "$(lab jump ip -j route get 10.77.0.22 | jq -r '.[0].dev')"
  lab stop w2
  for pair in $(seq "$pairs"); do
    timed 'dead host' bash -c 'keelwright doctor | grep "the host is down"'
    note 'added' "$(since "$(sed -n "${pair}p" "$work/figure doctor")" "$(last 'dead host')")"
  done
  medians check doctor 'dead host' added
  ratio doctor check
}

# with_peak FIGURE COMMAND...
with_peak() {
  timed "$1" /usr/bin/time -o "$work/peak" -f %M "${@:2}"
  note "$1, peak MB" $(($(<"$work/peak") / 1024))
}

backup() {
  # shellcheck disable=SC2016
  local login='-i id_ed25519 -o UserKnownHostsFile=known_hosts -o IdentitiesOnly=yes' etcdctl='sudo env $(grep ^ETCDCTL_ /etc/etcd.env) etcdctl'
  local options=(-e etcd_deployment_type=host --passphrase-file passphrase)
  fresh_lab --control-planes 1 --workers 0
  pair=0 timed cluster keelwright apply --yes "${options[@]:0:2}"
  lab on cp1 bash -ec "head -c 786432 /dev/urandom | base64 -w 0 >/run/value; for key in {1..1024}; do ${etcdctl#sudo} put /filler/\$key </run/value; done" >/dev/null
  echo 'a passphrase for the benchmark' >passphrase
  for pair in $(seq "$pairs"); do
    settle
    timed script bash -ec "ssh $login ops@cp1 '$etcdctl snapshot save /var/tmp/etcd.db && sudo chown ops /var/tmp/etcd.db'; scp $login ops@cp1:/var/tmp/etcd.db ."
    lab on cp1 rm /var/tmp/etcd.db
    rm -f etcd.db cluster.tar.age
    settle
    with_peak backup keelwright backup -o cluster.tar.age "${options[@]}"
  done
  note 'file MB' $(($(stat -c %s cluster.tar.age) >> 20))
  with_peak restore keelwright restore cluster.tar.age --yes "${options[@]}"
  medians 'file MB' script backup 'backup, peak MB' restore 'restore, peak MB'
  ratio backup script
}

fleet() {
  cd "$(dirname "$(lab up --workers 197)")"
  for pair in $(seq "$pairs"); do
    timed check prlimit --nofile=1024 /usr/bin/time -o "$work/peak" -f %M keelwright check
    note 'peak MB' $(($(<"$work/peak") / 1024))
  done
  medians check 'peak MB'
}

wizard() { tmux -S "$work/tmux" "$@"; }

# press KEY TEXT: and waits for the text on the wizard's screen.
press() {
  local until=$((SECONDS + 600))
  [[ -z $1 ]] || wizard send-keys "$1"
  until [[ $(wizard capture-pane -p) == *"$2"* ]]; do
    ((SECONDS < until)) || { wizard capture-pane -p >&2 && return 1; }
    sleep 0.005
  done
}

flood() {
  for pair in $(seq "$pairs"); do
    fresh_lab --control-planes 1 --workers 0
    lab on cp1 install /dev/stdin /usr/local/sbin/kubeadm <<END
#!/bin/sh
if [ "\$2" = --config ]; then seq -f 'line %.0f of a flood, as long as a line of a log usually is' 1e9 | head -c $1; echo; fi >&2
exec /usr/local/bin/kubeadm "\$@"
END
    wizard new-session -d -x 120 -y 40 "$root/tests/lab/lab" jump \
      /usr/bin/time -o "$work/peak" -f %M keelwright -i hosts.yaml
    press '' 'q quit'
    press c reachable
    press 6 'Ready to run'
    press r 'Create cluster'
    press y bootstrap
    press l 'of a flood'
    began=$EPOCHREALTIME
    : >"$work/figure keys"
    while [[ $(wizard capture-pane -p | tail -n 4) == *'of a flood'* ]]; do
      asked=$EPOCHREALTIME
      press '?' '╭ Keys'
      note keys "$(since "$asked")"
      press Escape 'search'
      sleep 0.2
    done
    note 'flood' "$(since "$began")"
    note 'keys pressed' "$(wc -l <"$work/figure keys")"
    note 'slowest key' "$(sort -g "$work/figure keys" | tail -n 1)"
    press Escape 'Succeeded after'
    wizard send-keys q
    while wizard has-session 2>/dev/null; do sleep 0.1; done
    note 'peak MB' $(($(<"$work/peak") / 1024))
  done
  medians flood 'keys pressed' 'slowest key' 'peak MB'
}

case ${1:-}:$# in
  install:1 | slow-link:1 | bytes:1 | round-trips:1 | add:2 | upgrade:1 | check:1 | doctor:1 | backup:1 | fleet:1 | flood:2) "$@" ;;
  *) sed -n '2,/^set /s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
