"""Where plans run: in this process, on the private server, or on a server given by URL."""
