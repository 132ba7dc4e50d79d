"""``python -m daskeval``."""

from daskeval.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
