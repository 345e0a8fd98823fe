"""Loaded into every Python that a space starts, so that its program has the tools."""

import os

# A kernel is told the names with its first run, and has no run before that.
if "AGENT_SPACES_RUN" in os.environ:
    from agent_spaces.script import prepare

    prepare()
