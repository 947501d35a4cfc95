operator: python bare_operator.py
setup: [crd.yaml]
steps:
  - apply: blog.yaml
  - patch: site/blog
    with: {spec: {replicas: 2}}
  - patch: site/blog
    with: {spec: {replicas: 3}}
  - delete: site/blog
