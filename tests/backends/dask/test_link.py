"""The parts of Dask that `link.py` uses though they are not public. Run this before raising the bound on Dask."""

import inspect

from distributed import Worker, actor

ADVICE = "this version of Dask calls actors another way: follow distributed.actor.Actor in backends/dask/link.py"


def test_a_worker_still_takes_the_call_that_we_make():
    parameters = inspect.signature(getattr(Worker, "actor_execute", lambda: None)).parameters
    assert {"function", "actor", "args", "kwargs"} <= set(parameters), ADVICE


def test_the_scheduler_can_still_pass_it_on():
    assert list(inspect.signature(getattr(actor, "ProxyRPC", lambda: None)).parameters) == ["rpc", "address"], ADVICE
