import KeystoreAttestation
import KeystoreClient
import KeystoreCryptography
import KeystorePOSIX

/// Answers one CTAP request with calls to the daemon, which alone decides whether a key may sign.
struct Ceremony: Sendable {
    private static let draftAlias: String = Passkey.prefix + "new"
    private static let clickAlias: String = Passkey.prefix + "click"
    /// Best first. A user may have no prints, and the machine's policy may forbid a method.
    private static let verifications: [[AuthenticationMethod]] = [
        [.passcode, .fingerprint], [.passcode], [.fingerprint],
    ]
    /// r = 1 and s = 1, in DER.
    private static let falseSignature: [UInt8] = [0x30, 6, 2, 1, 1, 2, 1, 1]

    /// For calls that change the store, whose outcome must be known.
    private let keystore: Keystore
    /// For calls that a cancel ends, with their prompts.
    private let asking: Keystore
    /// A socket whose end cancels.
    private let cancellation: Descriptor
    private let capacity: CTAPReply.Capacity
    private let log: @Sendable (String) -> Void
    /// When a key that nobody touches would give up.
    private let deadline: Duration = Clocks.monotonic + Limits.promptTime

    init(
        keystore: Keystore, cancelledBy cancellation: Descriptor, capacity: CTAPReply.Capacity,
        log: @escaping @Sendable (String) -> Void
    ) {
        self.keystore = keystore
        self.asking = keystore.serving(cancellation)
        self.cancellation = cancellation
        self.capacity = capacity
        self.log = log
    }

    func answer(_ message: [UInt8]) -> [UInt8] {
        do {
            return try reply(to: CTAPRequest(decoding: message)).encoded
        } catch {
            return [status(for: error).rawValue]
        }
    }

    private func reply(to request: CTAPRequest) throws -> CTAPReply {
        switch request {
        case .info: return .info(capacity)
        case .register(let registration): return try register(registration)
        case .logIn(let login): return try logIn(login)
        case .touch(let site): throw try click(site.purpose(.touch), for: .pinNotSet)
        case .probe(let site, let ids):
            guard !ids.isEmpty, let passkey = try asking.passkeys(for: site).first(among: ids) else {
                throw CTAPStatus.noCredentials
            }
            // Firefox takes any error for absence, and no client checks a probe's signature.
            let data = try AuthenticatorData.encode(relyingParty: site.id, user: .unseen)
            return .assertion(credential: passkey.credential, data: data, signature: Self.falseSignature, user: nil)
        }
    }

    // MARK: Registering

    private func register(_ request: CTAPRequest.Registration) throws -> CTAPReply {
        let site = request.site
        let passkeys = try asking.passkeys(for: site)
        if let known = passkeys.first(among: request.excluded) {
            throw try click(site.purpose(.tellPresent, as: known.account), for: .credentialExcluded)
        }
        let replaced = passkeys.filter {
            request.isDiscoverable && $0.isDiscoverable && $0.account.id == request.account.id
        }
        let key = try makeAnew(Self.draftAlias, asking: Self.verifications, Passkey.attributes(for: request))
        let alias = site.prefix + key.id.prefix(16)
        let reply: CTAPReply
        do {
            guard let publicKey = key.publicKey.flatMap(PublicHalf.init(der:)) else { throw CTAPStatus.other }
            let data = try AuthenticatorData.encode(relyingParty: site.id, user: .presentAndVerified, key: publicKey)
            let purpose = site.purpose(.register, as: request.account)
            reply = .registered(data: data, signature: try sign(data + request.clientDataHash, with: key, purpose))
            try keystore.expecting(id: key.id).renameKey(key.alias, to: alias)
            // The last moment at which a site that will never get the new passkey can keep its old one.
            guard !UnixSocket.hasEnded(cancellation) else { throw CTAPStatus.cancelled }
        } catch {
            // A renaming whose reply was lost may have taken effect.
            for place in [key.alias, alias] { discard(key, at: place) }
            throw error
        }
        for passkey in replaced { discard(passkey.key, at: passkey.key.alias) }
        return reply
    }

    private func discard(_ key: Key, at alias: String) {
        do {
            try keystore.expecting(id: key.id).deleteKey(alias)
        } catch {
            if error != .keyNotFound(alias: alias) { log("'\(alias)' was not deleted: \(error)") }
        }
    }

    // MARK: Logging in

    private func logIn(_ request: CTAPRequest.Login) throws -> CTAPReply {
        let site = request.site
        let passkeys = try asking.passkeys(for: site)
        let offers =
            request.allowed.map { [passkeys.first(among: $0)].compactMap(\.self) }
            ?? passkeys.filter { $0.isUsable && $0.isDiscoverable }
        let data = try AuthenticatorData.encode(relyingParty: site.id, user: .presentAndVerified)
        var isDenied = false
        for (index, passkey) in offers.enumerated() {
            let purpose = site.purpose(index + 1 < offers.count ? .logInOrSkip : .logIn, as: passkey.account)
            do {
                let signature = try sign(data + request.clientDataHash, with: passkey.key, purpose)
                let user = passkey.isDiscoverable ? passkey.account.id : nil
                return .assertion(credential: passkey.credential, data: data, signature: signature, user: user)
            } catch {
                switch error {
                case .authenticationFailed(reason: .refused): isDenied = true
                case .keyNotFound, .keyInvalidated, .keyNotValidNow, .keyUsedUp, .leaseExpired, .pinRequired:
                    log("a passkey is passed over: \(error)")
                default: throw error
                }
            }
        }
        throw try isDenied ? .notAllowed : click(site.purpose(.tellAbsent), for: .noCredentials)
    }

    // MARK: Asking the user

    /// Makes a key in place of whatever has its alias, with the first of `choices` that the daemon takes.
    private func makeAnew(
        _ alias: String, asking choices: [[AuthenticationMethod]], _ attributes: [String: String] = [:]
    )
        throws -> Key
    {
        do {
            try keystore.deleteKey(alias)
        } catch KeystoreError.keyNotFound {}
        var refusal: any Error = CTAPStatus.other
        for methods in choices {
            let policy = Policy(accessibility: .whenUnlocked, authentication: Authentication(methods))
            do {
                return try keystore.createKey(alias, .p256, policy: policy, attributes: attributes)
            } catch {
                switch error {
                case .unsupported, .permissionDenied: refusal = error
                default: throw error
                }
            }
        }
        throw refusal
    }

    private func sign(_ message: [UInt8], with key: Key, _ purpose: PasskeyPurpose) throws(KeystoreError) -> [UInt8] {
        try asking.expecting(id: key.id).sign(message, with: key.alias, reason: purpose.reason)
    }

    /// Returns `answer` once the user has allowed it, since Chromium takes it for their choice of this device.
    private func click(_ purpose: PasskeyPurpose, for answer: CTAPStatus) throws -> CTAPStatus {
        let key: Key
        do {
            key =
                try asking.listKeys(prefix: Self.clickAlias, limit: 1).keys.first {
                    $0.alias == Self.clickAlias && $0.methodsOfEachUse != nil
                }
                ?? makeAnew(Self.clickAlias, asking: [[.presence]] + Self.verifications)
        } catch let error as KeystoreError where error.isStoreFull {
            return waitUntouched(because: error)
        }
        _ = try sign([], with: key, purpose)
        return answer
    }

    /// An early answer would tell a site about the user, and stop a browser's wait for another key.
    private func waitUntouched(because error: any Error) -> CTAPStatus {
        log("a request gets no approval: \(error)")
        let isCancelled = try? Poll.wait(for: [(cancellation, .endOfInput)], until: deadline)[0]
        return isCancelled == true ? .cancelled : .userActionTimeout
    }

    private func status(for error: any Error) -> CTAPStatus {
        if let status = error as? CTAPStatus { return status }
        switch error as? KeystoreError {
        case .cancelled: return .cancelled
        // After OPERATION_DENIED, Firefox would ask again without end.
        case .authenticationFailed(reason: .refused): return .notAllowed
        case .authenticationFailed, .authenticationRequired, .deviceLocked: return waitUntouched(because: error)
        case let known:
            log("a request failed: \(error)")
            return known?.isStoreFull == true ? .keyStoreFull : .other
        }
    }
}

extension KeystoreError {
    fileprivate var isStoreFull: Bool {
        if case .limitExceeded(let what, _) = self { what.hasPrefix(Limits.recordsOfOwner) } else { false }
    }
}
