"""From the text of a static pod's file to the pod that the node runs."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING, cast

import msgspec

from hushkube.api.builtin.strategy import strategy_for
from hushkube.api.kinds import PODS
from hushkube.api.objects import CONFIG_HASH, EMPTY, Object, annotations_of, with_fields
from hushkube.api.semantics.references import claims_of, sources_of
from hushkube.api.status import ApiError
from hushkube.api.wellknown import CONFIG_SOURCE_ANNOTATION
from hushkube.base.errors import FatalError
from hushkube.client.manifest_files import Document, read_documents

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod


def read_static_pods(data: bytes, source: str, node: str) -> list[Pod]:
    """Raises FatalError with the file, and the line and field where they are known."""
    return [_static_pod(document, node) for document in read_documents(data, source)]


def _static_pod(document: Document, node: str) -> Pod:
    def refusal(field: str, why: object) -> FatalError:
        return FatalError(f"{document.source}:{document.line_of(field)}: {why}")

    if (document.obj.get("apiVersion"), document.obj.get("kind")) != ("v1", "Pod"):
        raise refusal("kind", f"only v1 Pods can be static, not {document.obj.get('kind')}")
    try:
        conformed, unknown = strategy_for(PODS).conform(document.obj, None)
    except ApiError as error:
        causes = (error.details or EMPTY).get("causes") or [EMPTY]
        raise refusal(causes[0].get("field", ""), error) from None
    if unknown:
        raise refusal(unknown[0], f'unknown field "{unknown[0]}"')
    pod = _on_node(cast("Pod", conformed), node)
    faults = strategy_for(PODS).validate(pod, None, "")
    if faults:
        raise refusal(faults[0].field, faults[0])
    if sources_of(pod) or claims_of(pod) or pod["spec"].get("serviceAccountName"):
        raise refusal("spec", "a static pod cannot use a ConfigMap, Secret, claim or service account")
    return cast("Pod", pod)


def _on_node(pod: Pod, node: str) -> Object:
    digest = hashlib.sha256(msgspec.json.encode([node, pod], order="sorted")).hexdigest()[:32]
    given = pod["metadata"]
    metadata = {
        "name": f"{given['name']}-{node}" if given.get("name") else "",
        "namespace": given.get("namespace") or "default",
        "uid": digest,
        "labels": given.get("labels", EMPTY),
        "annotations": {**annotations_of(pod), CONFIG_SOURCE_ANNOTATION: "file", CONFIG_HASH: digest},
    }
    tolerations = [*pod["spec"].get("tolerations", ()), {"operator": "Exists", "effect": "NoExecute"}]
    spec = with_fields(pod["spec"], nodeName=node, tolerations=tolerations)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {}}
