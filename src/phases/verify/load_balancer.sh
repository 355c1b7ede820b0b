# shellcheck shell=bash
# load_balancer.sh ADDRESS: prints what answers on port 80 there. Hosts need not have curl.
# shellcheck disable=SC2016
timeout "$(scaled 3)" bash -c 'exec 3<>"/dev/tcp/$1/80" && printf "GET / HTTP/1.0\r\n\r\n" >&3 && tail -n 1 <&3' ask "$1"
