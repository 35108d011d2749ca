"""A count from start to end: its request, its plan of stages, and what users can do with its job."""
