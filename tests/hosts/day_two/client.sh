# shellcheck shell=bash
# client.sh 'URL...' CURL_OPTION...: asks until its input closes, and prints the time of each answer, and of each failure with its reason.
# Like a load balancer, it stays with one URL until that fails.
read -ra urls <<<"$1"
at=0
while read -rt 0.1 || (($? > 128)); do
  if why=$(curl -fs -o /dev/null -w '%{errormsg} (TCP %{time_connect}, TLS %{time_appconnect})' "${@:2}" "${urls[at]}"); then
    echo "$EPOCHREALTIME"
  else
    echo "$EPOCHREALTIME ${urls[at]}: $why"
    at=$(((at + 1) % ${#urls[@]}))
  fi
done
