#include "controller/certificates.h"

#include <initializer_list>
#include <memory>
#include <utility>

#include "openssl/ec.h"
#include "openssl/evp.h"
#include "openssl/pem.h"
#include "openssl/x509v3.h"

#include "common/base/random.h"
#include "common/base/status.h"
#include "common/os/files.h"
#include "common/trust/token.h"

namespace muster {
namespace {

struct Party {
  std::shared_ptr<EVP_PKEY> key{EVP_EC_gen("P-256"), EVP_PKEY_free};
  std::shared_ptr<X509> certificate{X509_new(), X509_free};
};

using Extensions = std::initializer_list<std::pair<int, std::string>>;

// Valid from the distant past to the end of time: a wrong clock or a forgotten renewal must not
// cut a cluster off in the middle of a run.
bool Certify(const Party& subject, const std::string& name, const Party& issuer, int64_t serial,
             Extensions extensions) {
  X509* certificate = subject.certificate.get();
  if (subject.key == nullptr || certificate == nullptr) return false;
  bool ok =
      X509_set_version(certificate, X509_VERSION_3) == 1 &&
      ASN1_INTEGER_set_int64(X509_get_serialNumber(certificate), serial) == 1 &&
      ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "19700101000000Z") == 1 &&
      ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z") == 1 &&
      X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1,
                                 0) == 1 &&
      X509_set_issuer_name(certificate, X509_get_subject_name(issuer.certificate.get())) == 1 &&
      X509_set_pubkey(certificate, subject.key.get()) == 1;
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer.certificate.get(), certificate, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    X509_EXTENSION* extension = X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str());
    ok = ok && extension != nullptr && X509_add_ext(certificate, extension, -1) == 1;
    X509_EXTENSION_free(extension);
  }
  return ok && X509_sign(certificate, issuer.key.get(), EVP_sha256()) > 0;
}

template <typename Writer>
std::string ToPem(Writer write) {
  const std::shared_ptr<BIO> memory(BIO_new(BIO_s_mem()), BIO_free);
  write(memory.get());
  char* data = nullptr;
  const auto size = BIO_get_mem_data(memory.get(), &data);
  return {data, static_cast<size_t>(size)};
}

absl::Status Save(const Party& party, const std::string& stem) {
  const std::string key = ToPem([&](BIO* out) {
    PEM_write_bio_PrivateKey(out, party.key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
  RETURN_IF_ERROR(ReplaceFile(stem + ".key", key, Sync::kYes));
  return ReplaceFile(stem + ".pem",
                     ToPem([&](BIO* out) { PEM_write_bio_X509(out, party.certificate.get()); }),
                     Sync::kYes);
}

absl::Status MakeCertificates(const std::string& folder) {
  const Party authority;
  const Party server;
  if (!Certify(authority, "Muster CA " + RandomHex(4), authority, 1,
               {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                {NID_key_usage, "critical,keyCertSign"},
                {NID_subject_key_identifier, "hash"}}) ||
      !Certify(server, kServerName, authority, 2,
               {{NID_subject_alt_name, absl::StrCat("DNS:", kServerName)},
                {NID_key_usage, "critical,digitalSignature"},
                {NID_ext_key_usage, "serverAuth"},
                {NID_authority_key_identifier, "keyid"}})) {
    return absl::InternalError("OpenSSL cannot make the cluster's certificates");
  }
  RETURN_IF_ERROR(MakeFolder(folder));
  RETURN_IF_ERROR(Save(server, folder + "/server"));
  // Last, since its presence says that all are there.
  return Save(authority, folder + "/ca");
}

}  // namespace

absl::StatusOr<Certificates> LoadOrMakeCertificates(const std::string& state_folder) {
  const std::string folder = state_folder + "/tls";
  ASSIGN_OR_RETURN(const bool made, IsThere(folder + "/ca.pem"));
  if (!made) RETURN_IF_ERROR(MakeCertificates(folder));
  Certificates certificates;
  ASSIGN_OR_RETURN(certificates.ca_pem, ReadFile(folder + "/ca.pem"));
  ASSIGN_OR_RETURN(certificates.server.key_pem, ReadFile(folder + "/server.key"));
  ASSIGN_OR_RETURN(certificates.server.certificate_pem, ReadFile(folder + "/server.pem"));
  return certificates;
}

}  // namespace muster
