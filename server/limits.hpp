#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "pillarize/limits.hpp"

namespace pillarize::server {

inline constexpr std::int64_t mebibyte = std::int64_t{1} << 20;

/// What the server takes on. The table below explains each member.
struct Limits {
  std::int64_t request_bytes = 256 * mebibyte;
  std::int64_t points = 16'000'000;
  std::int64_t frames = 1024;
  std::int64_t fields = 64;
  std::int64_t output_bytes = 2000 * mebibyte;
  std::int64_t memory_bytes = 4096 * mebibyte;
  std::int64_t requests = 512;
  std::int64_t connections = 1024;
  std::int64_t shared_bytes = 4096 * mebibyte;
  std::int64_t client_shared_bytes = 1024 * mebibyte;
  std::int64_t workspaces = 8;
  std::int64_t workspace_bytes = 512 * mebibyte;
  std::int64_t reply_seconds = 30;
};

struct LimitKey {
  /// The flag, without its dashes.
  std::string_view name;
  std::int64_t Limits::* member;
  /// The highest setting that can be honoured.
  std::int64_t ceiling;
  std::string_view help;
};

/// A Protobuf message holds under 2 GiB, and a reply has more in it than its tensors.
inline constexpr std::int64_t max_payload_bytes = 2040 * mebibyte;

inline constexpr std::array<LimitKey, 13> limit_keys{{
    {"max-request-bytes", &Limits::request_bytes, max_payload_bytes, "Size of one request"},
    {"max-points", &Limits::points, limits::points_per_call, "Points in one request"},
    {"max-frames", &Limits::frames, 16384, "Frames in one request"},
    {"max-fields", &Limits::fields, 65536, "Fields of a spec or of a cloud"},
    {"max-output-bytes", &Limits::output_bytes, max_payload_bytes,
     "The dense result of one request"},
    {"max-memory-bytes", &Limits::memory_bytes, limits::output_bytes,
     "Points and results of all requests in hand, unread replies included"},
    {"max-requests", &Limits::requests, 1 << 20, "Requests in hand, unread replies included"},
    {"max-connections", &Limits::connections, 1 << 20, "Open connections"},
    {"max-shared-bytes", &Limits::shared_bytes, limits::output_bytes,
     "Shared host and device memory of all clients"},
    {"max-client-shared-bytes", &Limits::client_shared_bytes, limits::output_bytes,
     "Shared host and device memory of one client"},
    {"max-workspaces", &Limits::workspaces, 4096, "Specs that each worker keeps a workspace for"},
    {"max-workspace-bytes", &Limits::workspace_bytes, limits::output_bytes,
     "Workspace memory that each worker keeps between requests"},
    {"max-reply-seconds", &Limits::reply_seconds, 86400,
     "How long a reply may go unread before its call is cancelled"},
}};

}  // namespace pillarize::server
