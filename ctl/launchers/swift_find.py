# Prints the folder of the swift package without importing it, which takes many seconds.
import importlib.util
import sys

sys.path.pop(0)  # The job's own folder may hold something named swift.
found = importlib.util.find_spec("swift")
if not found or not found.submodule_search_locations:
    sys.exit("ms-swift is not installed for " + sys.executable)
print(found.submodule_search_locations[0])
