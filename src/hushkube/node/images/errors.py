"""Why an image cannot be had."""


class ImageError(OSError):
    """An image, a registry or the store is at fault. It is an OSError so that callers handle a full disk alike."""


def reason_of(error: OSError) -> str:
    """Its words, without Python's `[Errno 28]`."""
    if error.strerror and error.filename:
        return f"{error.strerror}: {error.filename}"
    return error.strerror or str(error)
