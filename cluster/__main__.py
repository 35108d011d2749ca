"""The `cluster` command's entry point."""

import sys


def main() -> None:
    try:
        from cluster import cli

        cli.main()
    except KeyboardInterrupt:  # even while the imports go on
        sys.exit(130)


if __name__ == "__main__":
    main()
