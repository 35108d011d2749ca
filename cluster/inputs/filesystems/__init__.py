"""Where a file's bytes come from, and how a change to them is noticed. A file system does three things:

- It lists files as `model.Source`s. The submitter does that once for each job, with `discovery.search.find`.
- It gives each a `stamp` for its version. Only this package looks inside one.
- It opens a source as a `model.OpenFile`, whose `read_at` gives a range of that version or raises Unreadable.

`growing.open_here` opens files on this host, `read_ahead.RemoteFile` those in the `store`, and `broker.relay` gets
either kind from the submitter.
"""
