"""The keeper's answers to the requests about images."""

import os
import selectors
import socket
from functools import partial

from hushkube.node.keeper import id_maps, networks, requests, syscalls
from hushkube.node.keeper.images import spawning
from hushkube.node.keeper.images.watches import Watches
from hushkube.node.keeper.requests import Command, Gift, Network, PodNamespaces, PodSetup, UserIds, fields_in
from hushkube.node.keeper.shim import CommandFiles, restore_signals
from hushkube.node.keeper.volumes import give_to_group


class ImageRequests:
    """Takes those requests apart, and has the watches of the containers that run."""

    def __init__(self, selector: selectors.BaseSelector) -> None:
        self.watches = Watches(selector)

    def serve(self, verb: bytes, folder: str, attached: list[int], agent: socket.socket) -> None:
        if verb == requests.WATCH:
            self.watches.watch(folder)
            agent.send(requests.MADE)
        elif verb == requests.USERS:
            networks.hand_over(partial(_new_users, UserIds(*fields_in(attached[0]))), agent)
        elif verb == requests.POD:
            networks.hand_over(partial(_new_pod, PodSetup(*fields_in(attached[0])), *attached[1:]), agent)
        else:
            networks.hand_over(partial(_give, Gift(*fields_in(attached[0])), PodNamespaces(*attached[1:])), agent)

    def start(self, command: Command, attached: list[int], agent: socket.socket, files: CommandFiles) -> None:
        pod = PodNamespaces(*attached[:3])
        network = Network(*attached[3:6]) if command.networked else None
        targets = attached[6:] if command.networked else attached[3:]
        spawning.start(command, files, agent, spawning.Surroundings(pod, network, next(iter(targets), None)))

    def execute(self, command: Command, files: CommandFiles, container: int, agent: socket.socket) -> None:
        spawning.execute(command, files, agent, container)


def _new_users(ids: UserIds) -> list[int]:
    restore_signals()  # a child writes the maps, and is waited for
    uids = tuple(id_maps.IdRange(*each) for each in ids.uids)
    gids = tuple(id_maps.IdRange(*each) for each in ids.gids)
    id_maps.enter(id_maps.IdMaps(id_maps.IdMode(ids.mode), uids, gids))
    return [os.open("/proc/self/ns/user", os.O_RDONLY)]


def _new_pod(setup: PodSetup, owner: int, network: int | None = None) -> list[int]:
    syscalls.join(owner, syscalls.NEW_USER)
    if network is not None:
        syscalls.join(network, syscalls.NEW_NETWORK)
    syscalls.unshare(syscalls.NEW_MOUNTS | (syscalls.NEW_IPC if setup.own_ipc else 0))
    for name, value in setup.sysctls.items():
        try:
            networks.write_setting(f"/proc/sys/{name.replace('.', '/')}", value)
        except OSError as error:
            raise OSError(f'cannot set the sysctl {name} to "{value}": {error.strerror}') from None
    for folder, size in setup.memory_folders.items():
        syscalls.mount("tmpfs", folder, f"size={size}" if size else "")
    return [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("user", "mnt", "ipc")]


def _give(gift: Gift, pod: PodNamespaces) -> list[int]:
    syscalls.join(pod.user, syscalls.NEW_USER)
    syscalls.join(pod.mounts, syscalls.NEW_MOUNTS)
    give_to_group(gift.folder, gift.group, always=gift.always)
    return []
