extension Interface {
    /// What GetInterfaceDescription returns. Programs rely on these names: add to them, and never rename or drop one.
    static let keysDescription: String = """
        # Keys that belong to the caller and never leave the daemon.
        # Binary fields are padded base64, and times count seconds from 1970.
        # The daemon refuses a field that it does not know. A client must put up with new fields, values and errors.
        interface io.keystored.Keys

        # GetStatus says which of these the machine has.
        type Algorithm (p256, p384, rsa2048, rsa3072, ed25519, aes256, hmacSha256)

        # p256 keys can have any one of these. aes256 keys seal, and the rest sign.
        type Purpose (sign, seal, agree)

        type SecurityLevel (tpm, software)

        type Accessibility (always, afterFirstUnlock, whenUnlocked)

        type AuthenticationMethod (passcode, fingerprint, polkit)

        type Enforcer (tpm, cryptography, daemon)

        type LeaseTerms (issuer: string, subject: string)

        # The methods are alternatives. An approval lasts validSeconds, or else one call.
        type Authentication (methods: []AuthenticationMethod, validSeconds: ?int)

        # Cannot be changed later. A field that the daemon cannot enforce gives Unsupported.
        # accessibility is afterFirstUnlock unless given, or always for a system service.
        type Policy (
          accessibility: ?Accessibility,
          authentication: ?Authentication,
          pinAttempts: ?int,
          notBefore: ?int,
          notAfter: ?int,
          maxUses: ?int,
          pcrs: ?[]int,
          lease: ?LeaseTerms
        )

        # publicKey is a DER SubjectPublicKeyInfo, and id its SHA-256 in hex; a symmetric key's id is random.
        # enforcedBy has an entry for each restricting field of the policy.
        type Key (
          alias: string,
          owner: string,
          id: string,
          algorithm: Algorithm,
          purpose: Purpose,
          securityLevel: SecurityLevel,
          publicKey: ?string,
          policy: Policy,
          enforcedBy: [string]Enforcer,
          origin: (generated, imported),
          certificates: ?[]string,
          created: int,
          invalidated: bool,
          usesLeft: ?int,
          pinAttemptsLeft: ?int,
          leaseSecondsLeft: ?int,
          pcrsChanged: ?bool
        )

        # Works even when the store does not. Then problem gives the cause and the remedy.
        method GetStatus() -> (
          version: string,
          backend: (tpm, file),
          owner: string,
          algorithms: [string][]SecurityLevel,
          tpm: ?(manufacturer: string, firmware: string),
          problem: ?string,
          appIsolation: (exact, bestEffort)
        )

        # Replies once the key is on disk. The default level is the best that the store has.
        # replaces names a key that the caller will delete next. If the TPM counts its PINs, it counts the new key's too.
        method CreateKey(
          alias: string,
          algorithm: Algorithm,
          purpose: ?Purpose,
          securityLevel: ?SecurityLevel,
          policy: ?Policy,
          pin: ?string,
          requireTPMGuard: ?bool,
          replaces: ?string,
          owner: ?string
        ) -> (key: Key)

        # As CreateKey, for a key that exists already: unencrypted PKCS#8 in DER. It is never attested.
        method ImportKey(
          alias: string,
          privateKey: string,
          purpose: ?Purpose,
          securityLevel: ?SecurityLevel,
          policy: ?Policy,
          pin: ?string,
          requireTPMGuard: ?bool,
          owner: ?string
        ) -> (key: Key)

        # Replaces them: up to 8 in DER, of 16 KiB in all, the key's own first. An empty list removes them.
        method SetCertificates(alias: string, certificates: []string, owner: ?string) -> ()

        # With checkPCRs it asks the TPM, and sets pcrsChanged for a key that is bound to PCRs.
        method GetKey(alias: string, checkPCRs: ?bool, owner: ?string) -> (key: Key)

        # Pages of up to 1,000 keys, sorted by the bytes of their aliases. While next is set, call again with it as after.
        method ListKeys(after: ?string, limit: ?int, owner: ?string) -> (keys: []Key, next: ?string)

        method DeleteKey(alias: string, owner: ?string) -> ()

        # Give message or digest; ed25519 and HMAC keys take only message. hash is sha256 unless given, or sha384 for p384.
        # padding is for RSA, and pkcs1 unless given; a PSS salt has the digest's length. ECDSA results are DER.
        # A prompt quotes reason. With id, a key of that alias which has another id is KeyNotFound.
        method Sign(
          alias: string,
          id: ?string,
          message: ?string,
          digest: ?string,
          hash: ?(sha256, sha384, sha512),
          padding: ?(pkcs1, pss),
          pin: ?string,
          reason: ?string,
          owner: ?string
        ) -> (signature: string)

        # Unseal needs the same context. Seal refuses a key that could no longer unseal.
        method Seal(
          alias: string,
          plaintext: string,
          context: ?string,
          pin: ?string,
          reason: ?string
        ) -> (sealed: string)

        method Unseal(
          alias: string,
          sealed: string,
          context: ?string,
          pin: ?string,
          reason: ?string
        ) -> (plaintext: string)

        # ECDH with a DER SubjectPublicKeyInfo. The secret is the shared point's x coordinate.
        method Agree(alias: string, peerPublicKey: string, pin: ?string, reason: ?string) -> (secret: string)

        # The nonce is text, for the issuer to sign into one lease. That lease's time counts from this call.
        method BeginLease(terms: LeaseTerms) -> (nonce: string)

        # lease is a compact JWS: ES256, typ keystored-lease+jwt, with nonce, sub, iat and exp. All keys with these terms get it.
        method RenewLease(terms: LeaseTerms, lease: string) -> (secondsLeft: int)

        # For root: deletes all that the store holds of an owner, and of a user's apps.
        # The owner set-aside frees the NV indices of the stores that Reset has replaced.
        method Purge(owner: string) -> ()

        # For root: gives the keys of uid:N to the account that has that uid now, as after a rename.
        method Adopt(owner: string) -> ()

        # For root: sets the store aside, whole, and begins a new one.
        method Reset() -> ()

        # Needs more. For root or the daemon's own user: the paths of a snapshot, which lasts until the caller hangs up.
        method Backup() -> (files: []string)

        error KeyNotFound(alias: string)
        error KeyExists(alias: string)
        error WrongPurpose(alias: string)
        error KeyInvalidated(alias: string, reason: (pinAttemptsSpent, fingerprintsChanged, guardLost, damaged))
        error KeyNotValidNow(alias: string)
        error KeyUsedUp(alias: string)
        error PlatformStateChanged(alias: string)
        error LeaseExpired(alias: string)
        error LeaseRejected(reason: string)
        error DeviceLocked()
        error PinRequired(alias: string)
        error WrongPin(attemptsLeft: int)
        error Throttled(retrySeconds: int)
        error PasscodeNotSet()
        error AuthenticationRequired(methods: []AuthenticationMethod)
        error AuthenticationFailed(reason: (refused, cancelled, timedOut))

        error UnsealFailed()

        error Unsupported(what: string)
        error LimitExceeded(what: string, limit: int)

        # A fault of the TPM or the disk. The call had no effect.
        error BackendUnavailable(reason: string)

        """
}
