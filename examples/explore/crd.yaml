apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sites.example.test
spec:
  group: example.test
  scope: Namespaced
  names: {plural: sites, kind: Site}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                replicas: {type: integer, minimum: 0, default: 1}
            status:
              type: object
              properties:
                replicas: {type: integer}
                observedGeneration: {type: integer}
                updatedAt: {type: string}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: directory, namespace: kube-public}
