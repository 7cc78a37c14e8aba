#include "client/cpp/credentials.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <utility>

#include "pillarize/text.hpp"
#include "transport/pem.hpp"

namespace pillarize::sdk {
namespace {

namespace tls_api = grpc::experimental;

/// gRPC has checked the certificate's chain, but would look in it for the whole list as one name.
class ListedHostVerifier : public tls_api::ExternalCertificateVerifier {
 public:
  explicit ListedHostVerifier(std::vector<std::string> hosts) : hosts_(std::move(hosts)) {}

  bool Verify(tls_api::TlsCustomVerificationCheckRequest* request,
              std::function<void(grpc::Status)> /*later*/, grpc::Status* status) override {
    const auto is_listed = [&](const grpc::string_ref& name) {
      return std::ranges::count(hosts_, std::string_view(name.data(), name.size())) > 0;
    };
    *status = std::ranges::any_of(request->ip_names(), is_listed)
                  ? grpc::Status::OK
                  : grpc::Status(grpc::StatusCode::UNAUTHENTICATED,
                                 "the certificate names none of " + join(hosts_));
    return true;
  }

  void Cancel(tls_api::TlsCustomVerificationCheckRequest* /*request*/) override {}

 private:
  std::vector<std::string> hosts_;
};

std::shared_ptr<grpc::ChannelCredentials> list_credentials(std::vector<std::string> hosts,
                                                           const grpc::SslCredentialsOptions& pem) {
  std::vector<tls_api::IdentityKeyCertPair> identity;
  if (!pem.pem_cert_chain.empty()) identity.push_back({pem.pem_private_key, pem.pem_cert_chain});
  tls_api::TlsChannelCredentialsOptions options;
  if (!pem.pem_root_certs.empty() || !identity.empty()) {
    options.set_certificate_provider(
        std::make_shared<tls_api::StaticDataCertificateProvider>(pem.pem_root_certs, identity));
  }
  if (!pem.pem_root_certs.empty()) options.watch_root_certs();
  if (!identity.empty()) options.watch_identity_key_cert_pairs();
  options.set_verify_server_certs(true);
  options.set_check_call_host(false);
  options.set_certificate_verifier(
      tls_api::ExternalCertificateVerifier::Create<ListedHostVerifier>(std::move(hosts)));
  return tls_api::TlsCredentials(options);
}

}  // namespace

std::vector<std::string> listed_hosts(std::string_view target) {
  const bool is_ipv6 = target.starts_with("ipv6:");
  if (!is_ipv6 && !target.starts_with("ipv4:")) return {};
  const int family = is_ipv6 ? AF_INET6 : AF_INET;
  std::vector<std::string> hosts;
  for (std::string_view entry : split(target.substr(target.find(':') + 1))) {
    entry.remove_prefix(std::min(entry.find_first_not_of("/["), entry.size()));
    const std::string host(entry.substr(0, entry.find_first_of(is_ipv6 ? "]%" : ":")));
    in6_addr address{};
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (::inet_pton(family, host.c_str(), &address) == 1) {
      hosts.emplace_back(::inet_ntop(family, &address, text.data(), text.size()));
    }
  }
  return hosts;
}

std::shared_ptr<grpc::ChannelCredentials> credentials_for(std::string_view target,
                                                          const std::optional<Tls>& tls) {
  if (!tls) return grpc::InsecureChannelCredentials();
  if (tls->cert.empty() != tls->key.empty()) {
    throw InvalidArgument("mutual TLS needs both a certificate and its key");
  }
  const grpc::SslCredentialsOptions pem{.pem_root_certs = transport::read_pem(tls->ca),
                                        .pem_private_key = transport::read_pem(tls->key),
                                        .pem_cert_chain = transport::read_pem(tls->cert)};
  std::vector<std::string> hosts = listed_hosts(target);
  if (hosts.size() < 2 || !tls->server_name.empty()) return grpc::SslCredentials(pem);
  return list_credentials(std::move(hosts), pem);
}

}  // namespace pillarize::sdk
