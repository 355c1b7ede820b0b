# shellcheck shell=bash disable=SC2154
# helm.sh receive VALUES | run NAMESPACE ARGUMENT... | stop
# The values may hold secrets, so they lie on a tmpfs, and only until Helm has ended.
work=/run/keelwright-helm

case $1 in
receive)
    rm -rf "$work"
    install -d -m 700 "$work"
    receive >"$work/chart.tgz"
    rm "$upload"
    printf %s "$2" >"$work/values.json"
    ;;
run)
    install -d -m 700 "$work"
    cd "$work" || exit
    trap 'rm -rf "$work"' EXIT
    server=https://$(manifest_flag kube-apiserver advertise-address):$(manifest_flag kube-apiserver secure-port)
    # A chart's notes, on standard output, may hold secrets.
    HOME=$work /usr/local/lib/keelwright/helm/helm --kubeconfig /etc/kubernetes/admin.conf --kube-apiserver "$server" \
        --kube-tls-server-name kubernetes --namespace "${@:2}" >/dev/null &
    echo $! >"$work/pid"
    wait $!
    ;;
stop) kill "$(<"$work/pid")" 2>/dev/null || true ;;
esac
