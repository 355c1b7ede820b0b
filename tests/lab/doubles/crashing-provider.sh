#!/bin/sh
# A test double for the faulty kube-vip-cloud-provider v0.0.9, which was built without a version.
cat >&2 <<'END'
panic: version string "" doesn't match expected regular expression: "^v(\d+\.\d+\.\d+)"

goroutine 1 [running]:
k8s.io/component-base/metrics.parseVersion(...)
main.main()
END
exit 2
