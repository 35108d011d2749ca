"""Counts on many hosts under random faults, and measures what faults and scheduling cost."""
