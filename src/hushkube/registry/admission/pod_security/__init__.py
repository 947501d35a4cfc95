"""The Pod Security Standards, and how a namespace's labels apply them."""
