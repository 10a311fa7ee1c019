"""A file for each format of playlists. ../registry.py lists them."""
