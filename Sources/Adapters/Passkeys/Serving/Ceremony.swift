import Attestation
import KeystoreClient
import KeystoreCryptography
import KeystorePOSIX

/// Answers one CTAP request with calls to the daemon, which alone decides whether a key may sign.
struct Ceremony: Sendable {
    private static let draftAlias: String = Passkey.prefix + "new"
    private static let clickAlias: String = Passkey.prefix + "click"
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
        case .touch(let site): throw try click(PasskeyPurpose(.touch, site: site.label), for: .pinNotSet)
        case .probe(let site, let ids):
            guard let passkey = try firstPasskey(for: site, among: ids) else { throw CTAPStatus.noCredentials }
            // Firefox takes any error for absence, and no client checks a probe's signature.
            let data = try AuthenticatorData.encode(relyingParty: site.id, user: .unseen)
            return .assertion(credential: passkey.credential, data: data, signature: Self.falseSignature, user: nil)
        }
    }

    // MARK: Registering

    private func register(_ request: CTAPRequest.Registration) throws -> CTAPReply {
        let site = request.site
        if let known = try firstPasskey(for: site, among: request.excluded) {
            let purpose = PasskeyPurpose(.tellPresent, site: site.label, user: known.account.name)
            throw try click(purpose, for: .credentialExcluded)
        }
        let replaced = try asking.passkeys(for: site).filter {
            request.isDiscoverable && $0.isDiscoverable && $0.account.id == request.account.id
        }
        let draft = try makeDraft(attributes: Passkey.attributes(for: request))
        let reply: CTAPReply
        do {
            guard let publicKey = draft.publicKey.flatMap(PublicHalf.init(der:)) else { throw CTAPStatus.other }
            let data = try AuthenticatorData.encode(relyingParty: site.id, user: .presentAndVerified, key: publicKey)
            let purpose = PasskeyPurpose(.register, site: site.label, user: request.account.name)
            reply = .registered(data: data, signature: try sign(data + request.clientDataHash, with: draft, purpose))
            guard !UnixSocket.hasEnded(cancellation) else { throw CTAPStatus.cancelled }
            try keystore.expecting(id: draft.id).renameKey(draft.alias, to: site.prefix + draft.id.prefix(16))
        } catch {
            discard(draft)
            throw error
        }
        for passkey in replaced { discard(passkey.key) }
        return reply
    }

    private func makeDraft(attributes: [String: String]) throws(KeystoreError) -> Key {
        func make(_ methods: [AuthenticationMethod]) throws(KeystoreError) -> Key {
            try keystore.createKey(Self.draftAlias, .p256, policy: Self.policy(methods), attributes: attributes)
        }
        do {
            // What a crash has left.
            try keystore.deleteKey(Self.draftAlias)
        } catch {
            guard case .keyNotFound = error else { throw error }
        }
        do {
            return try make([.passcode, .fingerprint])
        } catch {
            // No prints are enrolled.
            guard case .unsupported = error else { throw error }
            return try make([.passcode])
        }
    }

    private func discard(_ key: Key) {
        do {
            try keystore.delete(key)
        } catch {
            log("'\(key.alias)' was not deleted: \(error)")
        }
    }

    // MARK: Logging in

    private func logIn(_ request: CTAPRequest.Login) throws -> CTAPReply {
        let site = request.site
        let offers =
            try request.allowed.map { try [firstPasskey(for: site, among: $0)].compactMap(\.self) }
            ?? asking.passkeys(for: site).filter { $0.isUsable && $0.isDiscoverable }
        guard !offers.isEmpty else {
            throw try click(PasskeyPurpose(.tellAbsent, site: site.label), for: .noCredentials)
        }
        let data = try AuthenticatorData.encode(relyingParty: site.id, user: .presentAndVerified)
        for (index, passkey) in offers.enumerated() {
            let purpose = PasskeyPurpose(
                index + 1 < offers.count ? .logInOrSkip : .logIn, site: site.label, user: passkey.account.name)
            do {
                let signature = try sign(data + request.clientDataHash, with: passkey.key, purpose)
                let user = passkey.isDiscoverable ? passkey.account.id : nil
                return .assertion(credential: passkey.credential, data: data, signature: signature, user: user)
            } catch {
                guard error == .authenticationFailed(reason: .refused) else { throw error }
            }
        }
        throw CTAPStatus.notAllowed
    }

    private func firstPasskey(for site: Site, among ids: [[UInt8]]) throws(KeystoreError) -> Passkey? {
        guard !ids.isEmpty else { return nil }
        let passkeys = try asking.passkeys(for: site).filter(\.isUsable)
        return ids.lazy.compactMap { id in passkeys.first { $0.credential == id } }.first
    }

    // MARK: Asking the user

    private static func policy(_ methods: [AuthenticationMethod]) -> Policy {
        Policy(accessibility: .whenUnlocked, authentication: Authentication(methods))
    }

    private func sign(_ message: [UInt8], with key: Key, _ purpose: PasskeyPurpose) throws(KeystoreError) -> [UInt8] {
        try asking.expecting(id: key.id).sign(message, with: key.alias, reason: purpose.reason)
    }

    /// Returns `answer` once the user has allowed it, since Chromium takes it for their choice of this device.
    private func click(_ purpose: PasskeyPurpose, for answer: CTAPStatus) throws(KeystoreError) -> CTAPStatus {
        let key: Key
        do {
            key = try keystore.createKeyIfAbsent(Self.clickAlias, .p256, policy: Self.policy([.presence]))
        } catch {
            // The machine's policy demands more of every key than a click.
            guard case .permissionDenied = error else { throw error }
            key = try keystore.createKeyIfAbsent(Self.clickAlias, .p256, policy: Self.policy([.passcode]))
        }
        _ = try sign([], with: key, purpose)
        return answer
    }

    private func status(for error: any Error) -> CTAPStatus {
        if let status = error as? CTAPStatus { return status }
        switch error as? KeystoreError {
        case .cancelled: return .cancelled
        // After OPERATION_DENIED, Firefox would ask again without end.
        case .authenticationFailed(reason: .refused): return .notAllowed
        case .authenticationFailed, .authenticationRequired, .deviceLocked:
            // An early answer would tell a site about the user, and stop a browser's wait for another key.
            log("a request gets no approval: \(error)")
            let isCancelled = try? Poll.wait(for: [(cancellation, .endOfInput)], until: deadline)[0]
            return isCancelled == true ? .cancelled : .userActionTimeout
        case .limitExceeded(let what, _) where what.hasPrefix(Limits.recordsOfOwner):
            log("a request failed: \(error)")
            return .keyStoreFull
        default:
            log("a request failed: \(error)")
            return .other
        }
    }
}
