// A library that a job's script has in LD_PRELOAD. It puts the hook back on the PYTHONPATH of any
// Python that has lost it, since scripts often say `PYTHONPATH=. torchrun` or `export
// PYTHONPATH=src`. Nothing else reaches a Python that is started by its path, from any shell, after
// such a line.

#include <cstdio>
#include <cstdlib>
#include <cstring>

// Only a program that is or embeds Python has this symbol.
extern "C" [[gnu::weak]] int Py_IsInitialized();

namespace {

[[gnu::constructor]] void RestoreHook() {
  const char* hook = &Py_IsInitialized == nullptr ? nullptr : std::getenv("MUSTER_HOOK");
  if (hook == nullptr || *hook == '\0') return;
  const char* path = std::getenv("PYTHONPATH");
  if (path == nullptr) path = "";
  // It must come first, or a sitecustomize of the user's own would hide it.
  if (std::strncmp(path, hook, std::strlen(hook)) == 0) return;
  char* restored = nullptr;
  if (asprintf(&restored, "%s/python%s%s", hook, *path == '\0' ? "" : ":", path) < 0) return;
  setenv("PYTHONPATH", restored, 1);
  std::free(restored);
}

}  // namespace
