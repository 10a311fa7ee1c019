"""Devices, processes and stored files."""
