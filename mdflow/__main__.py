"""The entry point for `python -m mdflow`."""

from mdflow.cli import main

if __name__ == "__main__":
    main()
