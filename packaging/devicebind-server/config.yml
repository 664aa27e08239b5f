# The settings of devicebind-server.service. /usr/share/doc/devicebind-server/server-reference.md describes them all.
# After a change: systemctl restart devicebind-server
# Every user can read this file, so name secrets by their files. Relative paths start from this folder.

# PostgreSQL in place of SQLite. server.md, beside the reference, has the steps.
#dsn: postgres://devicebind@db.example.org/devicebind?sslmode=verify-full&sslrootcert=/etc/devicebind-server/db-ca.pem&passfile=/etc/devicebind-server/pgpass

# It listens on 127.0.0.1:4433, and for administration on 127.0.0.1:4434. The unit's options change that.
#serve:
#  public:
#    # The address that devices use. TPM evidence is bound to it.
#    base_url: https://login.example.org/
#    # Behind a proxy, the addresses whose X-Forwarded-For counts.
#    trusted_proxies: [127.0.0.1]
#    # Without a proxy. The group devicebind-server must be able to read both files, and others not the key.
#    tls:
#      cert: {path: tls/chain.pem}
#      key: {path: tls/key.pem}

#session:
#  lifespan: 24h
#  # JWTs for backends. fleet.md has the steps.
#  whoami:
#    tokenizer:
#      templates:
#        reports: {ttl: 1m, jwks_url: "file:///etc/devicebind-server/jwks.json"}

selfservice:
  # The apps that 'devicebind open' can sign a browser in to. internal-app.md has the steps.
  #allowed_return_urls: [https://wiki.example.org]
  methods:
    deviceauthn:
      enabled: true
      config:
        # Whether a key with its PIN or fingerprint signs in without the password.
        first_factor: false
        # Wrong PINs in a row that lock a key. At most 10.
        pin_max_attempts: 5

        # The TPM makers that you trust. Until one is listed, Linux machines are refused.
        #tpm_roots: [roots/makers.pem]
        #tpm_crls: [roots/makers.crl]
        # Take only the machines of 'devicebind-server machine add'. That leaves out phones.
        #require_listed_machine: true

        # Your apps. Until one is listed, phones of that kind are refused.
        #android_app_ids: ["org.example.app:SHA-256 of its signing certificate"]
        #ios_app_ids: [ABCDE12345.org.example.App]
        # Android phones are also refused until this is set.
        #android_revocation_list: https://android.googleapis.com/attestation/status

        # Leases for vaults that are unlocked without a network. These are the defaults.
        #offline:
        #  enabled: true
        #  window: 72h
        #  max_sign_in_age: 30d
        #  factors: [password, pin, fingerprint]
        #  pin_attempts: 3
        #  idle_timeout: 5m
        #  version: 1

        #hooks:
        #  - url: https://app.example.org/device-events
        #    events: [enrolled, rotated, locked, removed]
        #    secret_file: hook-secret
