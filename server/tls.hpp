#pragma once

#include "server/config.hpp"

namespace pillarize::server {

/// Throws InvalidArgument, naming the flag and the cause, unless the settings can serve TLS. gRPC
/// would only log the fault, and then drop every connection.
void check_tls(const TlsConfig& tls);

}  // namespace pillarize::server
