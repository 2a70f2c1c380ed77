"""Notices that what a standby has imported is no longer what a cold start would import."""

from __future__ import annotations

import os
import sys

from muster_hook.standby import namespaces, origin, sources

# Native code reads variables unseen. It is taken to read those that start with one of these words,
# or with the name of a native library or package that is loaded.
NATIVE_WORDS = frozenset(
    b"ARROW ASCEND ATEN BLIS C10 CAFFE2 CUBLAS CUDA CUDNN DNNL FI FLAGS GLIBC GLOG GLOO GOMP GOTO"
    b" HCCL HIP HOME HSA JAX KINETO KMP LANG LC LD MALLOC MKL MKLDNN NCCL NPY NVIDIA OMP ONEDNN"
    b" OPENBLAS PATH PYTORCH RAYON RCCL ROCR TF TMPDIR TORCH TZ UCX XLA".split()
)
# Muster sets these. A framework reads them only when it joins its peers, or dumps its recorder.
READ_LATER = frozenset(
    b"TORCH_FR_DUMP_TEMP_FILE TORCH_NCCL_DEBUG_INFO_TEMP_FILE TORCH_NCCL_ENABLE_TIMING"
    b" TORCH_NCCL_TRACE_BUFFER_SIZE JAX_COORDINATOR_ADDRESS".split()
)
NOT_FILES = ("/proc/", "/sys/", "/dev/", "/memfd:")


def mapped_files() -> set[str]:
    lines = os.fsdecode(origin.read("/proc/self/maps")).splitlines()
    return {line[line.index("/") :] for line in lines if "/" in line}


class NativeReads:
    def __init__(self) -> None:
        self._words = set(NATIVE_WORDS)
        for path in mapped_files():
            name = os.path.basename(path).lstrip("_")
            names = [name[3:] if name.startswith("lib") else name, path.partition("-packages/")[2]]
            for each in names if ".so" in name else ():
                word = each.replace("/", ".").replace("-", ".").replace("_", ".").partition(".")[0]
                self._words.add(os.fsencode(word.upper()))
        self._words -= {b"", b"RANK"}

    def __contains__(self, name: bytes) -> bool:
        is_native = name.startswith(b"PYTHON") or name.partition(b"_")[0] in self._words
        return is_native and name not in READ_LATER


def _mark(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Files:
    def __init__(self, own_sources: dict[str, bytes]) -> None:
        self._sources = own_sources
        self._marks: dict[str, object] = {}
        self._listings: dict[str, set[str]] = {}
        # The top-level modules that imports have asked for, whether they were found or not.
        self.sought: set[str] = set()

    def add(self, modules: dict[str, object], opened: set[str]) -> None:
        for module in filter(namespaces.is_module, modules.values()):
            opened.add(namespaces.attributes_of(module).get("__file__", ""))
        for path in opened:
            if type(path) is str and path.startswith("/") and not path.startswith(NOT_FILES):
                self._marks.setdefault(path, _mark(path))
        for folder in map(os.path.abspath, sys.path):
            if folder not in self._listings:
                self._listings[folder] = self._list(folder)

    def forget(self, folder: str) -> None:
        self._marks = {path: it for path, it in self._marks.items() if not path.startswith(folder)}
        self._listings.pop(f"{folder}/python", None)

    def find_change(self) -> str:
        """Returns a file that has changed, come or gone, or ""."""
        for path, known in self._sources.items():
            if sources.fingerprint(origin.read(path)) != known:
                return path
        for folder, listing in self._listings.items():
            for name in self._list(folder) ^ listing:
                # The job writes all kinds of things into its own folders.
                if sources.is_among_packages(folder) or name.partition(".")[0] in self.sought:
                    return f"{folder}/{name}"
        return next((path for path, mark in self._marks.items() if _mark(path) != mark), "")

    @staticmethod
    def _list(folder: str) -> set[str]:
        try:
            names = set(os.listdir(folder)) - {"__pycache__"}
        except OSError:
            return set()
        if sources.is_among_packages(folder):
            return names
        # A plain folder, such as `wandb` or `datasets`, loses to an installed package of its name.
        return {
            name
            for name in names
            if name.endswith((".py", ".so")) or os.path.exists(f"{folder}/{name}/__init__.py")
        }
