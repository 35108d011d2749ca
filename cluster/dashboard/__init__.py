"""The dashboard offers the commands' work in a browser. See docs/dashboard.md.

Every page is drawn here, from its address alone. The browser asks for it again to stay current, and posts forms.
"""
