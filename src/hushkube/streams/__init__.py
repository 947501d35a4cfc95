"""Both ends of Kubernetes' stream protocols, each translated to and from a `Stream` of the link's channel frames."""
