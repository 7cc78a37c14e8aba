#include "server/config.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <memory>

#include "pillarize/error.hpp"

namespace pillarize::server {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// Adds OpenSSL's reason for its last failure.
[[noreturn]] void cannot_use(const std::string& complaint) {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  throw InvalidArgument(complaint + (reason != nullptr ? ": " + std::string(reason) : ""));
}

/// The first object of its kind in `pem`, or null. It never asks for a passphrase.
template <typename T>
Owned<T> read(const std::string& pem, T* (*reader)(BIO*, T**, pem_password_cb*, void*),
              void (*free)(T*)) {
  const Owned<BIO> text(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_vfree);
  return {reader(text.get(), nullptr, [](char*, int, int, void*) { return -1; }, nullptr), free};
}

}  // namespace

void check_tls(const TlsConfig& tls) {
  if (tls.cert.empty() || tls.key.empty()) {
    throw InvalidArgument("TLS needs both --tls-cert and --tls-key");
  }
  const Owned<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  const auto cert = read(tls.cert, PEM_read_bio_X509, X509_free);
  if (!cert || SSL_CTX_use_certificate(context.get(), cert.get()) != 1) {
    cannot_use("--tls-cert has no PEM certificate that can be used");
  }
  const auto key = read(tls.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!key) cannot_use("--tls-key has no PEM private key without a passphrase");
  if (X509_check_private_key(cert.get(), key.get()) != 1) {
    cannot_use("--tls-key is not the key of --tls-cert");
  }
  if (!tls.client_ca.empty() && !read(tls.client_ca, PEM_read_bio_X509, X509_free)) {
    cannot_use("--tls-client-ca has no PEM certificate");
  }
}

}  // namespace pillarize::server
