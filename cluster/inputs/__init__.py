"""Finds files, and turns them into texts or records.

`discovery` lists the files, and `splits` cuts them into pieces for tasks. In a task, `pieces` opens each through
`filesystems`, `detection` finds its row in `formats`, and one of the `readers` reads it. `texts` feeds a count.
"""
