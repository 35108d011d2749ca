"""All that is said to Redis and RQ: jobs, queues, blobs and relayed files. `keys.py` lists every key."""
