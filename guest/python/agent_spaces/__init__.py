"""The Python runtime of a space.

Every start of Python pays for what is imported here, so these modules use the built-in ones
(`_json`, `_socket`, `_ast`) and import the rest only when it is needed.
"""
