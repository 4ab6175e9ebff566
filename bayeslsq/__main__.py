"""Let ``python -m bayeslsq`` stand for the `bayeslsq` command."""

from bayeslsq.cli import main

if __name__ == "__main__":
    main(prog_name="bayeslsq")
