"""What the operating system gives a process: its limits, mounts, signals and threads."""
