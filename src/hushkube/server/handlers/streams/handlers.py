"""The handler of each streaming subresource. Imported on first use."""

from hushkube.server.handlers.streams.commands import forward_ports, run_command
from hushkube.server.handlers.streams.logs import logs
from hushkube.server.handlers.streams.proxy import proxy

HANDLERS = {"log": logs, "exec": run_command, "attach": run_command, "portforward": forward_ports, "proxy": proxy}
