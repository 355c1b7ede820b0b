# shellcheck shell=bash
# The line between the jump host and the hosts, which can be made as slow as an office's.

# Hosts are spread over this many queues by their address.
LINK_QUEUES=16

check_link_rate() {
  [[ $1 =~ ^((ssh:)?[1-9][0-9]{0,5}[kmg]bit|off)$ ]] || usage_error "a link takes a rate such as 50mbit or ssh:50mbit, or off"
}

# set_link [ssh:]RATE|off
set_link() {
  check_link_rate "$1"
  jump_process >/dev/null
  if [[ $(in_jump_network tc qdisc show dev lab0 root) == *htb* ]]; then
    in_jump_network tc qdisc delete dev lab0 root
  fi
  [[ $1 == off ]] || link_rules "$1" | in_jump_network tc -batch -
}

# Only packets from the jump host's own address are classified, so what it routes passes at full speed.
# Not every kernel has fq_codel or sfq; htb classes that borrow from one parent are as fair between hosts.
link_rules() {
  local rate=${1#ssh:} bits limit queue class only=''
  [[ $1 != ssh:* ]] || only='match ip protocol 6 0xff match ip dport 22 0xffff'
  bits=$(numfmt --from=si "$(tr kmg KMG <<<"${rate%bit}")")
  # 50 ms of traffic, but room for two of the largest offloaded segments.
  limit=$((bits / 160 > 140000 ? bits / 160 : 140000))
  # A quantum below the largest segment would favour the connection that sends the largest.
  echo "qdisc add dev lab0 root handle 1: htb"
  echo "class add dev lab0 parent 1: classid 1:1 htb rate $rate quantum 65536"
  for ((queue = 0; queue < LINK_QUEUES; queue++)); do
    class=1:$((10 + queue))
    echo "class add dev lab0 parent 1:1 classid $class htb rate $((bits / LINK_QUEUES))bit ceil $rate quantum 65536"
    echo "qdisc add dev lab0 parent $class bfifo limit $limit"
    echo "filter add dev lab0 parent 1: protocol ip prio 1 u32" \
      "match ip src $JUMP/32 $only match u8 $queue $(printf %#x $((LINK_QUEUES - 1))) at 19 flowid $class"
  done
}
