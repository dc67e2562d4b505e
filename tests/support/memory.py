"""Measuring memory."""

import tracemalloc


def peak_of(function):
    function()  # compiling allocates too
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
