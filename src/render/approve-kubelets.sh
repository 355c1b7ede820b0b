# shellcheck shell=bash
# Written by Keelwright. Approves each pending request for a kubelet's serving certificate that comes from the node
# itself, and is exactly what the ConfigMap keelwright-kubelet-requests expects of that node.
set -euo pipefail
export PATH=/usr/local/bin:/usr/bin:/bin LC_ALL=C

api() {
    kubectl --kubeconfig /etc/kubernetes/admin.conf --cache-dir /run/keelwright-kubectl --request-timeout 20s "$@"
}

pending=$(api get csr --field-selector spec.signerName=kubernetes.io/kubelet-serving -o go-template --template \
    '{{range .items}}{{if not .status.conditions}}{{urlquery .metadata.name}} {{urlquery .spec.username}} {{.spec.request}}{{"\n"}}{{end}}{{end}}')
[[ $pending ]] || exit 0

declare -A patterns
while read -r node pattern; do
    patterns[system%3Anode%3A$node]=$pattern
done < <(
    # shellcheck disable=SC2016
    api get configmap -n kube-system keelwright-kubelet-requests -o go-template --template \
        '{{range $node, $pattern := .data}}{{$node}} {{$pattern}}{{"\n"}}{{end}}'
)

one_block=$'^-----BEGIN CERTIFICATE REQUEST-----\n([A-Za-z0-9+/=\n]+)\n-----END CERTIFICATE REQUEST-----$'
while read -r name user request; do
    pattern=${patterns[$user]:-}
    if [[ $pattern && $name =~ ^[a-z][a-z0-9-]*$ && $(base64 -d <<<"$request") =~ $one_block ]] &&
        [[ $(base64 -d <<<"${BASH_REMATCH[1]}" | od -An -v -tx1 | tr -d ' \n') =~ $pattern ]]; then
        api certificate approve "$name"
    else
        echo "left pending: $name is not the request that ${user//%3A/:} should make"
    fi
done <<<"$pending"
