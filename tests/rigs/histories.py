"""Recording what concurrent clients of a cluster asked and were told, for `linearizability.check`."""

import http.client
import json
import math
import random
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count
from urllib.parse import urlsplit

from tests.rigs.api import MERGE
from tests.rigs.linearizability import Change, Operation, check
from tests.rigs.waiting import until

NAMESPACE = "history"
PATH = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
NAMES = tuple(f"key-{n}" for n in range(6))
_VERBS = ("get", "get", "list", "create", "create", "update", "update", "update", "patch", "patch", "delete")
_BROKEN = (OSError, http.client.HTTPException, json.JSONDecodeError)


def _revision(obj):
    return int(obj["metadata"]["resourceVersion"])


class History:
    """Clients work on a few ConfigMaps, each through any of the servers, and one watcher resumes whenever it is cut."""

    def __init__(self, apis, seed, patience=20):
        """A client gives up on a request after `patience` seconds."""
        self._patience = patience
        self.operations = []
        self.changes = []
        self.faults = []
        self._apis = apis
        self._seed = seed
        self._tokens = count()
        self._working = True
        self._watching = True
        self._start = _revision(apis[0].create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}}))
        self.acknowledged = 0

    def after(self, writes):
        """Return once so many further writes have been acknowledged."""
        wanted = self.acknowledged + writes
        until(lambda: self.acknowledged >= wanted or self.faults, 90, 0.001)
        assert not self.faults, self.faults

    @contextmanager
    def recording(self, clients=6):
        """At the end of the block the first server must be up. The history is then checked."""
        workers = [threading.Thread(target=self._work, args=(n,), daemon=True) for n in range(clients)]
        watcher = threading.Thread(target=self._watch, daemon=True)
        for thread in (*workers, watcher):
            thread.start()
        try:
            yield self
            self._working = False
            for worker in workers:
                worker.join()
            self._finish()
        finally:
            self._working = self._watching = False
        watcher.join()
        assert not self.faults, self.faults
        check(self.operations, self.changes)

    def _finish(self):
        """A last write and list, so that the watcher is known to have seen everything, and the end state is checked."""
        connection = self._connect(self._apis[0], 20)
        last = self._perform(connection, self._apis[0], "create", "last", 0)
        assert last.code == 201, last
        self._perform(connection, self._apis[0], "list", "", 0)
        connection.close()
        until(lambda: self.faults or (self.changes and self.changes[-1].revision >= last.revision), 60)

    def _connect(self, api, seconds):
        return http.client.HTTPSConnection(urlsplit(api.credentials.server).netloc, context=api.tls, timeout=seconds)

    def _work(self, number):
        chance = random.Random(f"{self._seed}/{number}")
        known = {}
        connections = [(self._connect(api, self._patience), api) for api in self._apis]
        while self._working:
            (connection, api) = chance.choice(connections)
            name = chance.choice(NAMES)
            verb = chance.choice(_VERBS)
            if verb in ("update", "delete") and not known.get(name):
                verb = "get"
            done = self._perform(connection, api, verb, name, known.get(name, 0))
            if done.code is None:
                time.sleep(0.02)
            elif verb != "list":
                known[name] = done.revision
        for connection, _ in connections:
            connection.close()

    def _perform(self, connection, api, verb, name, expected):
        token = str(next(self._tokens))
        body = {"metadata": {"name": name}, "data": {"token": token}}
        guard = {"resourceVersion": str(expected)}
        method, path, body = {
            "get": ("GET", f"{PATH}/{name}", None),
            "list": ("GET", PATH, None),
            "create": ("POST", PATH, body),
            "update": ("PUT", f"{PATH}/{name}", {**body, "metadata": {"name": name, **guard}}),
            "patch": ("PATCH", f"{PATH}/{name}", body),
            "delete": ("DELETE", f"{PATH}/{name}", {"preconditions": guard}),
        }[verb]
        media = MERGE if verb == "patch" else "application/json"
        done = Operation(verb, name, token, expected, time.monotonic(), math.inf)
        try:
            headers = {"Authorization": f"Bearer {api.credentials.token}", "Content-Type": media}
            connection.request(method, path, body and json.dumps(body).encode(), headers)
            response = connection.getresponse()
            done = self._answered(done, response.status, json.loads(response.read()))
        except _BROKEN:
            connection.close()
        self.operations.append(done)
        return done

    def _answered(self, done, code, answer):
        if code >= 500:
            return done
        done = done._replace(ended=time.monotonic(), code=code)
        if code >= 300:
            return done
        if done.verb == "list":
            items = {item["metadata"]["name"]: _revision(item) for item in answer["items"]}
            items.pop("kube-root-ca.crt", None)
            return done._replace(revision=_revision(answer), items=items)
        if done.verb == "get":
            return done._replace(revision=_revision(answer), token=answer["data"]["token"])
        self.acknowledged += 1
        return done if done.verb == "delete" else done._replace(revision=_revision(answer))

    def _watch(self):
        chance = random.Random(self._seed)
        while self._watching:
            after = self.changes[-1].revision if self.changes else self._start
            query = {"watch": "true", "resourceVersion": after, "timeoutSeconds": 1}
            with suppress(*_BROKEN), chance.choice(self._apis).open("GET", PATH, **query) as response:
                for event in map(json.loads, response if response.status == 200 else ()):
                    self._saw(event["type"], event["object"])
            time.sleep(0.01)

    def _saw(self, change, obj):
        if change == "ERROR":
            if obj["code"] < 500:  # it is never far enough behind for a 410
                self.faults.append(obj)
        elif obj["metadata"]["name"] != "kube-root-ca.crt":
            token = None if change == "DELETED" else obj["data"]["token"]
            self.changes.append(Change(_revision(obj), obj["metadata"]["name"], token))
