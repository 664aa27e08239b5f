import KeystoreAPI
import KeystoreCore
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory
import Synchronization
import TPMStructures

/// A key that works only inside the TPM. Its secret is a random authValue and then its blob.
///
/// It is loaded when it is first used, and leaves the TPM when it is released.
final class TPMKey: OpenKey {
    static let authorizationSize: Int = 32
    /// How much of a long HMAC is done in one turn, so that others are served in between.
    private static let bytesPerTurn: Int = 8 * Context.bufferSize
    /// A reboot of the TPM voids what it saved.
    private static let sequenceLost: KeystoreError = .backendUnavailable(reason: "The TPM restarted. Try again.")
    /// The core knows the alias, and puts it in.
    private static let platformChanged: KeystoreError = .platformStateChanged(alias: "")
    private static let lastID: Atomic<UInt64> = Atomic(0)

    private let id: UInt64 = lastID.add(1, ordering: .relaxed).newValue
    private let chip: TPMChip
    private let authorization: SecretBytes
    private let blob: Blob

    private let pcrs: PCRSelection?
    private let isGated: Bool

    /// An attestation key has no template.
    init(_ secret: SecretBytes, as template: KeyTemplate? = nil, on chip: TPMChip) throws {
        self.pcrs = template.flatMap { $0.pcrs.isEmpty ? nil : PCRSelection($0.pcrs) }
        self.isGated = template?.isGated ?? false
        self.chip = chip
        self.authorization = secret.slice(0..<Self.authorizationSize)
        self.blob = try Self.blob(in: secret)
    }

    static func blob(in secret: SecretBytes) throws -> Blob {
        try Blob(decoding: secret.withBytes { Array($0.dropFirst(authorizationSize)) })
    }

    deinit { chip.worker.unload(id, scrubbing: isGated) }

    var area: PublicArea { blob.area }

    func load(on link: Link) throws -> Resource { try link.object(id, blob, authorization: authorization) }

    /// For a command that the TPM allows whatever the PCRs are.
    func checkPlatform(on link: Link) throws {
        if let pcrs, try link.presentPolicy(for: pcrs).bytes != area.authPolicy { throw Self.platformChanged }
    }

    /// RSA's padding is done here. Chips differ in the length of the PSS salt that they choose, which TLS fixes, and in the
    /// hashes that they have.
    func sign(_ signable: Signable, _ requester: Requester) throws -> [UInt8] {
        switch (signable, area.key?.numbers) {
        case (.digest(let digest, _, _), .ec(let bits, _)):
            return try use(requester) { try $0.context.sign(digest: digest, size: bits / 8, with: $1, session: $2) }
        case (.digest(let digest, let hash, let padding), .rsa(let modulus, _)):
            let block = try padding.block(for: digest, hash, modulus: modulus)
            let signature = try use(requester) { try $0.context.raise(block, with: $1, session: $2) }
            // One wrong RSA signature can give away the primes, and not every chip checks its own.
            guard try area.key?.isValid(signature: signature, for: signable) == true else {
                throw KeystoreError.backendUnavailable(
                    reason: "The TPM made a wrong signature, which is withheld. Try again.")
            }
            return signature
        default: throw CryptographyError.invalidKey
        }
    }

    func agree(with peer: PublicKey, _ requester: Requester) throws -> SecretBytes {
        try use(requester) { link, key, session in try link.context.agree(with: peer, key: key, session: session) }
    }

    func authenticate(_ message: SecretBytes, _ requester: Requester) throws -> SecretBytes {
        guard message.count > Context.bufferSize else {
            return try use(requester) { link, key, session in try link.context.hmac(message, key: key, session: session)
            }
        }
        do {
            return try authenticateInSteps(message, requester)
        } catch let error as KeystoreError where error == Self.sequenceLost {
            return try authenticateInSteps(message, requester)
        }
    }

    /// Between turns the sequence is outside the TPM, so an abandoned one holds no slot.
    private func authenticateInSteps(_ message: SecretBytes, _ requester: Requester) throws -> SecretBytes {
        let secret = try Random.secret(Self.authorizationSize)
        var saved = try use(requester) { link, key, session in
            try link.withTemporary(
                { try link.context.startHMAC(key: key, sequenceAuthorization: secret, session: session) },
                link.context.save)
        }
        for start in stride(from: 0, to: message.count, by: Self.bytesPerTurn) {
            let part = message.slice(start..<start + Self.bytesPerTurn)
            saved = try chip.run(requester) { [saved] link in
                try link.withTemporary({ try Self.resume(saved, secret, link) }) { sequence in
                    for offset in stride(from: 0, to: part.count, by: Context.bufferSize) {
                        try link.context.update(
                            sequence, with: part.slice(offset..<offset + Context.bufferSize), session: link.session)
                    }
                    return try link.context.save(sequence)
                }
            }
        }
        return try chip.run(requester) { [saved] link in
            try link.freeOneSlot()
            return try link.context.complete(Self.resume(saved, secret, link), session: link.session)
        }
    }

    private static func resume(_ saved: [UInt8], _ secret: SecretBytes, _ link: Link) throws -> Resource {
        let sequence: Resource
        do {
            sequence = try link.context.restore(saved)
        } catch let error as TPMError where error.blamesParameter {
            throw sequenceLost
        }
        try link.context.setAuthorization(secret, of: sequence)
        return sequence
    }

    /// Gives `body` the loaded key and a session that authorises one command with it.
    private func use<Value: Sendable>(
        _ requester: Requester, _ body: @escaping @Sendable (Link, _ key: Resource, _ session: Resource) throws -> Value
    ) throws -> Value {
        try chip.run(requester) { link in
            let key = try self.load(on: link)
            guard let pcrs = self.pcrs else { return try body(link, key, link.session) }
            do {
                return try link.withPCRSession(pcrs) { try body(link, key, $0) }
            } catch let error as TPMError where error.code == .policyFail {
                throw Self.platformChanged
            }
        }
    }
}
