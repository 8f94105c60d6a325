# Lets `muster explain`, `muster queues` and `muster status` reach a muster whose pods run in kube-system with
# the label below. docs/explain.md says who can then see what. The API server calls the admission webhook
# through the same Service.
apiVersion: v1
kind: Service
metadata: {name: muster, namespace: kube-system}
spec:
  selector: {app.kubernetes.io/name: muster}
  ports: [{name: https, port: 10259}]
---
# The proxy carries none of the caller's rights: muster checks each question itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: muster-ask, namespace: kube-system}
rules: [{apiGroups: [""], resources: [services/proxy], resourceNames: ["https:muster:https"], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: muster-ask, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-ask}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}]
---
# Whoever may create a token for this account may see the status page.
apiVersion: v1
kind: ServiceAccount
metadata: {name: muster-viewer, namespace: kube-system}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-viewer}
rules: [{nonResourceURLs: [/metrics], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-viewer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-viewer}
subjects: [{kind: ServiceAccount, name: muster-viewer, namespace: kube-system}]
