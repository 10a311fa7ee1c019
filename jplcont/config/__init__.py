"""Settings, and the presets that name sets of them."""
