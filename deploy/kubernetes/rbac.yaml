# All that the Kubernetes backend may do, in the one namespace where spaces run. See docs/kubernetes.md.
# Whoever can create pods in a namespace can read its secrets, so keep nothing else there.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: agent-spaces
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: agent-spaces
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, patch, delete]
  # A WebSocket begins with a GET, and newer clusters ask for `create` as well.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # To say why a pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Only with the `storageClass` option.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, get, list, patch, delete]
  # A Job that runs nothing owns each host's pods, and takes them along when it expires.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: agent-spaces
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: agent-spaces
subjects:
  - kind: ServiceAccount
    name: agent-spaces
