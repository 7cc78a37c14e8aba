#pragma once

#include <grpcpp/security/credentials.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pillarize/client.hpp"

namespace pillarize::sdk {

/// The IP addresses of an "ipv4:" or "ipv6:" target, as inet_ntop() writes them. Other targets have
/// none.
std::vector<std::string> listed_hosts(std::string_view target);

/// Throws InvalidArgument for TLS files that cannot be used.
std::shared_ptr<grpc::ChannelCredentials> credentials_for(std::string_view target,
                                                          const std::optional<Tls>& tls);

}  // namespace pillarize::sdk
