"""The keeper: one small process for each node, which starts containers and writes their logs.

It forks in a millisecond, where the agent is large and has threads, and it outlives the agent, so containers can
write while that is down. To stay small it imports only a few standard modules and nothing else of hushkube.
"""
