# Written by scripts/generate_schemas.py. Do not edit.
from typing import Any, TypedDict

class AuditAnnotation(TypedDict, total=False):
    key: str
    valueExpression: str

class ExpressionWarning(TypedDict, total=False):
    fieldRef: str
    warning: str

class MatchCondition(TypedDict, total=False):
    name: str
    expression: str

class MatchResources(TypedDict, total=False):
    namespaceSelector: LabelSelector
    objectSelector: LabelSelector
    resourceRules: list[NamedRuleWithOperations]
    excludeResourceRules: list[NamedRuleWithOperations]
    matchPolicy: str

class MutatingWebhook(TypedDict, total=False):
    name: str
    clientConfig: WebhookClientConfig
    rules: list[RuleWithOperations]
    failurePolicy: str
    matchPolicy: str
    namespaceSelector: LabelSelector
    objectSelector: LabelSelector
    sideEffects: str
    timeoutSeconds: int
    admissionReviewVersions: list[str]
    reinvocationPolicy: str
    matchConditions: list[MatchCondition]

class MutatingWebhookConfiguration(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    webhooks: list[MutatingWebhook]

class NamedRuleWithOperations(TypedDict, total=False):
    resourceNames: list[str]
    operations: list[str]
    apiGroups: list[str]
    apiVersions: list[str]
    resources: list[str]
    scope: str

class ParamKind(TypedDict, total=False):
    apiVersion: str
    kind: str

class ParamRef(TypedDict, total=False):
    name: str
    namespace: str
    selector: LabelSelector
    parameterNotFoundAction: str

class RuleWithOperations(TypedDict, total=False):
    operations: list[str]
    apiGroups: list[str]
    apiVersions: list[str]
    resources: list[str]
    scope: str

class ServiceReference(TypedDict, total=False):
    namespace: str
    name: str
    path: str
    port: int

class TypeChecking(TypedDict, total=False):
    expressionWarnings: list[ExpressionWarning]

class ValidatingAdmissionPolicy(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: ValidatingAdmissionPolicySpec
    status: ValidatingAdmissionPolicyStatus

class ValidatingAdmissionPolicyBinding(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: ValidatingAdmissionPolicyBindingSpec

class ValidatingAdmissionPolicyBindingSpec(TypedDict, total=False):
    policyName: str
    paramRef: ParamRef
    matchResources: MatchResources
    validationActions: list[str]

class ValidatingAdmissionPolicySpec(TypedDict, total=False):
    paramKind: ParamKind
    matchConstraints: MatchResources
    validations: list[Validation]
    failurePolicy: str
    auditAnnotations: list[AuditAnnotation]
    matchConditions: list[MatchCondition]
    variables: list[Variable]

class ValidatingAdmissionPolicyStatus(TypedDict, total=False):
    observedGeneration: int
    typeChecking: TypeChecking
    conditions: list[Condition]

class ValidatingWebhook(TypedDict, total=False):
    name: str
    clientConfig: WebhookClientConfig
    rules: list[RuleWithOperations]
    failurePolicy: str
    matchPolicy: str
    namespaceSelector: LabelSelector
    objectSelector: LabelSelector
    sideEffects: str
    timeoutSeconds: int
    admissionReviewVersions: list[str]
    matchConditions: list[MatchCondition]

class ValidatingWebhookConfiguration(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    webhooks: list[ValidatingWebhook]

class Validation(TypedDict, total=False):
    expression: str
    message: str
    reason: str
    messageExpression: str

class Variable(TypedDict, total=False):
    name: str
    expression: str

class WebhookClientConfig(TypedDict, total=False):
    url: str
    service: ServiceReference
    caBundle: str

class ControllerRevision(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    data: Any
    revision: int

class DaemonSet(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: DaemonSetSpec
    status: DaemonSetStatus

class DaemonSetCondition(TypedDict, total=False):
    type: str
    status: str
    lastTransitionTime: str
    reason: str
    message: str

class DaemonSetSpec(TypedDict, total=False):
    selector: LabelSelector
    template: PodTemplateSpec
    updateStrategy: DaemonSetUpdateStrategy
    minReadySeconds: int
    revisionHistoryLimit: int

class DaemonSetStatus(TypedDict, total=False):
    currentNumberScheduled: int
    numberMisscheduled: int
    desiredNumberScheduled: int
    numberReady: int
    observedGeneration: int
    updatedNumberScheduled: int
    numberAvailable: int
    numberUnavailable: int
    collisionCount: int
    conditions: list[DaemonSetCondition]

class DaemonSetUpdateStrategy(TypedDict, total=False):
    type: str
    rollingUpdate: RollingUpdateDaemonSet

class Deployment(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: DeploymentSpec
    status: DeploymentStatus

class DeploymentCondition(TypedDict, total=False):
    type: str
    status: str
    lastUpdateTime: str
    lastTransitionTime: str
    reason: str
    message: str

class DeploymentSpec(TypedDict, total=False):
    replicas: int
    selector: LabelSelector
    template: PodTemplateSpec
    strategy: DeploymentStrategy
    minReadySeconds: int
    revisionHistoryLimit: int
    paused: bool
    progressDeadlineSeconds: int

class DeploymentStatus(TypedDict, total=False):
    observedGeneration: int
    replicas: int
    updatedReplicas: int
    readyReplicas: int
    availableReplicas: int
    unavailableReplicas: int
    terminatingReplicas: int
    conditions: list[DeploymentCondition]
    collisionCount: int

class DeploymentStrategy(TypedDict, total=False):
    type: str
    rollingUpdate: RollingUpdateDeployment

class ReplicaSet(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: ReplicaSetSpec
    status: ReplicaSetStatus

class ReplicaSetCondition(TypedDict, total=False):
    type: str
    status: str
    lastTransitionTime: str
    reason: str
    message: str

class ReplicaSetSpec(TypedDict, total=False):
    replicas: int
    minReadySeconds: int
    selector: LabelSelector
    template: PodTemplateSpec

class ReplicaSetStatus(TypedDict, total=False):
    replicas: int
    fullyLabeledReplicas: int
    readyReplicas: int
    availableReplicas: int
    terminatingReplicas: int
    observedGeneration: int
    conditions: list[ReplicaSetCondition]

class RollingUpdateDaemonSet(TypedDict, total=False):
    maxUnavailable: int | str
    maxSurge: int | str

class RollingUpdateDeployment(TypedDict, total=False):
    maxUnavailable: int | str
    maxSurge: int | str

class RollingUpdateStatefulSetStrategy(TypedDict, total=False):
    partition: int
    maxUnavailable: int | str

class StatefulSet(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: StatefulSetSpec
    status: StatefulSetStatus

class StatefulSetCondition(TypedDict, total=False):
    type: str
    status: str
    lastTransitionTime: str
    reason: str
    message: str

class StatefulSetOrdinals(TypedDict, total=False):
    start: int

class StatefulSetPersistentVolumeClaimRetentionPolicy(TypedDict, total=False):
    whenDeleted: str
    whenScaled: str

class StatefulSetSpec(TypedDict, total=False):
    replicas: int
    selector: LabelSelector
    template: PodTemplateSpec
    volumeClaimTemplates: list[PersistentVolumeClaim]
    serviceName: str
    podManagementPolicy: str
    updateStrategy: StatefulSetUpdateStrategy
    revisionHistoryLimit: int
    minReadySeconds: int
    persistentVolumeClaimRetentionPolicy: StatefulSetPersistentVolumeClaimRetentionPolicy
    ordinals: StatefulSetOrdinals

class StatefulSetStatus(TypedDict, total=False):
    observedGeneration: int
    replicas: int
    readyReplicas: int
    currentReplicas: int
    updatedReplicas: int
    currentRevision: str
    updateRevision: str
    collisionCount: int
    conditions: list[StatefulSetCondition]
    availableReplicas: int

class StatefulSetUpdateStrategy(TypedDict, total=False):
    type: str
    rollingUpdate: RollingUpdateStatefulSetStrategy

class BoundObjectReference(TypedDict, total=False):
    kind: str
    apiVersion: str
    name: str
    uid: str

class SelfSubjectReview(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    status: SelfSubjectReviewStatus

class SelfSubjectReviewStatus(TypedDict, total=False):
    userInfo: UserInfo

class TokenRequest(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: TokenRequestSpec
    status: TokenRequestStatus

class TokenRequestSpec(TypedDict, total=False):
    audiences: list[str]
    expirationSeconds: int
    boundObjectRef: BoundObjectReference

class TokenRequestStatus(TypedDict, total=False):
    token: str
    expirationTimestamp: str

class TokenReview(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: TokenReviewSpec
    status: TokenReviewStatus

class TokenReviewSpec(TypedDict, total=False):
    token: str
    audiences: list[str]

class TokenReviewStatus(TypedDict, total=False):
    authenticated: bool
    user: UserInfo
    audiences: list[str]
    error: str

class UserInfo(TypedDict, total=False):
    username: str
    uid: str
    groups: list[str]
    extra: dict[str, list[str]]

class FieldSelectorAttributes(TypedDict, total=False):
    rawSelector: str
    requirements: list[FieldSelectorRequirement]

class LabelSelectorAttributes(TypedDict, total=False):
    rawSelector: str
    requirements: list[LabelSelectorRequirement]

class LocalSubjectAccessReview(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: SubjectAccessReviewSpec
    status: SubjectAccessReviewStatus

class NonResourceAttributes(TypedDict, total=False):
    path: str
    verb: str

class NonResourceRule(TypedDict, total=False):
    verbs: list[str]
    nonResourceURLs: list[str]

class ResourceAttributes(TypedDict, total=False):
    namespace: str
    verb: str
    group: str
    version: str
    resource: str
    subresource: str
    name: str
    fieldSelector: FieldSelectorAttributes
    labelSelector: LabelSelectorAttributes

class ResourceRule(TypedDict, total=False):
    verbs: list[str]
    apiGroups: list[str]
    resources: list[str]
    resourceNames: list[str]

class SelfSubjectAccessReview(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: SelfSubjectAccessReviewSpec
    status: SubjectAccessReviewStatus

class SelfSubjectAccessReviewSpec(TypedDict, total=False):
    resourceAttributes: ResourceAttributes
    nonResourceAttributes: NonResourceAttributes

class SelfSubjectRulesReview(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: SelfSubjectRulesReviewSpec
    status: SubjectRulesReviewStatus

class SelfSubjectRulesReviewSpec(TypedDict, total=False):
    namespace: str

class SubjectAccessReview(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: SubjectAccessReviewSpec
    status: SubjectAccessReviewStatus

class SubjectAccessReviewSpec(TypedDict, total=False):
    resourceAttributes: ResourceAttributes
    nonResourceAttributes: NonResourceAttributes
    user: str
    groups: list[str]
    extra: dict[str, list[str]]
    uid: str

class SubjectAccessReviewStatus(TypedDict, total=False):
    allowed: bool
    denied: bool
    reason: str
    evaluationError: str

class SubjectRulesReviewStatus(TypedDict, total=False):
    resourceRules: list[ResourceRule]
    nonResourceRules: list[NonResourceRule]
    incomplete: bool
    evaluationError: str

class AutoscalingCrossVersionObjectReference(TypedDict, total=False):
    kind: str
    name: str
    apiVersion: str

class AutoscalingHorizontalPodAutoscaler(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: AutoscalingHorizontalPodAutoscalerSpec
    status: AutoscalingHorizontalPodAutoscalerStatus

class AutoscalingHorizontalPodAutoscalerSpec(TypedDict, total=False):
    scaleTargetRef: AutoscalingCrossVersionObjectReference
    minReplicas: int
    maxReplicas: int
    targetCPUUtilizationPercentage: int

class AutoscalingHorizontalPodAutoscalerStatus(TypedDict, total=False):
    observedGeneration: int
    lastScaleTime: str
    currentReplicas: int
    desiredReplicas: int
    currentCPUUtilizationPercentage: int

class Scale(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: ScaleSpec
    status: ScaleStatus

class ScaleSpec(TypedDict, total=False):
    replicas: int

class ScaleStatus(TypedDict, total=False):
    replicas: int
    selector: str

class ContainerResourceMetricSource(TypedDict, total=False):
    name: str
    target: MetricTarget
    container: str

class ContainerResourceMetricStatus(TypedDict, total=False):
    name: str
    current: MetricValueStatus
    container: str

class CrossVersionObjectReference(TypedDict, total=False):
    kind: str
    name: str
    apiVersion: str

class ExternalMetricSource(TypedDict, total=False):
    metric: MetricIdentifier
    target: MetricTarget

class ExternalMetricStatus(TypedDict, total=False):
    metric: MetricIdentifier
    current: MetricValueStatus

class HPAScalingPolicy(TypedDict, total=False):
    type: str
    value: int
    periodSeconds: int

class HPAScalingRules(TypedDict, total=False):
    stabilizationWindowSeconds: int
    selectPolicy: str
    policies: list[HPAScalingPolicy]
    tolerance: str

class HorizontalPodAutoscaler(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: HorizontalPodAutoscalerSpec
    status: HorizontalPodAutoscalerStatus

class HorizontalPodAutoscalerBehavior(TypedDict, total=False):
    scaleUp: HPAScalingRules
    scaleDown: HPAScalingRules

class HorizontalPodAutoscalerCondition(TypedDict, total=False):
    type: str
    status: str
    lastTransitionTime: str
    reason: str
    message: str

class HorizontalPodAutoscalerSpec(TypedDict, total=False):
    scaleTargetRef: CrossVersionObjectReference
    minReplicas: int
    maxReplicas: int
    metrics: list[MetricSpec]
    behavior: HorizontalPodAutoscalerBehavior

class HorizontalPodAutoscalerStatus(TypedDict, total=False):
    observedGeneration: int
    lastScaleTime: str
    currentReplicas: int
    desiredReplicas: int
    currentMetrics: list[MetricStatus]
    conditions: list[HorizontalPodAutoscalerCondition]

class MetricIdentifier(TypedDict, total=False):
    name: str
    selector: LabelSelector

class MetricSpec(TypedDict, total=False):
    type: str
    object: ObjectMetricSource
    pods: PodsMetricSource
    resource: ResourceMetricSource
    containerResource: ContainerResourceMetricSource
    external: ExternalMetricSource

class MetricStatus(TypedDict, total=False):
    type: str
    object: ObjectMetricStatus
    pods: PodsMetricStatus
    resource: ResourceMetricStatus
    containerResource: ContainerResourceMetricStatus
    external: ExternalMetricStatus

class MetricTarget(TypedDict, total=False):
    type: str
    value: str
    averageValue: str
    averageUtilization: int

class MetricValueStatus(TypedDict, total=False):
    value: str
    averageValue: str
    averageUtilization: int

class ObjectMetricSource(TypedDict, total=False):
    describedObject: CrossVersionObjectReference
    target: MetricTarget
    metric: MetricIdentifier

class ObjectMetricStatus(TypedDict, total=False):
    metric: MetricIdentifier
    current: MetricValueStatus
    describedObject: CrossVersionObjectReference

class PodsMetricSource(TypedDict, total=False):
    metric: MetricIdentifier
    target: MetricTarget

class PodsMetricStatus(TypedDict, total=False):
    metric: MetricIdentifier
    current: MetricValueStatus

class ResourceMetricSource(TypedDict, total=False):
    name: str
    target: MetricTarget

class ResourceMetricStatus(TypedDict, total=False):
    name: str
    current: MetricValueStatus

class CronJob(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: CronJobSpec
    status: CronJobStatus

class CronJobSpec(TypedDict, total=False):
    schedule: str
    timeZone: str
    startingDeadlineSeconds: int
    concurrencyPolicy: str
    suspend: bool
    jobTemplate: JobTemplateSpec
    successfulJobsHistoryLimit: int
    failedJobsHistoryLimit: int

class CronJobStatus(TypedDict, total=False):
    active: list[ObjectReference]
    lastScheduleTime: str
    lastSuccessfulTime: str

class Job(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: JobSpec
    status: JobStatus

class JobCondition(TypedDict, total=False):
    type: str
    status: str
    lastProbeTime: str
    lastTransitionTime: str
    reason: str
    message: str

class JobSpec(TypedDict, total=False):
    parallelism: int
    completions: int
    activeDeadlineSeconds: int
    podFailurePolicy: PodFailurePolicy
    successPolicy: SuccessPolicy
    backoffLimit: int
    backoffLimitPerIndex: int
    maxFailedIndexes: int
    selector: LabelSelector
    manualSelector: bool
    template: PodTemplateSpec
    ttlSecondsAfterFinished: int
    completionMode: str
    suspend: bool
    podReplacementPolicy: str
    managedBy: str

class JobStatus(TypedDict, total=False):
    conditions: list[JobCondition]
    startTime: str
    completionTime: str
    active: int
    succeeded: int
    failed: int
    terminating: int
    completedIndexes: str
    failedIndexes: str
    uncountedTerminatedPods: UncountedTerminatedPods
    ready: int

class JobTemplateSpec(TypedDict, total=False):
    metadata: ObjectMeta
    spec: JobSpec

class PodFailurePolicy(TypedDict, total=False):
    rules: list[PodFailurePolicyRule]

class PodFailurePolicyOnExitCodesRequirement(TypedDict, total=False):
    containerName: str
    operator: str
    values: list[int]

class PodFailurePolicyOnPodConditionsPattern(TypedDict, total=False):
    type: str
    status: str

class PodFailurePolicyRule(TypedDict, total=False):
    action: str
    onExitCodes: PodFailurePolicyOnExitCodesRequirement
    onPodConditions: list[PodFailurePolicyOnPodConditionsPattern]

class SuccessPolicy(TypedDict, total=False):
    rules: list[SuccessPolicyRule]

class SuccessPolicyRule(TypedDict, total=False):
    succeededIndexes: str
    succeededCount: int

class UncountedTerminatedPods(TypedDict, total=False):
    succeeded: list[str]
    failed: list[str]

class CertificateSigningRequest(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: CertificateSigningRequestSpec
    status: CertificateSigningRequestStatus

class CertificateSigningRequestCondition(TypedDict, total=False):
    type: str
    status: str
    reason: str
    message: str
    lastUpdateTime: str
    lastTransitionTime: str

class CertificateSigningRequestSpec(TypedDict, total=False):
    request: str
    signerName: str
    expirationSeconds: int
    usages: list[str]
    username: str
    uid: str
    groups: list[str]
    extra: dict[str, list[str]]

class CertificateSigningRequestStatus(TypedDict, total=False):
    conditions: list[CertificateSigningRequestCondition]
    certificate: str

class Lease(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: LeaseSpec

class LeaseSpec(TypedDict, total=False):
    holderIdentity: str
    leaseDurationSeconds: int
    acquireTime: str
    renewTime: str
    leaseTransitions: int
    strategy: str
    preferredHolder: str

class AWSElasticBlockStoreVolumeSource(TypedDict, total=False):
    volumeID: str
    fsType: str
    partition: int
    readOnly: bool

class Affinity(TypedDict, total=False):
    nodeAffinity: NodeAffinity
    podAffinity: PodAffinity
    podAntiAffinity: PodAntiAffinity

class AppArmorProfile(TypedDict, total=False):
    type: str
    localhostProfile: str

class AttachedVolume(TypedDict, total=False):
    name: str
    devicePath: str

class AzureDiskVolumeSource(TypedDict, total=False):
    diskName: str
    diskURI: str
    cachingMode: str
    fsType: str
    readOnly: bool
    kind: str

class AzureFilePersistentVolumeSource(TypedDict, total=False):
    secretName: str
    shareName: str
    readOnly: bool
    secretNamespace: str

class AzureFileVolumeSource(TypedDict, total=False):
    secretName: str
    shareName: str
    readOnly: bool

class Binding(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    target: ObjectReference

class CSIPersistentVolumeSource(TypedDict, total=False):
    driver: str
    volumeHandle: str
    readOnly: bool
    fsType: str
    volumeAttributes: dict[str, str]
    controllerPublishSecretRef: SecretReference
    nodeStageSecretRef: SecretReference
    nodePublishSecretRef: SecretReference
    controllerExpandSecretRef: SecretReference
    nodeExpandSecretRef: SecretReference

class CSIVolumeSource(TypedDict, total=False):
    driver: str
    readOnly: bool
    fsType: str
    volumeAttributes: dict[str, str]
    nodePublishSecretRef: LocalObjectReference

class Capabilities(TypedDict, total=False):
    add: list[str]
    drop: list[str]

class CephFSPersistentVolumeSource(TypedDict, total=False):
    monitors: list[str]
    path: str
    user: str
    secretFile: str
    secretRef: SecretReference
    readOnly: bool

class CephFSVolumeSource(TypedDict, total=False):
    monitors: list[str]
    path: str
    user: str
    secretFile: str
    secretRef: LocalObjectReference
    readOnly: bool

class CinderPersistentVolumeSource(TypedDict, total=False):
    volumeID: str
    fsType: str
    readOnly: bool
    secretRef: SecretReference

class CinderVolumeSource(TypedDict, total=False):
    volumeID: str
    fsType: str
    readOnly: bool
    secretRef: LocalObjectReference

class ClientIPConfig(TypedDict, total=False):
    timeoutSeconds: int

class ClusterTrustBundleProjection(TypedDict, total=False):
    name: str
    signerName: str
    labelSelector: LabelSelector
    optional: bool
    path: str

class ComponentCondition(TypedDict, total=False):
    type: str
    status: str
    message: str
    error: str

class ComponentStatus(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    conditions: list[ComponentCondition]

class ConfigMap(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    immutable: bool
    data: dict[str, str]
    binaryData: dict[str, str]

class ConfigMapEnvSource(TypedDict, total=False):
    name: str
    optional: bool

class ConfigMapKeySelector(TypedDict, total=False):
    name: str
    key: str
    optional: bool

class ConfigMapNodeConfigSource(TypedDict, total=False):
    namespace: str
    name: str
    uid: str
    resourceVersion: str
    kubeletConfigKey: str

class ConfigMapProjection(TypedDict, total=False):
    name: str
    items: list[KeyToPath]
    optional: bool

class ConfigMapVolumeSource(TypedDict, total=False):
    name: str
    items: list[KeyToPath]
    defaultMode: int
    optional: bool

class Container(TypedDict, total=False):
    name: str
    image: str
    command: list[str]
    args: list[str]
    workingDir: str
    ports: list[ContainerPort]
    envFrom: list[EnvFromSource]
    env: list[EnvVar]
    resources: ResourceRequirements
    resizePolicy: list[ContainerResizePolicy]
    restartPolicy: str
    restartPolicyRules: list[ContainerRestartRule]
    volumeMounts: list[VolumeMount]
    volumeDevices: list[VolumeDevice]
    livenessProbe: Probe
    readinessProbe: Probe
    startupProbe: Probe
    lifecycle: Lifecycle
    terminationMessagePath: str
    terminationMessagePolicy: str
    imagePullPolicy: str
    securityContext: SecurityContext
    stdin: bool
    stdinOnce: bool
    tty: bool

class ContainerExtendedResourceRequest(TypedDict, total=False):
    containerName: str
    resourceName: str
    requestName: str

class ContainerImage(TypedDict, total=False):
    names: list[str]
    sizeBytes: int

class ContainerPort(TypedDict, total=False):
    name: str
    hostPort: int
    containerPort: int
    protocol: str
    hostIP: str

class ContainerResizePolicy(TypedDict, total=False):
    resourceName: str
    restartPolicy: str

class ContainerRestartRule(TypedDict, total=False):
    action: str
    exitCodes: ContainerRestartRuleOnExitCodes

class ContainerRestartRuleOnExitCodes(TypedDict, total=False):
    operator: str
    values: list[int]

class ContainerState(TypedDict, total=False):
    waiting: ContainerStateWaiting
    running: ContainerStateRunning
    terminated: ContainerStateTerminated

class ContainerStateRunning(TypedDict, total=False):
    startedAt: str

class ContainerStateTerminated(TypedDict, total=False):
    exitCode: int
    signal: int
    reason: str
    message: str
    startedAt: str
    finishedAt: str
    containerID: str

class ContainerStateWaiting(TypedDict, total=False):
    reason: str
    message: str

class ContainerStatus(TypedDict, total=False):
    name: str
    state: ContainerState
    lastState: ContainerState
    ready: bool
    restartCount: int
    image: str
    imageID: str
    containerID: str
    started: bool
    allocatedResources: dict[str, str]
    resources: ResourceRequirements
    volumeMounts: list[VolumeMountStatus]
    user: ContainerUser
    allocatedResourcesStatus: list[ResourceStatus]
    stopSignal: str

class ContainerUser(TypedDict, total=False):
    linux: LinuxContainerUser

class DaemonEndpoint(TypedDict, total=False):
    Port: int

class DownwardAPIProjection(TypedDict, total=False):
    items: list[DownwardAPIVolumeFile]

class DownwardAPIVolumeFile(TypedDict, total=False):
    path: str
    fieldRef: ObjectFieldSelector
    resourceFieldRef: ResourceFieldSelector
    mode: int

class DownwardAPIVolumeSource(TypedDict, total=False):
    items: list[DownwardAPIVolumeFile]
    defaultMode: int

class EmptyDirVolumeSource(TypedDict, total=False):
    medium: str
    sizeLimit: str

class EndpointAddress(TypedDict, total=False):
    ip: str
    hostname: str
    nodeName: str
    targetRef: ObjectReference

class EndpointPort(TypedDict, total=False):
    name: str
    port: int
    protocol: str
    appProtocol: str

class EndpointSubset(TypedDict, total=False):
    addresses: list[EndpointAddress]
    notReadyAddresses: list[EndpointAddress]
    ports: list[EndpointPort]

class Endpoints(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    subsets: list[EndpointSubset]

class EnvFromSource(TypedDict, total=False):
    prefix: str
    configMapRef: ConfigMapEnvSource
    secretRef: SecretEnvSource

class EnvVar(TypedDict, total=False):
    name: str
    value: str
    valueFrom: EnvVarSource

class EnvVarSource(TypedDict, total=False):
    fieldRef: ObjectFieldSelector
    resourceFieldRef: ResourceFieldSelector
    configMapKeyRef: ConfigMapKeySelector
    secretKeyRef: SecretKeySelector
    fileKeyRef: FileKeySelector

class EphemeralContainer(TypedDict, total=False):
    name: str
    image: str
    command: list[str]
    args: list[str]
    workingDir: str
    ports: list[ContainerPort]
    envFrom: list[EnvFromSource]
    env: list[EnvVar]
    resources: ResourceRequirements
    resizePolicy: list[ContainerResizePolicy]
    restartPolicy: str
    restartPolicyRules: list[ContainerRestartRule]
    volumeMounts: list[VolumeMount]
    volumeDevices: list[VolumeDevice]
    livenessProbe: Probe
    readinessProbe: Probe
    startupProbe: Probe
    lifecycle: Lifecycle
    terminationMessagePath: str
    terminationMessagePolicy: str
    imagePullPolicy: str
    securityContext: SecurityContext
    stdin: bool
    stdinOnce: bool
    tty: bool
    targetContainerName: str

class EphemeralVolumeSource(TypedDict, total=False):
    volumeClaimTemplate: PersistentVolumeClaimTemplate

class Event(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    involvedObject: ObjectReference
    reason: str
    message: str
    source: EventSource
    firstTimestamp: str
    lastTimestamp: str
    count: int
    type: str
    eventTime: str
    series: EventSeries
    action: str
    related: ObjectReference
    reportingComponent: str
    reportingInstance: str

class EventSeries(TypedDict, total=False):
    count: int
    lastObservedTime: str

class EventSource(TypedDict, total=False):
    component: str
    host: str

class ExecAction(TypedDict, total=False):
    command: list[str]

class FCVolumeSource(TypedDict, total=False):
    targetWWNs: list[str]
    lun: int
    fsType: str
    readOnly: bool
    wwids: list[str]

class FileKeySelector(TypedDict, total=False):
    volumeName: str
    path: str
    key: str
    optional: bool

class FlexPersistentVolumeSource(TypedDict, total=False):
    driver: str
    fsType: str
    secretRef: SecretReference
    readOnly: bool
    options: dict[str, str]

class FlexVolumeSource(TypedDict, total=False):
    driver: str
    fsType: str
    secretRef: LocalObjectReference
    readOnly: bool
    options: dict[str, str]

class FlockerVolumeSource(TypedDict, total=False):
    datasetName: str
    datasetUUID: str

class GCEPersistentDiskVolumeSource(TypedDict, total=False):
    pdName: str
    fsType: str
    partition: int
    readOnly: bool

class GRPCAction(TypedDict, total=False):
    port: int
    service: str

class GitRepoVolumeSource(TypedDict, total=False):
    repository: str
    revision: str
    directory: str

class GlusterfsPersistentVolumeSource(TypedDict, total=False):
    endpoints: str
    path: str
    readOnly: bool
    endpointsNamespace: str

class GlusterfsVolumeSource(TypedDict, total=False):
    endpoints: str
    path: str
    readOnly: bool

class HTTPGetAction(TypedDict, total=False):
    path: str
    port: int | str
    host: str
    scheme: str
    httpHeaders: list[HTTPHeader]

class HTTPHeader(TypedDict, total=False):
    name: str
    value: str

class HostAlias(TypedDict, total=False):
    ip: str
    hostnames: list[str]

class HostIP(TypedDict, total=False):
    ip: str

class HostPathVolumeSource(TypedDict, total=False):
    path: str
    type: str

class ISCSIPersistentVolumeSource(TypedDict, total=False):
    targetPortal: str
    iqn: str
    lun: int
    iscsiInterface: str
    fsType: str
    readOnly: bool
    portals: list[str]
    chapAuthDiscovery: bool
    chapAuthSession: bool
    secretRef: SecretReference
    initiatorName: str

class ISCSIVolumeSource(TypedDict, total=False):
    targetPortal: str
    iqn: str
    lun: int
    iscsiInterface: str
    fsType: str
    readOnly: bool
    portals: list[str]
    chapAuthDiscovery: bool
    chapAuthSession: bool
    secretRef: LocalObjectReference
    initiatorName: str

class ImageVolumeSource(TypedDict, total=False):
    reference: str
    pullPolicy: str

class KeyToPath(TypedDict, total=False):
    key: str
    path: str
    mode: int

class Lifecycle(TypedDict, total=False):
    postStart: LifecycleHandler
    preStop: LifecycleHandler
    stopSignal: str

class LifecycleHandler(TypedDict, total=False):
    exec: ExecAction
    httpGet: HTTPGetAction
    tcpSocket: TCPSocketAction
    sleep: SleepAction

class LimitRange(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: LimitRangeSpec

class LimitRangeItem(TypedDict, total=False):
    type: str
    max: dict[str, str]
    min: dict[str, str]
    default: dict[str, str]
    defaultRequest: dict[str, str]
    maxLimitRequestRatio: dict[str, str]

class LimitRangeSpec(TypedDict, total=False):
    limits: list[LimitRangeItem]

class LinuxContainerUser(TypedDict, total=False):
    uid: int
    gid: int
    supplementalGroups: list[int]

class LoadBalancerIngress(TypedDict, total=False):
    ip: str
    hostname: str
    ipMode: str
    ports: list[PortStatus]

class LoadBalancerStatus(TypedDict, total=False):
    ingress: list[LoadBalancerIngress]

class LocalObjectReference(TypedDict, total=False):
    name: str

class LocalVolumeSource(TypedDict, total=False):
    path: str
    fsType: str

class ModifyVolumeStatus(TypedDict, total=False):
    targetVolumeAttributesClassName: str
    status: str

class NFSVolumeSource(TypedDict, total=False):
    server: str
    path: str
    readOnly: bool

class Namespace(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: NamespaceSpec
    status: NamespaceStatus

class NamespaceCondition(TypedDict, total=False):
    type: str
    status: str
    lastTransitionTime: str
    reason: str
    message: str

class NamespaceSpec(TypedDict, total=False):
    finalizers: list[str]

class NamespaceStatus(TypedDict, total=False):
    phase: str
    conditions: list[NamespaceCondition]

class Node(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: NodeSpec
    status: NodeStatus

class NodeAddress(TypedDict, total=False):
    type: str
    address: str

class NodeAffinity(TypedDict, total=False):
    requiredDuringSchedulingIgnoredDuringExecution: NodeSelector
    preferredDuringSchedulingIgnoredDuringExecution: list[PreferredSchedulingTerm]

class NodeCondition(TypedDict, total=False):
    type: str
    status: str
    lastHeartbeatTime: str
    lastTransitionTime: str
    reason: str
    message: str

class NodeConfigSource(TypedDict, total=False):
    configMap: ConfigMapNodeConfigSource

class NodeConfigStatus(TypedDict, total=False):
    assigned: NodeConfigSource
    active: NodeConfigSource
    lastKnownGood: NodeConfigSource
    error: str

class NodeDaemonEndpoints(TypedDict, total=False):
    kubeletEndpoint: DaemonEndpoint

class NodeFeatures(TypedDict, total=False):
    supplementalGroupsPolicy: bool

class NodeRuntimeHandler(TypedDict, total=False):
    name: str
    features: NodeRuntimeHandlerFeatures

class NodeRuntimeHandlerFeatures(TypedDict, total=False):
    recursiveReadOnlyMounts: bool
    userNamespaces: bool

class NodeSelector(TypedDict, total=False):
    nodeSelectorTerms: list[NodeSelectorTerm]

class NodeSelectorRequirement(TypedDict, total=False):
    key: str
    operator: str
    values: list[str]

class NodeSelectorTerm(TypedDict, total=False):
    matchExpressions: list[NodeSelectorRequirement]
    matchFields: list[NodeSelectorRequirement]

class NodeSpec(TypedDict, total=False):
    podCIDR: str
    podCIDRs: list[str]
    providerID: str
    unschedulable: bool
    taints: list[Taint]
    configSource: NodeConfigSource
    externalID: str

class NodeStatus(TypedDict, total=False):
    capacity: dict[str, str]
    allocatable: dict[str, str]
    phase: str
    conditions: list[NodeCondition]
    addresses: list[NodeAddress]
    daemonEndpoints: NodeDaemonEndpoints
    nodeInfo: NodeSystemInfo
    images: list[ContainerImage]
    volumesInUse: list[str]
    volumesAttached: list[AttachedVolume]
    config: NodeConfigStatus
    runtimeHandlers: list[NodeRuntimeHandler]
    features: NodeFeatures

class NodeSwapStatus(TypedDict, total=False):
    capacity: int

class NodeSystemInfo(TypedDict, total=False):
    machineID: str
    systemUUID: str
    bootID: str
    kernelVersion: str
    osImage: str
    containerRuntimeVersion: str
    kubeletVersion: str
    kubeProxyVersion: str
    operatingSystem: str
    architecture: str
    swap: NodeSwapStatus

class ObjectFieldSelector(TypedDict, total=False):
    apiVersion: str
    fieldPath: str

class ObjectReference(TypedDict, total=False):
    kind: str
    namespace: str
    name: str
    uid: str
    apiVersion: str
    resourceVersion: str
    fieldPath: str

class PersistentVolume(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: PersistentVolumeSpec
    status: PersistentVolumeStatus

class PersistentVolumeClaim(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: PersistentVolumeClaimSpec
    status: PersistentVolumeClaimStatus

class PersistentVolumeClaimCondition(TypedDict, total=False):
    type: str
    status: str
    lastProbeTime: str
    lastTransitionTime: str
    reason: str
    message: str

class PersistentVolumeClaimSpec(TypedDict, total=False):
    accessModes: list[str]
    selector: LabelSelector
    resources: VolumeResourceRequirements
    volumeName: str
    storageClassName: str
    volumeMode: str
    dataSource: TypedLocalObjectReference
    dataSourceRef: TypedObjectReference
    volumeAttributesClassName: str

class PersistentVolumeClaimStatus(TypedDict, total=False):
    phase: str
    accessModes: list[str]
    capacity: dict[str, str]
    conditions: list[PersistentVolumeClaimCondition]
    allocatedResources: dict[str, str]
    allocatedResourceStatuses: dict[str, str]
    currentVolumeAttributesClassName: str
    modifyVolumeStatus: ModifyVolumeStatus

class PersistentVolumeClaimTemplate(TypedDict, total=False):
    metadata: ObjectMeta
    spec: PersistentVolumeClaimSpec

class PersistentVolumeClaimVolumeSource(TypedDict, total=False):
    claimName: str
    readOnly: bool

class PersistentVolumeSpec(TypedDict, total=False):
    capacity: dict[str, str]
    gcePersistentDisk: GCEPersistentDiskVolumeSource
    awsElasticBlockStore: AWSElasticBlockStoreVolumeSource
    hostPath: HostPathVolumeSource
    glusterfs: GlusterfsPersistentVolumeSource
    nfs: NFSVolumeSource
    rbd: RBDPersistentVolumeSource
    iscsi: ISCSIPersistentVolumeSource
    cinder: CinderPersistentVolumeSource
    cephfs: CephFSPersistentVolumeSource
    fc: FCVolumeSource
    flocker: FlockerVolumeSource
    flexVolume: FlexPersistentVolumeSource
    azureFile: AzureFilePersistentVolumeSource
    vsphereVolume: VsphereVirtualDiskVolumeSource
    quobyte: QuobyteVolumeSource
    azureDisk: AzureDiskVolumeSource
    photonPersistentDisk: PhotonPersistentDiskVolumeSource
    portworxVolume: PortworxVolumeSource
    scaleIO: ScaleIOPersistentVolumeSource
    local: LocalVolumeSource
    storageos: StorageOSPersistentVolumeSource
    csi: CSIPersistentVolumeSource
    accessModes: list[str]
    claimRef: ObjectReference
    persistentVolumeReclaimPolicy: str
    storageClassName: str
    mountOptions: list[str]
    volumeMode: str
    nodeAffinity: VolumeNodeAffinity
    volumeAttributesClassName: str

class PersistentVolumeStatus(TypedDict, total=False):
    phase: str
    message: str
    reason: str
    lastPhaseTransitionTime: str

class PhotonPersistentDiskVolumeSource(TypedDict, total=False):
    pdID: str
    fsType: str

class Pod(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: PodSpec
    status: PodStatus

class PodAffinity(TypedDict, total=False):
    requiredDuringSchedulingIgnoredDuringExecution: list[PodAffinityTerm]
    preferredDuringSchedulingIgnoredDuringExecution: list[WeightedPodAffinityTerm]

class PodAffinityTerm(TypedDict, total=False):
    labelSelector: LabelSelector
    namespaces: list[str]
    topologyKey: str
    namespaceSelector: LabelSelector
    matchLabelKeys: list[str]
    mismatchLabelKeys: list[str]

class PodAntiAffinity(TypedDict, total=False):
    requiredDuringSchedulingIgnoredDuringExecution: list[PodAffinityTerm]
    preferredDuringSchedulingIgnoredDuringExecution: list[WeightedPodAffinityTerm]

class PodCertificateProjection(TypedDict, total=False):
    signerName: str
    keyType: str
    maxExpirationSeconds: int
    credentialBundlePath: str
    keyPath: str
    certificateChainPath: str

class PodCondition(TypedDict, total=False):
    type: str
    observedGeneration: int
    status: str
    lastProbeTime: str
    lastTransitionTime: str
    reason: str
    message: str

class PodDNSConfig(TypedDict, total=False):
    nameservers: list[str]
    searches: list[str]
    options: list[PodDNSConfigOption]

class PodDNSConfigOption(TypedDict, total=False):
    name: str
    value: str

class PodExtendedResourceClaimStatus(TypedDict, total=False):
    requestMappings: list[ContainerExtendedResourceRequest]
    resourceClaimName: str

class PodIP(TypedDict, total=False):
    ip: str

class PodOS(TypedDict, total=False):
    name: str

class PodReadinessGate(TypedDict, total=False):
    conditionType: str

class PodResourceClaim(TypedDict, total=False):
    name: str
    resourceClaimName: str
    resourceClaimTemplateName: str

class PodResourceClaimStatus(TypedDict, total=False):
    name: str
    resourceClaimName: str

class PodSchedulingGate(TypedDict, total=False):
    name: str

class PodSecurityContext(TypedDict, total=False):
    seLinuxOptions: SELinuxOptions
    windowsOptions: WindowsSecurityContextOptions
    runAsUser: int
    runAsGroup: int
    runAsNonRoot: bool
    supplementalGroups: list[int]
    supplementalGroupsPolicy: str
    fsGroup: int
    sysctls: list[Sysctl]
    fsGroupChangePolicy: str
    seccompProfile: SeccompProfile
    appArmorProfile: AppArmorProfile
    seLinuxChangePolicy: str

class PodSpec(TypedDict, total=False):
    volumes: list[Volume]
    initContainers: list[Container]
    containers: list[Container]
    ephemeralContainers: list[EphemeralContainer]
    restartPolicy: str
    terminationGracePeriodSeconds: int
    activeDeadlineSeconds: int
    dnsPolicy: str
    nodeSelector: dict[str, str]
    serviceAccountName: str
    serviceAccount: str
    automountServiceAccountToken: bool
    nodeName: str
    hostNetwork: bool
    hostPID: bool
    hostIPC: bool
    shareProcessNamespace: bool
    securityContext: PodSecurityContext
    imagePullSecrets: list[LocalObjectReference]
    hostname: str
    subdomain: str
    affinity: Affinity
    schedulerName: str
    tolerations: list[Toleration]
    hostAliases: list[HostAlias]
    priorityClassName: str
    priority: int
    dnsConfig: PodDNSConfig
    readinessGates: list[PodReadinessGate]
    runtimeClassName: str
    enableServiceLinks: bool
    preemptionPolicy: str
    overhead: dict[str, str]
    topologySpreadConstraints: list[TopologySpreadConstraint]
    setHostnameAsFQDN: bool
    os: PodOS
    hostUsers: bool
    schedulingGates: list[PodSchedulingGate]
    resourceClaims: list[PodResourceClaim]
    resources: ResourceRequirements
    hostnameOverride: str

class PodStatus(TypedDict, total=False):
    observedGeneration: int
    phase: str
    conditions: list[PodCondition]
    message: str
    reason: str
    nominatedNodeName: str
    hostIP: str
    hostIPs: list[HostIP]
    podIP: str
    podIPs: list[PodIP]
    startTime: str
    initContainerStatuses: list[ContainerStatus]
    containerStatuses: list[ContainerStatus]
    qosClass: str
    ephemeralContainerStatuses: list[ContainerStatus]
    resize: str
    resourceClaimStatuses: list[PodResourceClaimStatus]
    extendedResourceClaimStatus: PodExtendedResourceClaimStatus

class PodTemplate(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    template: PodTemplateSpec

class PodTemplateSpec(TypedDict, total=False):
    metadata: ObjectMeta
    spec: PodSpec

class PortStatus(TypedDict, total=False):
    port: int
    protocol: str
    error: str

class PortworxVolumeSource(TypedDict, total=False):
    volumeID: str
    fsType: str
    readOnly: bool

class PreferredSchedulingTerm(TypedDict, total=False):
    weight: int
    preference: NodeSelectorTerm

class Probe(TypedDict, total=False):
    exec: ExecAction
    httpGet: HTTPGetAction
    tcpSocket: TCPSocketAction
    grpc: GRPCAction
    initialDelaySeconds: int
    timeoutSeconds: int
    periodSeconds: int
    successThreshold: int
    failureThreshold: int
    terminationGracePeriodSeconds: int

class ProjectedVolumeSource(TypedDict, total=False):
    sources: list[VolumeProjection]
    defaultMode: int

class QuobyteVolumeSource(TypedDict, total=False):
    registry: str
    volume: str
    readOnly: bool
    user: str
    group: str
    tenant: str

class RBDPersistentVolumeSource(TypedDict, total=False):
    monitors: list[str]
    image: str
    fsType: str
    pool: str
    user: str
    keyring: str
    secretRef: SecretReference
    readOnly: bool

class RBDVolumeSource(TypedDict, total=False):
    monitors: list[str]
    image: str
    fsType: str
    pool: str
    user: str
    keyring: str
    secretRef: LocalObjectReference
    readOnly: bool

class ReplicationController(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: ReplicationControllerSpec
    status: ReplicationControllerStatus

class ReplicationControllerCondition(TypedDict, total=False):
    type: str
    status: str
    lastTransitionTime: str
    reason: str
    message: str

class ReplicationControllerSpec(TypedDict, total=False):
    replicas: int
    minReadySeconds: int
    selector: dict[str, str]
    template: PodTemplateSpec

class ReplicationControllerStatus(TypedDict, total=False):
    replicas: int
    fullyLabeledReplicas: int
    readyReplicas: int
    availableReplicas: int
    observedGeneration: int
    conditions: list[ReplicationControllerCondition]

class ResourceClaim(TypedDict, total=False):
    name: str
    request: str

class ResourceFieldSelector(TypedDict, total=False):
    containerName: str
    resource: str
    divisor: str

class ResourceHealth(TypedDict, total=False):
    resourceID: str
    health: str

class ResourceQuota(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: ResourceQuotaSpec
    status: ResourceQuotaStatus

class ResourceQuotaSpec(TypedDict, total=False):
    hard: dict[str, str]
    scopes: list[str]
    scopeSelector: ScopeSelector

class ResourceQuotaStatus(TypedDict, total=False):
    hard: dict[str, str]
    used: dict[str, str]

class ResourceRequirements(TypedDict, total=False):
    limits: dict[str, str]
    requests: dict[str, str]
    claims: list[ResourceClaim]

class ResourceStatus(TypedDict, total=False):
    name: str
    resources: list[ResourceHealth]

class SELinuxOptions(TypedDict, total=False):
    user: str
    role: str
    type: str
    level: str

class ScaleIOPersistentVolumeSource(TypedDict, total=False):
    gateway: str
    system: str
    secretRef: SecretReference
    sslEnabled: bool
    protectionDomain: str
    storagePool: str
    storageMode: str
    volumeName: str
    fsType: str
    readOnly: bool

class ScaleIOVolumeSource(TypedDict, total=False):
    gateway: str
    system: str
    secretRef: LocalObjectReference
    sslEnabled: bool
    protectionDomain: str
    storagePool: str
    storageMode: str
    volumeName: str
    fsType: str
    readOnly: bool

class ScopeSelector(TypedDict, total=False):
    matchExpressions: list[ScopedResourceSelectorRequirement]

class ScopedResourceSelectorRequirement(TypedDict, total=False):
    scopeName: str
    operator: str
    values: list[str]

class SeccompProfile(TypedDict, total=False):
    type: str
    localhostProfile: str

class Secret(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    immutable: bool
    data: dict[str, str]
    stringData: dict[str, str]
    type: str

class SecretEnvSource(TypedDict, total=False):
    name: str
    optional: bool

class SecretKeySelector(TypedDict, total=False):
    name: str
    key: str
    optional: bool

class SecretProjection(TypedDict, total=False):
    name: str
    items: list[KeyToPath]
    optional: bool

class SecretReference(TypedDict, total=False):
    name: str
    namespace: str

class SecretVolumeSource(TypedDict, total=False):
    secretName: str
    items: list[KeyToPath]
    defaultMode: int
    optional: bool

class SecurityContext(TypedDict, total=False):
    capabilities: Capabilities
    privileged: bool
    seLinuxOptions: SELinuxOptions
    windowsOptions: WindowsSecurityContextOptions
    runAsUser: int
    runAsGroup: int
    runAsNonRoot: bool
    readOnlyRootFilesystem: bool
    allowPrivilegeEscalation: bool
    procMount: str
    seccompProfile: SeccompProfile
    appArmorProfile: AppArmorProfile

class Service(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: ServiceSpec
    status: ServiceStatus

class ServiceAccount(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    secrets: list[ObjectReference]
    imagePullSecrets: list[LocalObjectReference]
    automountServiceAccountToken: bool

class ServiceAccountTokenProjection(TypedDict, total=False):
    audience: str
    expirationSeconds: int
    path: str

class ServicePort(TypedDict, total=False):
    name: str
    protocol: str
    appProtocol: str
    port: int
    targetPort: int | str
    nodePort: int

class ServiceSpec(TypedDict, total=False):
    ports: list[ServicePort]
    selector: dict[str, str]
    clusterIP: str
    clusterIPs: list[str]
    type: str
    externalIPs: list[str]
    sessionAffinity: str
    loadBalancerIP: str
    loadBalancerSourceRanges: list[str]
    externalName: str
    externalTrafficPolicy: str
    healthCheckNodePort: int
    publishNotReadyAddresses: bool
    sessionAffinityConfig: SessionAffinityConfig
    ipFamilies: list[str]
    ipFamilyPolicy: str
    allocateLoadBalancerNodePorts: bool
    loadBalancerClass: str
    internalTrafficPolicy: str
    trafficDistribution: str

class ServiceStatus(TypedDict, total=False):
    loadBalancer: LoadBalancerStatus
    conditions: list[Condition]

class SessionAffinityConfig(TypedDict, total=False):
    clientIP: ClientIPConfig

class SleepAction(TypedDict, total=False):
    seconds: int

class StorageOSPersistentVolumeSource(TypedDict, total=False):
    volumeName: str
    volumeNamespace: str
    fsType: str
    readOnly: bool
    secretRef: ObjectReference

class StorageOSVolumeSource(TypedDict, total=False):
    volumeName: str
    volumeNamespace: str
    fsType: str
    readOnly: bool
    secretRef: LocalObjectReference

class Sysctl(TypedDict, total=False):
    name: str
    value: str

class TCPSocketAction(TypedDict, total=False):
    port: int | str
    host: str

class Taint(TypedDict, total=False):
    key: str
    value: str
    effect: str
    timeAdded: str

class Toleration(TypedDict, total=False):
    key: str
    operator: str
    value: str
    effect: str
    tolerationSeconds: int

class TopologySelectorLabelRequirement(TypedDict, total=False):
    key: str
    values: list[str]

class TopologySelectorTerm(TypedDict, total=False):
    matchLabelExpressions: list[TopologySelectorLabelRequirement]

class TopologySpreadConstraint(TypedDict, total=False):
    maxSkew: int
    topologyKey: str
    whenUnsatisfiable: str
    labelSelector: LabelSelector
    minDomains: int
    nodeAffinityPolicy: str
    nodeTaintsPolicy: str
    matchLabelKeys: list[str]

class TypedLocalObjectReference(TypedDict, total=False):
    apiGroup: str
    kind: str
    name: str

class TypedObjectReference(TypedDict, total=False):
    apiGroup: str
    kind: str
    name: str
    namespace: str

class Volume(TypedDict, total=False):
    name: str
    hostPath: HostPathVolumeSource
    emptyDir: EmptyDirVolumeSource
    gcePersistentDisk: GCEPersistentDiskVolumeSource
    awsElasticBlockStore: AWSElasticBlockStoreVolumeSource
    gitRepo: GitRepoVolumeSource
    secret: SecretVolumeSource
    nfs: NFSVolumeSource
    iscsi: ISCSIVolumeSource
    glusterfs: GlusterfsVolumeSource
    persistentVolumeClaim: PersistentVolumeClaimVolumeSource
    rbd: RBDVolumeSource
    flexVolume: FlexVolumeSource
    cinder: CinderVolumeSource
    cephfs: CephFSVolumeSource
    flocker: FlockerVolumeSource
    downwardAPI: DownwardAPIVolumeSource
    fc: FCVolumeSource
    azureFile: AzureFileVolumeSource
    configMap: ConfigMapVolumeSource
    vsphereVolume: VsphereVirtualDiskVolumeSource
    quobyte: QuobyteVolumeSource
    azureDisk: AzureDiskVolumeSource
    photonPersistentDisk: PhotonPersistentDiskVolumeSource
    projected: ProjectedVolumeSource
    portworxVolume: PortworxVolumeSource
    scaleIO: ScaleIOVolumeSource
    storageos: StorageOSVolumeSource
    csi: CSIVolumeSource
    ephemeral: EphemeralVolumeSource
    image: ImageVolumeSource

class VolumeDevice(TypedDict, total=False):
    name: str
    devicePath: str

class VolumeMount(TypedDict, total=False):
    name: str
    readOnly: bool
    recursiveReadOnly: str
    mountPath: str
    subPath: str
    mountPropagation: str
    subPathExpr: str

class VolumeMountStatus(TypedDict, total=False):
    name: str
    mountPath: str
    readOnly: bool
    recursiveReadOnly: str

class VolumeNodeAffinity(TypedDict, total=False):
    required: NodeSelector

class VolumeProjection(TypedDict, total=False):
    secret: SecretProjection
    downwardAPI: DownwardAPIProjection
    configMap: ConfigMapProjection
    serviceAccountToken: ServiceAccountTokenProjection
    clusterTrustBundle: ClusterTrustBundleProjection
    podCertificate: PodCertificateProjection

class VolumeResourceRequirements(TypedDict, total=False):
    limits: dict[str, str]
    requests: dict[str, str]

class VsphereVirtualDiskVolumeSource(TypedDict, total=False):
    volumePath: str
    fsType: str
    storagePolicyName: str
    storagePolicyID: str

class WeightedPodAffinityTerm(TypedDict, total=False):
    weight: int
    podAffinityTerm: PodAffinityTerm

class WindowsSecurityContextOptions(TypedDict, total=False):
    gmsaCredentialSpecName: str
    gmsaCredentialSpec: str
    runAsUserName: str
    hostProcess: bool

class Endpoint(TypedDict, total=False):
    addresses: list[str]
    conditions: EndpointConditions
    hostname: str
    targetRef: ObjectReference
    deprecatedTopology: dict[str, str]
    nodeName: str
    zone: str
    hints: EndpointHints

class EndpointConditions(TypedDict, total=False):
    ready: bool
    serving: bool
    terminating: bool

class EndpointHints(TypedDict, total=False):
    forZones: list[ForZone]
    forNodes: list[ForNode]

class DiscoveryEndpointPort(TypedDict, total=False):
    name: str
    protocol: str
    port: int
    appProtocol: str

class EndpointSlice(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    addressType: str
    endpoints: list[Endpoint]
    ports: list[DiscoveryEndpointPort]

class ForNode(TypedDict, total=False):
    name: str

class ForZone(TypedDict, total=False):
    name: str

class EventsEvent(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    eventTime: str
    series: EventsEventSeries
    reportingController: str
    reportingInstance: str
    action: str
    reason: str
    regarding: ObjectReference
    related: ObjectReference
    note: str
    type: str
    deprecatedSource: EventSource
    deprecatedFirstTimestamp: str
    deprecatedLastTimestamp: str
    deprecatedCount: int

class EventsEventSeries(TypedDict, total=False):
    count: int
    lastObservedTime: str

class ExemptPriorityLevelConfiguration(TypedDict, total=False):
    nominalConcurrencyShares: int
    lendablePercent: int

class FlowDistinguisherMethod(TypedDict, total=False):
    type: str

class FlowSchema(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: FlowSchemaSpec
    status: FlowSchemaStatus

class FlowSchemaCondition(TypedDict, total=False):
    type: str
    status: str
    lastTransitionTime: str
    reason: str
    message: str

class FlowSchemaSpec(TypedDict, total=False):
    priorityLevelConfiguration: PriorityLevelConfigurationReference
    matchingPrecedence: int
    distinguisherMethod: FlowDistinguisherMethod
    rules: list[PolicyRulesWithSubjects]

class FlowSchemaStatus(TypedDict, total=False):
    conditions: list[FlowSchemaCondition]

class GroupSubject(TypedDict, total=False):
    name: str

class LimitResponse(TypedDict, total=False):
    type: str
    queuing: QueuingConfiguration

class LimitedPriorityLevelConfiguration(TypedDict, total=False):
    nominalConcurrencyShares: int
    limitResponse: LimitResponse
    lendablePercent: int
    borrowingLimitPercent: int

class NonResourcePolicyRule(TypedDict, total=False):
    verbs: list[str]
    nonResourceURLs: list[str]

class PolicyRulesWithSubjects(TypedDict, total=False):
    subjects: list[Subject]
    resourceRules: list[ResourcePolicyRule]
    nonResourceRules: list[NonResourcePolicyRule]

class PriorityLevelConfiguration(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: PriorityLevelConfigurationSpec
    status: PriorityLevelConfigurationStatus

class PriorityLevelConfigurationCondition(TypedDict, total=False):
    type: str
    status: str
    lastTransitionTime: str
    reason: str
    message: str

class PriorityLevelConfigurationReference(TypedDict, total=False):
    name: str

class PriorityLevelConfigurationSpec(TypedDict, total=False):
    type: str
    limited: LimitedPriorityLevelConfiguration
    exempt: ExemptPriorityLevelConfiguration

class PriorityLevelConfigurationStatus(TypedDict, total=False):
    conditions: list[PriorityLevelConfigurationCondition]

class QueuingConfiguration(TypedDict, total=False):
    queues: int
    handSize: int
    queueLengthLimit: int

class ResourcePolicyRule(TypedDict, total=False):
    verbs: list[str]
    apiGroups: list[str]
    resources: list[str]
    clusterScope: bool
    namespaces: list[str]

class ServiceAccountSubject(TypedDict, total=False):
    namespace: str
    name: str

class Subject(TypedDict, total=False):
    kind: str
    user: UserSubject
    group: GroupSubject
    serviceAccount: ServiceAccountSubject

class UserSubject(TypedDict, total=False):
    name: str

class HTTPIngressPath(TypedDict, total=False):
    path: str
    pathType: str
    backend: IngressBackend

class HTTPIngressRuleValue(TypedDict, total=False):
    paths: list[HTTPIngressPath]

class IPAddress(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: IPAddressSpec

class IPAddressSpec(TypedDict, total=False):
    parentRef: ParentReference

IPBlock = TypedDict("IPBlock", {"cidr": str, "except": list[str]}, total=False)

class Ingress(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: IngressSpec
    status: IngressStatus

class IngressBackend(TypedDict, total=False):
    service: IngressServiceBackend
    resource: TypedLocalObjectReference

class IngressClass(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: IngressClassSpec

class IngressClassParametersReference(TypedDict, total=False):
    apiGroup: str
    kind: str
    name: str
    scope: str
    namespace: str

class IngressClassSpec(TypedDict, total=False):
    controller: str
    parameters: IngressClassParametersReference

class IngressLoadBalancerIngress(TypedDict, total=False):
    ip: str
    hostname: str
    ports: list[IngressPortStatus]

class IngressLoadBalancerStatus(TypedDict, total=False):
    ingress: list[IngressLoadBalancerIngress]

class IngressPortStatus(TypedDict, total=False):
    port: int
    protocol: str
    error: str

class IngressRule(TypedDict, total=False):
    host: str
    http: HTTPIngressRuleValue

class IngressServiceBackend(TypedDict, total=False):
    name: str
    port: ServiceBackendPort

class IngressSpec(TypedDict, total=False):
    ingressClassName: str
    defaultBackend: IngressBackend
    tls: list[IngressTLS]
    rules: list[IngressRule]

class IngressStatus(TypedDict, total=False):
    loadBalancer: IngressLoadBalancerStatus

class IngressTLS(TypedDict, total=False):
    hosts: list[str]
    secretName: str

class NetworkPolicy(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: NetworkPolicySpec

class NetworkPolicyEgressRule(TypedDict, total=False):
    ports: list[NetworkPolicyPort]
    to: list[NetworkPolicyPeer]

NetworkPolicyIngressRule = TypedDict(
    "NetworkPolicyIngressRule", {"ports": list[NetworkPolicyPort], "from": list[NetworkPolicyPeer]}, total=False
)

class NetworkPolicyPeer(TypedDict, total=False):
    podSelector: LabelSelector
    namespaceSelector: LabelSelector
    ipBlock: IPBlock

class NetworkPolicyPort(TypedDict, total=False):
    protocol: str
    port: int | str
    endPort: int

class NetworkPolicySpec(TypedDict, total=False):
    podSelector: LabelSelector
    ingress: list[NetworkPolicyIngressRule]
    egress: list[NetworkPolicyEgressRule]
    policyTypes: list[str]

class ParentReference(TypedDict, total=False):
    group: str
    resource: str
    namespace: str
    name: str

class ServiceBackendPort(TypedDict, total=False):
    name: str
    number: int

class ServiceCIDR(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: ServiceCIDRSpec
    status: ServiceCIDRStatus

class ServiceCIDRSpec(TypedDict, total=False):
    cidrs: list[str]

class ServiceCIDRStatus(TypedDict, total=False):
    conditions: list[Condition]

class Overhead(TypedDict, total=False):
    podFixed: dict[str, str]

class RuntimeClass(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    handler: str
    overhead: Overhead
    scheduling: Scheduling

class Scheduling(TypedDict, total=False):
    nodeSelector: dict[str, str]
    tolerations: list[Toleration]

class Eviction(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    deleteOptions: DeleteOptions

class PodDisruptionBudget(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: PodDisruptionBudgetSpec
    status: PodDisruptionBudgetStatus

class PodDisruptionBudgetSpec(TypedDict, total=False):
    minAvailable: int | str
    selector: LabelSelector
    maxUnavailable: int | str
    unhealthyPodEvictionPolicy: str

class PodDisruptionBudgetStatus(TypedDict, total=False):
    observedGeneration: int
    disruptedPods: dict[str, str]
    disruptionsAllowed: int
    currentHealthy: int
    desiredHealthy: int
    expectedPods: int
    conditions: list[Condition]

class AggregationRule(TypedDict, total=False):
    clusterRoleSelectors: list[LabelSelector]

class ClusterRole(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    rules: list[PolicyRule]
    aggregationRule: AggregationRule

class ClusterRoleBinding(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    subjects: list[RbacSubject]
    roleRef: RoleRef

class PolicyRule(TypedDict, total=False):
    verbs: list[str]
    apiGroups: list[str]
    resources: list[str]
    resourceNames: list[str]
    nonResourceURLs: list[str]

class Role(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    rules: list[PolicyRule]

class RoleBinding(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    subjects: list[RbacSubject]
    roleRef: RoleRef

class RoleRef(TypedDict, total=False):
    apiGroup: str
    kind: str
    name: str

class RbacSubject(TypedDict, total=False):
    kind: str
    apiGroup: str
    name: str
    namespace: str

class AllocatedDeviceStatus(TypedDict, total=False):
    driver: str
    pool: str
    device: str
    shareID: str
    conditions: list[Condition]
    data: Any
    networkData: NetworkDeviceData

class AllocationResult(TypedDict, total=False):
    devices: DeviceAllocationResult
    nodeSelector: NodeSelector
    allocationTimestamp: str

class CELDeviceSelector(TypedDict, total=False):
    expression: str

class CapacityRequestPolicy(TypedDict, total=False):
    default: str
    validValues: list[str]
    validRange: CapacityRequestPolicyRange

class CapacityRequestPolicyRange(TypedDict, total=False):
    min: str
    max: str
    step: str

class CapacityRequirements(TypedDict, total=False):
    requests: dict[str, str]

class Counter(TypedDict, total=False):
    value: str

class CounterSet(TypedDict, total=False):
    name: str
    counters: dict[str, Counter]

class Device(TypedDict, total=False):
    name: str
    attributes: dict[str, DeviceAttribute]
    capacity: dict[str, DeviceCapacity]
    consumesCounters: list[DeviceCounterConsumption]
    nodeName: str
    nodeSelector: NodeSelector
    allNodes: bool
    taints: list[DeviceTaint]
    bindsToNode: bool
    bindingConditions: list[str]
    bindingFailureConditions: list[str]
    allowMultipleAllocations: bool

class DeviceAllocationConfiguration(TypedDict, total=False):
    source: str
    requests: list[str]
    opaque: OpaqueDeviceConfiguration

class DeviceAllocationResult(TypedDict, total=False):
    results: list[DeviceRequestAllocationResult]
    config: list[DeviceAllocationConfiguration]

class DeviceAttribute(TypedDict, total=False):
    int: int
    bool: bool
    string: str
    version: str

class DeviceCapacity(TypedDict, total=False):
    value: str
    requestPolicy: CapacityRequestPolicy

class DeviceClaim(TypedDict, total=False):
    requests: list[DeviceRequest]
    constraints: list[DeviceConstraint]
    config: list[DeviceClaimConfiguration]

class DeviceClaimConfiguration(TypedDict, total=False):
    requests: list[str]
    opaque: OpaqueDeviceConfiguration

class DeviceClass(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: DeviceClassSpec

class DeviceClassConfiguration(TypedDict, total=False):
    opaque: OpaqueDeviceConfiguration

class DeviceClassSpec(TypedDict, total=False):
    selectors: list[DeviceSelector]
    config: list[DeviceClassConfiguration]
    extendedResourceName: str

class DeviceConstraint(TypedDict, total=False):
    requests: list[str]
    matchAttribute: str
    distinctAttribute: str

class DeviceCounterConsumption(TypedDict, total=False):
    counterSet: str
    counters: dict[str, Counter]

class DeviceRequest(TypedDict, total=False):
    name: str
    exactly: ExactDeviceRequest
    firstAvailable: list[DeviceSubRequest]

class DeviceRequestAllocationResult(TypedDict, total=False):
    request: str
    driver: str
    pool: str
    device: str
    adminAccess: bool
    tolerations: list[DeviceToleration]
    bindingConditions: list[str]
    bindingFailureConditions: list[str]
    shareID: str
    consumedCapacity: dict[str, str]

class DeviceSelector(TypedDict, total=False):
    cel: CELDeviceSelector

class DeviceSubRequest(TypedDict, total=False):
    name: str
    deviceClassName: str
    selectors: list[DeviceSelector]
    allocationMode: str
    count: int
    tolerations: list[DeviceToleration]
    capacity: CapacityRequirements

class DeviceTaint(TypedDict, total=False):
    key: str
    value: str
    effect: str
    timeAdded: str

class DeviceToleration(TypedDict, total=False):
    key: str
    operator: str
    value: str
    effect: str
    tolerationSeconds: int

class ExactDeviceRequest(TypedDict, total=False):
    deviceClassName: str
    selectors: list[DeviceSelector]
    allocationMode: str
    count: int
    adminAccess: bool
    tolerations: list[DeviceToleration]
    capacity: CapacityRequirements

class NetworkDeviceData(TypedDict, total=False):
    interfaceName: str
    ips: list[str]
    hardwareAddress: str

class OpaqueDeviceConfiguration(TypedDict, total=False):
    driver: str
    parameters: Any

class ResourceResourceClaim(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: ResourceClaimSpec
    status: ResourceClaimStatus

class ResourceClaimConsumerReference(TypedDict, total=False):
    apiGroup: str
    resource: str
    name: str
    uid: str

class ResourceClaimSpec(TypedDict, total=False):
    devices: DeviceClaim

class ResourceClaimStatus(TypedDict, total=False):
    allocation: AllocationResult
    reservedFor: list[ResourceClaimConsumerReference]
    devices: list[AllocatedDeviceStatus]

class ResourceClaimTemplate(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: ResourceClaimTemplateSpec

class ResourceClaimTemplateSpec(TypedDict, total=False):
    metadata: ObjectMeta
    spec: ResourceClaimSpec

class ResourcePool(TypedDict, total=False):
    name: str
    generation: int
    resourceSliceCount: int

class ResourceSlice(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: ResourceSliceSpec

class ResourceSliceSpec(TypedDict, total=False):
    driver: str
    pool: ResourcePool
    nodeName: str
    nodeSelector: NodeSelector
    allNodes: bool
    devices: list[Device]
    perDeviceNodeSelection: bool
    sharedCounters: list[CounterSet]

class PriorityClass(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    value: int
    globalDefault: bool
    description: str
    preemptionPolicy: str

class CSIDriver(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: CSIDriverSpec

class CSIDriverSpec(TypedDict, total=False):
    attachRequired: bool
    podInfoOnMount: bool
    volumeLifecycleModes: list[str]
    storageCapacity: bool
    fsGroupPolicy: str
    tokenRequests: list[StorageTokenRequest]
    requiresRepublish: bool
    seLinuxMount: bool
    nodeAllocatableUpdatePeriodSeconds: int

class CSINode(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: CSINodeSpec

class CSINodeDriver(TypedDict, total=False):
    name: str
    nodeID: str
    topologyKeys: list[str]
    allocatable: VolumeNodeResources

class CSINodeSpec(TypedDict, total=False):
    drivers: list[CSINodeDriver]

class CSIStorageCapacity(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    nodeTopology: LabelSelector
    storageClassName: str
    capacity: str
    maximumVolumeSize: str

class StorageClass(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    provisioner: str
    parameters: dict[str, str]
    reclaimPolicy: str
    mountOptions: list[str]
    allowVolumeExpansion: bool
    volumeBindingMode: str
    allowedTopologies: list[TopologySelectorTerm]

class StorageTokenRequest(TypedDict, total=False):
    audience: str
    expirationSeconds: int

class VolumeAttachment(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: VolumeAttachmentSpec
    status: VolumeAttachmentStatus

class VolumeAttachmentSource(TypedDict, total=False):
    persistentVolumeName: str
    inlineVolumeSpec: PersistentVolumeSpec

class VolumeAttachmentSpec(TypedDict, total=False):
    attacher: str
    source: VolumeAttachmentSource
    nodeName: str

class VolumeAttachmentStatus(TypedDict, total=False):
    attached: bool
    attachmentMetadata: dict[str, str]
    attachError: VolumeError
    detachError: VolumeError

class VolumeAttributesClass(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    driverName: str
    parameters: dict[str, str]

class VolumeError(TypedDict, total=False):
    time: str
    message: str
    errorCode: int

class VolumeNodeResources(TypedDict, total=False):
    count: int

class CustomResourceColumnDefinition(TypedDict, total=False):
    name: str
    type: str
    format: str
    description: str
    priority: int
    jsonPath: str

class CustomResourceConversion(TypedDict, total=False):
    strategy: str
    webhook: WebhookConversion

class CustomResourceDefinition(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: CustomResourceDefinitionSpec
    status: CustomResourceDefinitionStatus

class CustomResourceDefinitionCondition(TypedDict, total=False):
    type: str
    status: str
    lastTransitionTime: str
    reason: str
    message: str

class CustomResourceDefinitionNames(TypedDict, total=False):
    plural: str
    singular: str
    shortNames: list[str]
    kind: str
    listKind: str
    categories: list[str]

class CustomResourceDefinitionSpec(TypedDict, total=False):
    group: str
    names: CustomResourceDefinitionNames
    scope: str
    versions: list[CustomResourceDefinitionVersion]
    conversion: CustomResourceConversion
    preserveUnknownFields: bool

class CustomResourceDefinitionStatus(TypedDict, total=False):
    conditions: list[CustomResourceDefinitionCondition]
    acceptedNames: CustomResourceDefinitionNames
    storedVersions: list[str]

class CustomResourceDefinitionVersion(TypedDict, total=False):
    name: str
    served: bool
    storage: bool
    deprecated: bool
    deprecationWarning: str
    schema: CustomResourceValidation
    subresources: CustomResourceSubresources
    additionalPrinterColumns: list[CustomResourceColumnDefinition]
    selectableFields: list[SelectableField]

class CustomResourceSubresourceScale(TypedDict, total=False):
    specReplicasPath: str
    statusReplicasPath: str
    labelSelectorPath: str

class CustomResourceSubresourceStatus(TypedDict, total=False):
    pass

class CustomResourceSubresources(TypedDict, total=False):
    status: CustomResourceSubresourceStatus
    scale: CustomResourceSubresourceScale

class CustomResourceValidation(TypedDict, total=False):
    openAPIV3Schema: JSONSchemaProps

class ExternalDocumentation(TypedDict, total=False):
    description: str
    url: str

JSONSchemaProps = TypedDict(
    "JSONSchemaProps",
    {
        "id": str,
        "$schema": str,
        "$ref": str,
        "description": str,
        "type": str,
        "format": str,
        "title": str,
        "default": Any,
        "maximum": float,
        "exclusiveMaximum": bool,
        "minimum": float,
        "exclusiveMinimum": bool,
        "maxLength": int,
        "minLength": int,
        "pattern": str,
        "maxItems": int,
        "minItems": int,
        "uniqueItems": bool,
        "multipleOf": float,
        "enum": list[Any],
        "maxProperties": int,
        "minProperties": int,
        "required": list[str],
        "items": Any,
        "allOf": list[JSONSchemaProps],
        "oneOf": list[JSONSchemaProps],
        "anyOf": list[JSONSchemaProps],
        "not": JSONSchemaProps,
        "properties": dict[str, JSONSchemaProps],
        "additionalProperties": Any,
        "patternProperties": dict[str, JSONSchemaProps],
        "dependencies": dict[str, Any],
        "additionalItems": Any,
        "definitions": dict[str, JSONSchemaProps],
        "externalDocs": ExternalDocumentation,
        "example": Any,
        "nullable": bool,
        "x-kubernetes-preserve-unknown-fields": bool,
        "x-kubernetes-embedded-resource": bool,
        "x-kubernetes-int-or-string": bool,
        "x-kubernetes-list-map-keys": list[str],
        "x-kubernetes-list-type": str,
        "x-kubernetes-map-type": str,
        "x-kubernetes-validations": list[ValidationRule],
    },
    total=False,
)

class SelectableField(TypedDict, total=False):
    jsonPath: str

class ApiextensionsServiceReference(TypedDict, total=False):
    namespace: str
    name: str
    path: str
    port: int

class ValidationRule(TypedDict, total=False):
    rule: str
    message: str
    messageExpression: str
    reason: str
    fieldPath: str
    optionalOldSelf: bool

class ApiextensionsWebhookClientConfig(TypedDict, total=False):
    url: str
    service: ApiextensionsServiceReference
    caBundle: str

class WebhookConversion(TypedDict, total=False):
    clientConfig: ApiextensionsWebhookClientConfig
    conversionReviewVersions: list[str]

class APIResource(TypedDict, total=False):
    name: str
    singularName: str
    namespaced: bool
    group: str
    version: str
    kind: str
    verbs: list[str]
    shortNames: list[str]
    categories: list[str]
    storageVersionHash: str

class APIResourceList(TypedDict, total=False):
    kind: str
    apiVersion: str
    groupVersion: str
    resources: list[APIResource]

class Condition(TypedDict, total=False):
    type: str
    status: str
    observedGeneration: int
    lastTransitionTime: str
    reason: str
    message: str

class DeleteOptions(TypedDict, total=False):
    kind: str
    apiVersion: str
    gracePeriodSeconds: int
    preconditions: Preconditions
    orphanDependents: bool
    propagationPolicy: str
    dryRun: list[str]
    ignoreStoreReadErrorWithClusterBreakingPotential: bool

class FieldSelectorRequirement(TypedDict, total=False):
    key: str
    operator: str
    values: list[str]

class LabelSelector(TypedDict, total=False):
    matchLabels: dict[str, str]
    matchExpressions: list[LabelSelectorRequirement]

class LabelSelectorRequirement(TypedDict, total=False):
    key: str
    operator: str
    values: list[str]

ListMeta = TypedDict(
    "ListMeta", {"selfLink": str, "resourceVersion": str, "continue": str, "remainingItemCount": int}, total=False
)

class ManagedFieldsEntry(TypedDict, total=False):
    manager: str
    operation: str
    apiVersion: str
    time: str
    fieldsType: str
    fieldsV1: Any
    subresource: str

class ObjectMeta(TypedDict, total=False):
    name: str
    generateName: str
    namespace: str
    selfLink: str
    uid: str
    resourceVersion: str
    generation: int
    creationTimestamp: str
    deletionTimestamp: str
    deletionGracePeriodSeconds: int
    labels: dict[str, str]
    annotations: dict[str, str]
    ownerReferences: list[OwnerReference]
    finalizers: list[str]
    managedFields: list[ManagedFieldsEntry]

class OwnerReference(TypedDict, total=False):
    apiVersion: str
    kind: str
    name: str
    uid: str
    controller: bool
    blockOwnerDeletion: bool

class Preconditions(TypedDict, total=False):
    uid: str
    resourceVersion: str

class Status(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ListMeta
    status: str
    message: str
    reason: str
    details: StatusDetails
    code: int

class StatusCause(TypedDict, total=False):
    reason: str
    message: str
    field: str

class StatusDetails(TypedDict, total=False):
    name: str
    group: str
    kind: str
    uid: str
    causes: list[StatusCause]
    retryAfterSeconds: int

class APIService(TypedDict, total=False):
    kind: str
    apiVersion: str
    metadata: ObjectMeta
    spec: APIServiceSpec
    status: APIServiceStatus

class APIServiceCondition(TypedDict, total=False):
    type: str
    status: str
    lastTransitionTime: str
    reason: str
    message: str

class APIServiceSpec(TypedDict, total=False):
    service: ApiregistrationServiceReference
    group: str
    version: str
    insecureSkipTLSVerify: bool
    caBundle: str
    groupPriorityMinimum: int
    versionPriority: int

class APIServiceStatus(TypedDict, total=False):
    conditions: list[APIServiceCondition]

class ApiregistrationServiceReference(TypedDict, total=False):
    namespace: str
    name: str
    port: int
