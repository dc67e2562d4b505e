"""Which of a cluster's workers can take part."""

import logging
import time
from collections.abc import Callable
from typing import Any

from distributed import Client

import gpuclust
from gpuclust.backends.dask.replica import Resources

logger = logging.getLogger("gpuclust")

REFRESH_SECONDS = 0.25


def _probe() -> Callable[..., Any]:
    """A local function is pickled whole, so this one runs on a worker that has no gpuclust."""

    def look(worker: Any, version: str) -> Any:
        try:
            import gpuclust

            if gpuclust.__version__ != version:
                return f"has gpuclust {gpuclust.__version__}"
            from gpuclust.backends.dask.replica import describe
        except ImportError as error:
            return f"cannot import gpuclust ({error})"
        return describe(worker)

    async def probe(version: str, dask_worker: Any) -> Any:
        import asyncio

        found = await asyncio.to_thread(look, dask_worker, version)  # importing is slow, and must not stop heartbeats
        return found if isinstance(found, str) else list(found)

    return probe


class Roster:
    """Making one raises RuntimeError if a worker cannot run this version. One that joins later is only passed over."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._kits: dict[str, Resources | None] = {}
        self._refreshed = 0.0
        if faults := self._refresh():
            raise RuntimeError(faults)

    def workers(self, fresh: bool = False) -> dict[str, Resources]:
        """By address. Where some have a GPU, the others would only hold them up, and are left out."""
        if (fresh or time.monotonic() > self._refreshed + REFRESH_SECONDS) and (faults := self._refresh()):
            logger.warning("%s; going on without it", faults)
        offers = {address: offer for address, offer in self._kits.items() if offer is not None}
        return {address: offer for address, offer in offers.items() if offer.backend == "cuda"} or offers

    def _refresh(self) -> str:
        """Returns what is wrong with the new workers."""
        present, version, faults = self._client.nthreads(), gpuclust.__version__, []
        self._kits = {address: offer for address, offer in self._kits.items() if address in present}
        new = [address for address in present if address not in self._kits]
        answers = self._client.run(_probe(), version, workers=new, on_error="return") if new else {}
        for address, answer in sorted(answers.items()):
            if isinstance(answer, list | tuple):
                self._kits[address] = Resources(*answer)
            elif not isinstance(answer, OSError):  # which means that it has just left
                self._kits[address] = None
                advice = f", but the client has {version}: install that version on every worker"
                faults.append(f"{address} " + (answer + advice if isinstance(answer, str) else f"failed: {answer}"))
        self._refreshed = time.monotonic()
        others = f" ({len(faults)} workers are unusable)" if len(faults) > 1 else ""
        return f"the Dask worker at {faults[0]}{others}" if faults else ""
