"""The compiled part of `matrix`; see `cluster.native`. Keys are counted by the kernels of `text`."""
