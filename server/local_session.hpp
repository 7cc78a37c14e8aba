#pragma once

#include <stop_token>
#include <string>

#include "server/engine.hpp"
#include "transport/descriptor.hpp"

namespace pillarize::server {

/// Serves one connection of pillarize/v1/local.proto until the client goes or `stop` is requested.
/// It then waits for the connection's work in the engine, and frees its shared memory.
/// `gpu_uuid` is that of the engine's device, or empty.
void serve_local_session(Engine& engine, transport::Descriptor socket, const std::string& gpu_uuid,
                         const std::stop_token& stop);

}  // namespace pillarize::server
