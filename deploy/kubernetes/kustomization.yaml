# Replicas of the server in one namespace, and their spaces in another. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespaces.yaml, rbac.yaml, server.yaml]

# Name your own builds of deploy/Dockerfile and guest/Dockerfile.
images:
  - { name: agent-spaces, newName: registry.example.com/agent-spaces, newTag: "1" }
configMapGenerator:
  - name: agent-spaces
    namespace: agent-spaces
    literals:
      - SPACE_IMAGE=registry.example.com/spaces:1
      - 'KUBERNETES_OPTIONS={"namespace": "spaces"}'

# The Role holds where spaces run, so the server cannot make a pod beside its own Secret.
patches:
  - target: { kind: ServiceAccount }
    patch: '[{ "op": "add", "path": "/metadata/namespace", "value": "agent-spaces" }]'
  - target: { kind: Role|RoleBinding }
    patch: '[{ "op": "add", "path": "/metadata/namespace", "value": "spaces" }]'
  - target: { kind: RoleBinding }
    patch: '[{ "op": "add", "path": "/subjects/0/namespace", "value": "agent-spaces" }]'
