apiVersion: v1
kind: Namespace
metadata:
  name: agent-spaces
  labels: { pod-security.kubernetes.io/enforce: restricted }
---
apiVersion: v1
kind: Namespace
metadata:
  name: spaces
  labels: { pod-security.kubernetes.io/enforce: restricted }
