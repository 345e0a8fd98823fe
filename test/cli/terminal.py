"""Runs a command in a new pseudo-terminal, whose keyboard is stdin and whose screen is stdout."""

import os
import pty
import sys

sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))
