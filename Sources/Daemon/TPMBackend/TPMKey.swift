import KeystoreAPI
import KeystoreCore
import KeystoreCryptography
import KeystorePOSIX
import KeystoreTPMStructures
import SecretMemory
import Synchronization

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
    private static let noBareRSA: KeystoreError = .unsupported(what: "the bare RSA operation in this TPM")
    private static let lastID: Atomic<UInt64> = Atomic(0)

    private let id: UInt64 = lastID.add(1, ordering: .relaxed).newValue
    private let chip: TPMChip
    private let authorization: SecretBytes
    private let blob: Blob

    private let pcrs: PCRSelection?

    /// An attestation key has no template.
    init(_ secret: SecretBytes, as template: KeyTemplate? = nil, on chip: TPMChip) throws {
        self.pcrs = template.flatMap { $0.pcrs.isEmpty ? nil : PCRSelection($0.pcrs) }
        self.chip = chip
        self.authorization = secret.slice(0..<Self.authorizationSize)
        self.blob = try Self.blob(in: secret)
    }

    static func blob(in secret: SecretBytes) throws -> Blob {
        try Blob(decoding: secret.withBytes { Array($0.dropFirst(authorizationSize)) })
    }

    deinit { chip.worker.unload(id) }

    var area: PublicArea { blob.area }

    func load(on link: Link) throws -> Resource { try link.key(id, blob, authorization: authorization) }

    /// Loads it beside the link's key. The caller flushes it.
    func loadBeside(on link: Link) throws -> Resource {
        let object = try link.load(blob)
        try link.context.setAuthorization(authorization, of: object)
        return object
    }

    /// For a command that the TPM allows whatever the PCRs are.
    func checkPlatform(on link: Link) throws {
        if let pcrs, try link.presentPolicy(for: pcrs).bytes != area.authPolicy { throw Self.platformChanged }
    }

    func sign(_ signable: Signable, _ requester: Requester) throws -> [UInt8] {
        switch (signable, area.key?.numbers) {
        case (.digest(let digest, _, _), .ec(let bits, _)):
            return try use(requester) { try $0.context.sign(digest: digest, size: bits / 8, with: $1, session: $2) }
        case (.digest(let digest, let hash, let padding), .rsa(let modulus, _)):
            let raised = try raise(padding.block(for: digest, hash, modulus: modulus), requester)
            if raised == nil, area.attributes.contains(.decrypt) { chip.doesBareRSA.withLock { $0 = false } }
            let signature =
                try raised?.disclosed.padded(to: modulus.count)
                ?? signWithChipsPadding(digest, hash, padding, requester)
            // One wrong RSA signature can give away the primes, and not every chip checks its own.
            guard try area.key?.isValid(signature: signature, for: signable) != true else { return signature }
            guard raised != nil || padding == .pkcs1 else {
                throw KeystoreError.unsupported(
                    what: "PSS in this TPM, whose salt has another length; use a key at the level software")
            }
            throw KeystoreError.backendUnavailable(
                reason: "The TPM made a wrong signature, which is withheld. Try again.")
        default: throw CryptographyError.invalidKey
        }
    }

    /// RSA's private operation, or nil if the chip refuses it. The daemon pads where it can, since chips differ in the
    /// hashes that they have and in the length of their PSS salt, which TLS fixes.
    private func raise(_ block: [UInt8], _ requester: Requester) throws -> SecretBytes? {
        guard area.attributes.contains(.decrypt), chip.doesBareRSA.withLock({ $0 }) else { return nil }
        do {
            return try use(requester) { link, key, session in
                do {
                    return try link.context.decrypt(block, oaep: nil, with: key, session: session)
                } catch let error as TPMError where error.isObjection {
                    throw Self.noBareRSA
                }
            }
        } catch let error as KeystoreError where error == Self.noBareRSA {
            return nil
        }
    }

    private func signWithChipsPadding(
        _ digest: [UInt8], _ hash: HashFunction, _ padding: RSAPadding, _ requester: Requester
    ) throws -> [UInt8] {
        try use(requester) { link, key, session in
            do {
                return try link.context.sign(digest: digest, hash, padding, with: key, session: session)
            } catch let error as TPMError where error.isObjection {
                throw KeystoreError.unsupported(
                    what: "RSA with \(padding) and \(hash) in this TPM (\(error)); use a key at the level software")
            }
        }
    }

    func decrypt(_ ciphertext: [UInt8], hash: HashFunction, _ requester: Requester) throws -> SecretBytes {
        if let block = try raise(ciphertext, requester) {
            guard let message = try OAEP.message(in: block, modulusSize: ciphertext.count, hash: hash) else {
                throw KeystoreError.unsealFailed
            }
            return message
        }
        return try use(requester) { link, key, session in
            do {
                let message = try link.context.unlessRefused(by: \.blamesCiphertext) {
                    try link.context.decrypt(ciphertext, oaep: hash, with: key, session: session)
                }
                guard let message else { throw KeystoreError.unsealFailed }
                return message
            } catch let error as TPMError where [.commandCode, .scheme, .hash].contains(error.code) {
                throw KeystoreError.unsupported(what: "OAEP with \(hash) in this TPM (\(error)); use another hash")
            }
        }
    }

    func agree(with peer: PublicKey, _ requester: Requester) throws -> SecretBytes {
        try use(requester) { link, key, session in try link.context.agree(with: peer, key: key, session: session) }
    }

    func authenticate(_ message: SecretBytes, _ requester: Requester) throws -> SecretBytes {
        guard message.count > Context.bufferSize || !chip.profile.commands.contains(.hmac) else {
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
                try link.withTemporary({ try self.resume(saved, secret, link) }) { sequence in
                    for offset in stride(from: 0, to: part.count, by: Context.bufferSize) {
                        try link.context.update(
                            sequence, with: part.slice(offset..<offset + Context.bufferSize), session: link.session)
                    }
                    return try link.context.save(sequence)
                }
            }
        }
        return try chip.run(requester) { [saved] link in
            try link.context.complete(self.resume(saved, secret, link), session: link.session)
        }
    }

    private func resume(_ saved: [UInt8], _ secret: SecretBytes, _ link: Link) throws -> Resource {
        link.usedKeys.insert(id)
        try link.keepOnlySession()
        let sequence: Resource
        do {
            sequence = try link.context.restore(saved)
        } catch let error as TPMError where error.blamesParameter {
            throw Self.sequenceLost
        }
        try link.context.setAuthorization(secret, of: sequence)
        return sequence
    }

    /// Gives `body` the loaded key and a session that authorises one command with it.
    private func use<Value: Sendable>(
        _ requester: Requester, _ body: @escaping @Sendable (Link, _ key: Resource, _ session: Resource) throws -> Value
    ) throws -> Value {
        try chip.run(requester, on: .holding(pcrs == nil ? .hmac : .policy)) { link in
            let session = try link.session(self.pcrs == nil ? .hmac : .policy)
            let key = try self.load(on: link)
            guard let pcrs = self.pcrs else { return try body(link, key, session) }
            do {
                return try link.satisfying(pcrs, on: session) { try body(link, key, session) }
            } catch let error as TPMError where error.code == .policyFail {
                throw Self.platformChanged
            }
        }
    }
}
