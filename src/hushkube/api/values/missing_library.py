"""What happens where a compiled library has no build, so that hushkube was installed without it."""

import platform

from hushkube.api.status import BadRequest


class MissingLibrary(BadRequest, ValueError):
    """Only the request that needs the library is refused."""

    def __init__(self, feature: str, library: str) -> None:
        super().__init__(
            f"this server cannot check {feature}: the library {library} is not installed for its Python, "
            f"{platform.python_version()}. Install hushkube with Python 3.11 to 3.14"
        )
