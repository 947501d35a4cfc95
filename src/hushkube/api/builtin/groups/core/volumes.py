"""A pod's volumes."""

from hushkube.api.builtin.groups.core.containers import METADATA_FIELDS, field_reference
from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Draft, Faults, Rulebook
from hushkube.api.schema.shapes import named
from hushkube.api.status import forbidden, invalid, required
from hushkube.api.values.quantity import parse_quantity

book = Rulebook("core.v1")

_FILE_SOURCES = "SecretVolumeSource ConfigMapVolumeSource DownwardAPIVolumeSource ProjectedVolumeSource"
_file_mode = c.between(0, 0o777)


@book.fill("Volume")
def _empty_dir_by_default(volume: Draft) -> None:
    if len(volume) == 1:
        volume["emptyDir"] = {}


@book.check("Volume")
def _one_source(volume: Object) -> Faults:
    if len(volume) == 2 and "name" in volume:
        return ()
    sources = [name for name in named("core.v1.Volume").fields if name != "name" and name in volume]
    return c.exactly_one(volume, sources, "volume type")


def _file_path(path: str) -> Faults:
    yield from c.relative_path(path)
    if path.startswith("..") and not path.startswith("../"):
        yield invalid("", path, "must not start with '..'")


book.fields("Volume", name=c.dns_label)
book.disabled("Volume", "image")
book.disabled("VolumeProjection", "clusterTrustBundle podCertificate")
book.defaults(_FILE_SOURCES, defaultMode=0o644)
book.fields(_FILE_SOURCES, defaultMode=_file_mode)
book.needed("SecretVolumeSource", "secretName")
book.needed("ConfigMapVolumeSource ConfigMapProjection SecretProjection", "name")
book.fields("KeyToPath DownwardAPIVolumeFile ServiceAccountTokenProjection", path=_file_path)
book.fields("KeyToPath DownwardAPIVolumeFile", mode=_file_mode)
book.fields(
    "DownwardAPIVolumeFile", fieldRef=field_reference(("metadata.annotations", "metadata.labels", *METADATA_FIELDS))
)
book.defaults("ServiceAccountTokenProjection", expirationSeconds=3600)
book.fields("ServiceAccountTokenProjection", expirationSeconds=c.between(600, 2**32))
book.defaults("HostPathVolumeSource", type="")
book.fields("HostPathVolumeSource LocalVolumeSource", path=c.no_backsteps)
book.needed("EphemeralVolumeSource", "volumeClaimTemplate")
book.fields("NFSVolumeSource", path=lambda path: () if path[0] == "/" else [invalid("", path, "must be absolute")])


@book.check("EmptyDirVolumeSource")
def _size_limit(source: Object) -> Faults:
    if parse_quantity(source.get("sizeLimit", "0")) < 0:
        yield forbidden("sizeLimit", "SizeLimit field must be a valid resource quantity")


@book.check("DownwardAPIVolumeFile")
def _one_reference(file: Object) -> Faults:
    if "fieldRef" in file and "resourceFieldRef" in file:
        yield invalid("", "resource", "fieldRef and resourceFieldRef can not be specified simultaneously")
    elif "resourceFieldRef" in file:
        if "containerName" not in file["resourceFieldRef"]:
            yield required("resourceFieldRef.containerName")
    elif "fieldRef" not in file:
        yield required("", "one of fieldRef and resourceFieldRef is required")


@book.check("ProjectedVolumeSource")
def _distinct_files(volume: Object) -> Faults:
    paths = set()
    for index, projection in enumerate(volume["sources"] or ()):
        if len(projection) > 1:
            yield forbidden(f"sources[{index}]", "may not specify more than 1 volume type per source")
        for path in (item["path"] for source in projection.values() for item in source.get("items", ())):
            if path and path in paths:
                yield invalid("", path, "conflicting duplicate paths")
            paths.add(path)
