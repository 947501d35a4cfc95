"""What a container is on each runtime. `table` lists the runtimes, and each has a package of its own."""
