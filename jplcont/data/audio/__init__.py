"""Audio files, their tags and their spectrograms."""
