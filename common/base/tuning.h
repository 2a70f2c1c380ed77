// Settings of the libraries that every one of Muster's programs wants.
#pragma once

namespace muster {

// Call first in main.
void TuneLibraries();

}  // namespace muster
