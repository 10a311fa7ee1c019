"""The entry point: `python -m jplcont.launch --help`."""

from jplcont.cli.main import script

if __name__ == "__main__":
    script()
