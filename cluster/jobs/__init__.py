"""Runs every kind of job in one way: search, guard, run, resume and deliver. Start at `driver.py`."""
