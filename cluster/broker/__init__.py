"""The only code that knows a Redis key. `keys.py` lists them all."""
