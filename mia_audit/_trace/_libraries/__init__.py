"""Adapters that show `trace` the noisy steps of other libraries. None is ever imported for it.

An adapter has `install(patches)`. One that relies on a library's internals lists the releases that
it was tested with.
"""
