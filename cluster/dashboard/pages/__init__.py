"""Each module draws one page, and answers its forms by calling the Python API."""
