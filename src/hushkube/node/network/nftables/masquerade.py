"""The rule that lets pods out under another address, alone in a table of its own."""

import socket

from hushkube.node.network.addresses import POD_RANGE
from hushkube.node.network.nftables import expressions as nft
from hushkube.node.network.nftables.messages import POSTROUTING, Hook, TableMessages, commit


def masquerade(netfilter: socket.socket, name: str, way: int, interface: str) -> None:
    """Packets that arrive or leave by this interface take the address of the one that they leave by.

    Those for a pod are left as they are.
    """
    table = TableMessages(name)
    on_interface = nft.load_fact(0, way) + nft.equals(0, interface.encode() + b"\0")
    for_no_pod = nft.load_destination(0) + nft.between(0, POD_RANGE[0].packed, POD_RANGE[-1].packed, inside=False)
    steps = (
        table.new_table(),
        table.new_chain("out", Hook("nat", POSTROUTING, 100)),
        table.empty_chain("out"),
        table.new_rule("out", on_interface + for_no_pod + nft.masquerade()),
    )
    commit(netfilter, steps)


def delete_table(netfilter: socket.socket, name: str) -> None:
    commit(netfilter, [TableMessages(name).delete_table()])
