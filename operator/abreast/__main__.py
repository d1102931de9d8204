"""The command `abreast`."""

import os
import signal


def main() -> None:
    # Linux drops a signal for which PID 1 has no handler, so a container would ignore SIGTERM during the imports.
    if os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    # The Kubernetes client looks for the home folder as it is imported, and a user with no name has none.
    if os.path.expanduser("~") == "~":  # noqa: PTH111
        os.environ["HOME"] = "/"

    from abreast import cli

    cli.main(prog_name="abreast")


if __name__ == "__main__":
    main()
