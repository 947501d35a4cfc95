"""The run-time side of `types.pyi`: every struct is a plain dict."""


def __getattr__(name: str) -> type:
    if name.startswith("_"):
        raise AttributeError(name)
    return dict
