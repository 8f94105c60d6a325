# What a muster named `muster` needs for `GpuSharing: {admission: true}`, beside the Service in access.yaml.
# Bind it to muster's account. docs/gpu-admission.md says what it allows.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-admission}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [muster]
    verbs: [get, update, delete]
  # RBAC cannot limit `create` to one name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [create]
