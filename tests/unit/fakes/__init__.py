"""Stand-ins for what the helper talks to: a CRI server, an NRI runtime, a kernel and a whole node."""

import os

# gRPC restarts its threads in a forked child, where they can abort it before it has run its command.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
