"""One module for each kind of remote store. Each is a `base.Store`, and `filesystems.remote` chooses among them."""
