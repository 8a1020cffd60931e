"""A small stand-in for LUCI's recipe engine, for machines without depot_tools.

Its only interface is the command line of recipes.py, and the API that recipes see.
"""
