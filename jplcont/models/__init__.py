"""The networks and the item table."""
