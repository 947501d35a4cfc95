"""Images: their names, pulling and loading them, the user's store of them, and their unpacked layers.

A runtime uses `node_images.NodeImages`, or `policy.ImagePuller` if it has a store of its own.
"""
