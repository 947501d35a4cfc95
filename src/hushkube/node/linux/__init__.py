"""Linux's own interfaces: processes, mounts, namespaces, inotify, and the client of the keeper."""
