"""The optional packages, and the line that installs those that are missing."""

from importlib.util import find_spec

#: The modules of each extra in ``pyproject.toml``.
EXTRAS = {
    "dask": ("dask", "distributed"),
    "icechunk": ("icechunk",),
    "pcodec": ("pcodec",),
    "plugins": ("hdf5plugin",),
    "remote": ("botocore", "certifi", "obstore", "fsspec", "urllib3"),
    "samples": ("tensorstore",),
    "tables": ("polars", "pyarrow", "dateutil", "xarray"),
    "torch": ("torch", "tensordict"),
}
_PACKAGES = {"dateutil": "python-dateutil"}


def is_installed(module: str) -> bool:
    """This does not import it, which may take seconds."""
    return find_spec(module) is not None


def lack_of(module: str, purpose: object) -> str:
    """Says that ``purpose`` needs the module, with one line that installs all that its extra lacks.

    The line names packages, because on PyPI ``hdmf-zarr[extra]`` is another project.
    """
    extra = next(extra for extra, modules in EXTRAS.items() if module in modules)
    missing = [_PACKAGES.get(each, each) for each in EXTRAS[extra] if each == module or not is_installed(each)]
    return f"{purpose} needs {module}, of the extra `{extra}`: run `pip install {' '.join(missing)}`"


def require(*modules: str, purpose: object, otherwise: str | None = None) -> None:
    """``otherwise`` is a way to do without them."""
    for module in modules:
        if not is_installed(module):
            raise ModuleNotFoundError(
                lack_of(module, purpose) + (f", or {otherwise}" if otherwise else ""), name=module
            )
