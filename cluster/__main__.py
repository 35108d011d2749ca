"""The `cluster` command's entry point."""

import gc
import sys

from cluster.config import tune_process


def main() -> None:
    tune_process()
    try:
        from cluster import cli

        cli.main()
    except KeyboardInterrupt:  # even while the imports go on
        sys.exit(130)
    finally:
        gc.freeze()  # or the interpreter would search all that was imported for cycles on its way out


if __name__ == "__main__":
    main()
