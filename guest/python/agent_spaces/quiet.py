"""Lets a run that wrote nothing end without a round trip to the supervisor. guest/bun/quiet.ts says how."""

import os
from fcntl import ioctl

FIONREAD = 0x541B
NOTHING = bytes(4)

# Copies, since a program may point its own 1 and 2 elsewhere.
_outputs = [os.dup(1), os.dup(2)]


def was_quiet() -> bool:
    try:
        if all(ioctl(fd, FIONREAD, NOTHING) == NOTHING and os.fstat(fd).st_mode == 0o10700 for fd in _outputs):
            return True
        for fd in _outputs:
            if os.fstat(fd).st_mode == 0o10600:
                os.fchmod(fd, 0o700)
    except OSError:
        pass  # The program closed them.
    return False
