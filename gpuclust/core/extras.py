"""Optional dependencies."""

from importlib.util import find_spec


def require(module: str, extra: str, purpose: str) -> None:
    """Raise an error that names the extra, if the module is not installed."""
    if find_spec(module) is None:
        raise ModuleNotFoundError(
            f'{purpose} needs {module}, from the {extra} extra: run pip install ".[{extra}]" in the gpuclust checkout',
            name=module,
        )
