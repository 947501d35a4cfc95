"""The three kinds of patch. None changes its input, and each result shares what the patch left alone."""

from hushkube.api.objects import Object, with_fields
from hushkube.api.patches.merge import merge_patch
from hushkube.api.patches.operations import json_patch
from hushkube.api.patches.strategic import strategic_patch
from hushkube.api.schema.shapes import Shape
from hushkube.api.status import BadRequest
from hushkube.api.strategy import PatchType

__all__ = ["apply_patch", "json_patch", "merge_patch", "strategic_patch"]


def apply_patch(old: Object, patch: object, how: PatchType, shape: Shape) -> object:
    if how is PatchType.JSON:
        return json_patch(old, patch)
    if not isinstance(patch, dict):
        raise BadRequest("a merge patch must be a JSON object")
    if how is PatchType.MERGE:
        return merge_patch(old, patch)
    # The URL says what is patched. Ansible sends a whole Deployment to its `scale`.
    return strategic_patch(old, with_fields(patch, kind=None, apiVersion=None), shape)
