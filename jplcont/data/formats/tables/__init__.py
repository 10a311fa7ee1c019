"""Which column of a table is which, and how its rows become playlists."""
