"""Says why a load failed: briefly in the error that MLServer passes on, and in full in a note for the agent."""

import contextlib
import json
import re
import traceback
import warnings
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

_ERROR_BYTES = 2000  # An error travels in gRPC metadata, which has room for 8 KiB, and where a byte can take three.
_FAILURE = ".failure"
_SEARCHED_BYTES = 64 * 2**20
_PICKLED_VERSION = re.compile(rb"(?s)_sklearn_version.{2,12}?(\d+\.\d+(?:\.\d+)?(?:(?:rc|\.dev|\.post)\d+)?)")


@contextlib.contextmanager
def explained(copy_folder: Path, model_file: Path) -> Iterator[None]:
    """MLServer passes on only an error's text, which for a corrupt pickle is a bare number."""
    # scikit-learn only warns of a model that another version saved, and may then give wrong answers.
    warnings.filterwarnings("error", message="Trying to unpickle estimator")
    try:
        yield
    except (Exception, SystemExit) as error:
        reason, requirements = in_brief(error), []
        if versions := _clashing_versions(error, model_file):
            saved, installed = versions
            requirements = [f"scikit-learn=={saved}"]
            reason = (
                f"it was saved by scikit-learn {saved}, and the server has {installed}. Start an agent whose "
                f"--requirements file has {requirements[0]}, or save the model again with {installed}"
            )
        with contextlib.suppress(OSError):
            (copy_folder / _FAILURE).write_text(json.dumps([_traceback(error), requirements]))
        raise RuntimeError(reason) from error


def in_brief(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".encode(errors="replace")[:_ERROR_BYTES].decode(errors="ignore")


def _traceback(error: BaseException) -> str:
    """Without the frames of Roost and of the import system, which tell a model's author nothing."""
    report = traceback.TracebackException.from_exception(error)
    noise = (str(Path(__file__).parent), contextlib.__file__, "<frozen importlib")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(noise)]
    return "".join(report.format())


def _clashing_versions(error: BaseException, model_file: Path) -> tuple[str, str] | None:
    with contextlib.suppress(Exception):  # It is no pickle, or scikit-learn is not there.
        saved = getattr(error, "original_sklearn_version", None) or _pickled_version(model_file)
        if saved and saved != (installed := metadata.version("scikit-learn")):
            return saved, installed
    return None


def _pickled_version(model_file: Path) -> str | None:
    """For a pickle that broke before scikit-learn could compare versions."""
    from joblib.numpy_pickle_utils import _COMPRESSORS, _detect_compressor

    with model_file.open("rb") as file:
        compressor = _COMPRESSORS.get(_detect_compressor(file))
        found = _PICKLED_VERSION.search(
            (compressor.decompressor_file(file) if compressor else file).read(_SEARCHED_BYTES)
        )
    return found[1].decode() if found else None
