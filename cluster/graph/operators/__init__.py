"""The steps that a graph is made of: mappers, reducers, sorts and joins."""
