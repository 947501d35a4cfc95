# One valid object of each stored kind, with as many fields set as is practical.
apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: {app: web, shop.test/tier: front}
  annotations: {note: anything at all}
  finalizers: [shop.test/hold]
  ownerReferences: [{apiVersion: shop.test/v1, kind: Owner, name: o, uid: "1", controller: true}]
spec:
  schedulerName: nobody
  automountServiceAccountToken: false
  restartPolicy: OnFailure
  activeDeadlineSeconds: 100
  terminationGracePeriodSeconds: 20
  hostname: web
  subdomain: shop
  nodeSelector: {disk: ssd}
  imagePullSecrets: [{name: pull}]
  readinessGates: [{conditionType: shop.test/warm}]
  schedulingGates: [{name: shop.test/wait}]
  hostAliases: [{ip: 10.0.0.1, hostnames: [db]}]
  dnsPolicy: None
  dnsConfig: {nameservers: [10.0.0.2], searches: [shop.test], options: [{name: ndots, value: "2"}]}
  os: {name: linux}
  securityContext:
    runAsUser: 1000
    fsGroup: 5
    fsGroupChangePolicy: Always
    supplementalGroups: [4]
    sysctls: [{name: net.core.somaxconn, value: "9"}]
    seccompProfile: {type: Localhost, localhostProfile: mine.json}
  tolerations:
  - {key: spot, operator: Equal, value: "yes", effect: NoExecute, tolerationSeconds: 5}
  - {operator: Exists}
  topologySpreadConstraints:
  - {maxSkew: 1, minDomains: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {a: b}}}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions: [{key: zone, operator: In, values: [a]}]
          matchFields: [{key: metadata.name, operator: NotIn, values: [n1]}]
      preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 5, preference: {matchExpressions: [{key: cores, operator: Gt, values: ["2"]}]}}
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: zone
        namespaces: [other]
        matchLabelKeys: [app]
        labelSelector: {matchExpressions: [{key: tier, operator: Exists}]}
  initContainers:
  - {name: sidecar, image: "registry.test:5000/log", restartPolicy: Always, startupProbe: {grpc: {port: 9}}}
  containers:
  - name: app
    image: shop:1
    command: [sh]
    args: [-c, "true"]
    ports: [{name: http, containerPort: 80, hostPort: 8080}, {containerPort: 53, protocol: UDP}]
    envFrom: [{prefix: X_, configMapRef: {name: settings}}]
    env:
    - {name: PLAIN, value: "1"}
    - {name: FIELD, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
    - {name: LIMIT, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}
    - {name: SECRET, valueFrom: {secretKeyRef: {name: login, key: user, optional: true}}}
    resources: {limits: {cpu: 0.5, memory: 1024Mi, shop.test/gpu: 1}, requests: {cpu: 100m}}
    resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
    volumeMounts: [{name: scratch, mountPath: /tmp, subPath: a}, {name: settings, mountPath: /etc/app, readOnly: true}]
    livenessProbe: {httpGet: {port: http, httpHeaders: [{name: X-A, value: b}]}, periodSeconds: 3}
    readinessProbe: {tcpSocket: {port: 80}, successThreshold: 2}
    lifecycle: {postStart: {exec: {command: ["true"]}}, preStop: {sleep: {seconds: 2}}}
    securityContext: {allowPrivilegeEscalation: false, runAsGroup: 0, capabilities: {drop: [ALL]}}
  volumes:
  - {name: scratch, emptyDir: {sizeLimit: 1Gi}}
  - {name: settings, configMap: {name: settings, items: [{key: a, path: b, mode: 256}]}}
  - {name: login, secret: {secretName: login}}
  - {name: host, hostPath: {path: /srv, type: Directory}}
  - {name: data, persistentVolumeClaim: {claimName: data}}
  - {name: facts, downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}
  - {name: mixed, projected: {sources: [{serviceAccountToken: {path: token}}, {secret: {name: login}}]}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: web}
template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: shop}]}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: web}
spec: {replicas: 0, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "shop:1"}]}}}
---
apiVersion: v1
kind: Node
metadata: {name: n1.shop.test, labels: {node-role.kubernetes.io/edge: ""}}
spec: {podCIDR: 10.1.0.0/24, unschedulable: true, providerID: p, taints: [{key: a, value: b, effect: NoSchedule}]}
status:
  capacity: {cpu: 4, memory: 8Gi, pods: 110}
  addresses: [{type: InternalIP, address: 10.0.0.5}]
  conditions: [{type: Ready, status: "True", lastHeartbeatTime: "2025-01-02T04:04:05+01:00"}]
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: v1
kind: Namespace
metadata: {name: sample}
spec: {finalizers: [shop.test/hold]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {mode: fast, empty: ""}
binaryData: {blob: AAE=}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
type: kubernetes.io/tls
immutable: true
data: {tls.crt: eA==}
stringData: {tls.key: z}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: robot}
secrets: [{name: login, namespace: x}]
imagePullSecrets: [{name: pull}]
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  clusterIP: None
  selector: {app: web}
  sessionAffinity: ClientIP
  ports: [{name: http, port: 80, targetPort: web, appProtocol: http}, {name: dns, port: 53, protocol: UDP}]
---
apiVersion: v1
kind: Service
metadata: {name: elsewhere}
spec: {type: ExternalName, externalName: shop.test}
---
apiVersion: v1
kind: Endpoints
metadata: {name: manual}
subsets: [{addresses: [{ip: 10.0.0.1, hostname: a, nodeName: n1}], ports: [{name: http, port: 80}]}]
---
apiVersion: v1
kind: Event
metadata: {name: web.1}
involvedObject: {kind: Pod, namespace: samples, name: web}
reason: Slow
message: it is slow
type: Warning
count: 2
source: {component: shop, host: n1}
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: web.2}
regarding: {kind: Pod, namespace: samples, name: web}
eventTime: "2025-01-02T03:04:05.000006Z"
series: {count: 2, lastObservedTime: "2025-01-02T03:04:06.000000Z"}
reason: Slow
action: Wait
note: it is slow
type: Normal
reportingController: shop.test/operator
reportingInstance: one
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec:
  limits:
  - {type: Container, max: {ephemeral-storage: 2Gi}, min: {ephemeral-storage: 1}}
  - {type: PersistentVolumeClaim, max: {storage: 1Ti}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota}
spec:
  hard: {pods: 10, requests.cpu: "2"}
  scopes: [Terminating]
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: slow
  selector: {matchLabels: {a: b}}
  resources: {requests: {storage: 1Gi}}
  dataSource: {kind: PersistentVolumeClaim, name: other}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  storageClassName: slow
  local: {path: /srv}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  minReadySeconds: 2
  selector: {matchLabels: {app: web}, matchExpressions: [{key: old, operator: NotIn, values: ["yes"]}]}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}}
  template:
    metadata: {labels: {app: web}, annotations: {a: b}}
    spec: {restartPolicy: Always, containers: [{name: app, image: "shop:1", resources: {limits: {cpu: 1}}}]}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "shop:1"}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 0
  serviceName: db
  podManagementPolicy: Parallel
  ordinals: {start: 1}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: "db:1", volumeMounts: [{name: data, mountPath: /data}]}]}
  volumeClaimTemplates:
  - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: log}
spec:
  selector: {matchLabels: {app: log}}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  template: {metadata: {labels: {app: log}}, spec: {containers: [{name: log, image: "log:1"}]}}
---
apiVersion: apps/v1
kind: ControllerRevision
metadata: {name: db-1}
revision: 1
data: {spec: {a: 1}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: count}
spec:
  suspend: true
  completions: 4
  parallelism: 2
  completionMode: Indexed
  backoffLimitPerIndex: 1
  maxFailedIndexes: 2
  ttlSecondsAfterFinished: 5
  successPolicy: {rules: [{succeededIndexes: "0,2-3", succeededCount: 2}]}
  podFailurePolicy:
    rules:
    - {action: FailIndex, onExitCodes: {containerName: app, operator: In, values: [1, 2]}}
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template: {metadata: {labels: {a: b}}, spec: {restartPolicy: Never, containers: [{name: app, image: "shop:1"}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: 0 3 * * mon-fri
  timeZone: Etc/UTC
  suspend: true
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 60
  jobTemplate: {spec: {template: {spec: {restartPolicy: OnFailure, containers: [{name: app, image: "shop:1"}]}}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 5
  behavior: {scaleDown: {stabilizationWindowSeconds: 60, policies: [{type: Pods, value: 1, periodSeconds: 30}]}}
  metrics:
  - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}
  - {type: Pods, pods: {metric: {name: hits}, target: {type: AverageValue, averageValue: 1k}}}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: old}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5, targetCPUUtilizationPercentage: 50}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 50%, selector: {matchLabels: {app: none}}, unhealthyPodEvictionPolicy: AlwaysAllow}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "shop:reader"}
rules: [{apiGroups: [""], resources: [pods], resourceNames: [web], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "shop:health"}
rules: [{nonResourceURLs: [/healthz], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: readers}
roleRef: {kind: Role, name: "shop:reader"}
subjects: [{kind: ServiceAccount, name: robot}, {kind: User, name: "shop:ann"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "shop:health"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "shop:health"}
subjects: [{kind: ServiceAccount, name: robot, namespace: samples}, {kind: Group, name: "shop:staff"}]
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: leader}
spec: {holderIdentity: me, leaseDurationSeconds: 15, leaseTransitions: 0, renewTime: "2025-01-02T03:04:05.000006Z"}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: shop-high}
value: 1000
description: for the shop
preemptionPolicy: Never
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: boxed}
handler: box
overhead: {podFixed: {cpu: 100m}}
scheduling: {nodeSelector: {a: b}, tolerations: [{key: a, operator: Exists}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: manual}
addressType: IPv4
endpoints: [{addresses: [10.0.0.1], conditions: {ready: true}, hostname: a, nodeName: n1}]
ports: [{name: http, port: 80}, {port: 81}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  ingressClassName: edge
  tls: [{hosts: [shop.test], secretName: login}]
  rules:
  - {host: shop.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: edge}
spec: {controller: shop.test/edge, parameters: {apiGroup: shop.test, kind: Edge, name: a}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec:
  podSelector: {matchLabels: {app: web}}
  ingress: [{from: [{podSelector: {}}], ports: [{port: 80, endPort: 90}]}]
  egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}]}]
---
apiVersion: networking.k8s.io/v1
kind: IPAddress
metadata: {name: 10.200.0.1}
spec: {parentRef: {resource: services, namespace: samples, name: web}}
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
metadata: {name: more}
spec: {cidrs: [10.200.0.0/24]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: slow}
provisioner: shop.test/disk
parameters: {speed: low}
reclaimPolicy: Retain
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: disk.shop.test}
spec: {attachRequired: false, volumeLifecycleModes: [Ephemeral]}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: n1}
spec: {drivers: [{name: disk.shop.test, nodeID: n1}]}
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: room}
storageClassName: slow
capacity: 1Ti
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: disk-n1}
spec: {attacher: disk.shop.test, nodeName: n1, source: {persistentVolumeName: disk}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: fast}
driverName: disk.shop.test
parameters: {speed: high}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: stamp}
webhooks:
- name: stamp.shop.test
  clientConfig: {service: {namespace: samples, name: web, path: /stamp}}
  rules: [{apiGroups: [none.shop.test], apiVersions: [v1], resources: [nothings], operations: [CREATE]}]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 1
  admissionReviewVersions: [v1]
  matchConditions: [{name: named, expression: "object.metadata.name.startsWith('a')"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: judge}
webhooks:
- {name: judge.shop.test, clientConfig: {url: "https://127.0.0.1:1/"}, sideEffects: None, admissionReviewVersions: [v1]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: small}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [none.shop.test], apiVersions: [v1], resources: [nothings], operations: [CREATE]}]
  validations: [{expression: "true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: small}
spec: {policyName: small, validationActions: [Warn]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: shop}
spec:
  priorityLevelConfiguration: {name: shop}
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {namespace: till, name: cashier}}
    - {kind: User, user: {name: shopper}}
    - {kind: Group, group: {name: shoppers}}
    resourceRules: [{verbs: [get], apiGroups: ["*"], resources: [pods], namespaces: [till]}]
  - subjects: [{kind: User, user: {name: shopper}}]
    nonResourceRules: [{verbs: ["*"], nonResourceURLs: [/healthz/*]}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: shop}
spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {queues: 16}}}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec: {}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: gpu}
spec: {devices: {requests: [{name: one, exactly: {deviceClassName: gpu}}]}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu}
spec: {spec: {}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpus}
spec: {driver: gpu.shop.test, nodeName: n1, pool: {name: n1, generation: 1, resourceSliceCount: 1}}
