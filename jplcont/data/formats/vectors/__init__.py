"""Files of one vector a track."""
