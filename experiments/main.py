"""`python -m experiments.main --config=FILE`: the same program as `dgjax train`."""

import sys

from dgjax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
