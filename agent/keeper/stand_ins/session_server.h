// `muster-keeper --session`: runs one command for a stand-in on another host, or on this one.
#pragma once

namespace muster {

// The keeper starts it as the job's user, with the session's connection as descriptor 3. It returns
// the command's exit status, once the stand-in has had all the output or has gone.
int ServeSession();

}  // namespace muster
