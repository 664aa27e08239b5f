import KeystoreAPI
import KeystoreAttestation
import KeystoreCore
import KeystoreCryptography
import KeystorePOSIX
import KeystoreTPMStructures
import SecretMemory

/// Tries all that the daemon would ask of a chip, with keys that are never stored.
///
/// The findings go into bug reports. So they hold no key, certificate, owner or address.
struct Examination {
    /// After a failure that took this long the chip hangs, and so would each further step.
    private static let hang: Duration = .seconds(100)

    private let requester: Requester
    private let tcti: String
    private(set) var checks: [Check] = []
    private var hasHung: Bool = false

    init(for requester: Requester, at tcti: String) {
        self.requester = requester
        self.tcti = tcti
    }

    /// Times `body`, which may set what is said of it.
    @discardableResult
    mutating func attempt<Value>(_ name: String, _ body: (_ detail: inout String) throws -> Value) -> Value? {
        guard !hasHung, !requester.cancellation.isCancelled else { return nil }
        let start = Clocks.monotonic
        var detail = "works"
        let outcome = Result { try body(&detail) }.mapError(KeystoreError.init)
        let time = Clocks.monotonic - start
        switch outcome {
        case .success: checks.append(Check(name, .ok, detail, milliseconds: (time * 1000).wholeSeconds))
        case .failure(.unsupported(let what)): checks.append(Check(name, .note, "not supported: \(what)"))
        case .failure(let error):
            let problem = error.problem.replacing(" at \(tcti)", with: "")
            checks.append(Check(name, .fault, problem, milliseconds: (time * 1000).wholeSeconds))
            hasHung = time > Self.hang
        }
        return try? outcome.get()
    }

    mutating func describe(_ read: () throws -> Profile) -> Profile? {
        let profile = attempt("chip") { detail in
            let profile = try read()
            let revision = "\(profile.revision / 100).\(profile.revision / 10 % 10)\(profile.revision % 10)"
            detail = "\(profile.firmware.manufacturer), firmware \(profile.firmware.versionText), revision \(revision)"
            return profile
        }
        if let lack = profile?.lack(of: Command.allCases) { checks.append(Check("commands", .note, lack)) }
        return profile
    }

    mutating func tryKeys(on chip: TPMChip) {
        for type in KeyType.allCases {
            let hash: HashFunction
            switch type {
            // Hardly any chip has it, so its lack is not worth a line.
            case .rsa4096 where !chip.profile.types.contains(type): continue
            case .p256, .rsa2048, .rsa3072, .rsa4096: hash = .sha256
            case .p384: hash = .sha384
            case .hmacSha256:
                tryHMAC(on: chip)
                continue
            // To a TPM the first is an HMAC key, and the second is never in one.
            case .aes256, .ed25519: continue
            }
            guard let key = make("\(type) create", KeyTemplate(type, for: .sign), on: chip) else { continue }
            trySigning("\(type) sign", with: key, hash, .pkcs1)
            guard key.area.key?.isRSA == true else { continue }
            trySigning("\(type) sign sha512", with: key, .sha512, .pkcs1)
            trySigning("\(type) sign pss", with: key, hash, .pss())
            if !chip.doesBareRSA.withLock({ $0 }) || !key.area.attributes.contains(.decrypt) {
                checks.append(Check("\(type) padding", .note, "the chip pads, since it refuses the bare RSA operation"))
            }
        }
        tryAgreement(on: chip)
        tryDecryption(on: chip)
        if let key = make("p256 import", KeyTemplate(.p256, for: .sign, isImported: true), on: chip) {
            trySigning("imported sign", with: key, .sha256, .pkcs1)
        }
        tryPCRs(on: chip)
        tryAttestation(on: chip)
    }

    private mutating func make(_ name: String, _ template: KeyTemplate, on chip: TPMChip) -> TPMKey? {
        attempt(name) { [requester] _ in try Self.make(template, on: chip, requester) }
    }

    private static func make(_ template: KeyTemplate, on chip: TPMChip, _ requester: Requester) throws -> TPMKey {
        if let obstacle = chip.obstacle(to: template) { throw KeystoreError.unsupported(what: obstacle) }
        let material =
            try template.isImported
            ? chip.adopt(KeyPair(generating: .p256), as: template, requester) : chip.generate(template, requester)
        return try TPMKey(material.secret, as: template, on: chip)
    }

    private static func require(_ isRight: Bool) throws {
        guard isRight else { throw KeystoreError.backendUnavailable(reason: "The TPM gave a wrong result.") }
    }

    private mutating func trySigning(_ name: String, with key: TPMKey, _ hash: HashFunction, _ padding: RSAPadding) {
        attempt(name) { [requester] _ in
            let signable = Signable.digest(try Random.bytes(hash.size), hash, padding)
            try Self.require(key.area.key?.isValid(signature: key.sign(signable, requester), for: signable) == true)
        }
    }

    private mutating func tryHMAC(on chip: TPMChip) {
        guard let key = make("hmac, aes256 create", KeyTemplate(.hmacSha256, for: .sign), on: chip) else { return }
        for (name, size) in [("hmac 32 bytes", 32), ("hmac 4 KiB", 4096)] {
            guard let message = try? Random.secret(size) else { continue }
            let first = attempt(name) { [requester] _ in try key.authenticate(message, requester) }
            guard let first else { continue }
            attempt(name + " again") { [requester] _ in
                try Self.require(key.authenticate(message, requester).equalsInConstantTime(first))
            }
        }
    }

    private mutating func tryAgreement(on chip: TPMChip) {
        guard let key = make("p256 create to agree", KeyTemplate(.p256, for: .agree), on: chip) else { return }
        attempt("p256 agree") { [requester] _ in
            let peer = try PrivateKey(generatingOn: .p256)
            let expected = try peer.agree(with: PublicKey(der: key.area.key?.der ?? []))
            try Self.require(key.agree(with: peer.publicKey, requester).equalsInConstantTime(expected))
        }
    }

    private mutating func tryDecryption(on chip: TPMChip) {
        guard let key = make("rsa2048 create to decrypt", KeyTemplate(.rsa2048, for: .decrypt), on: chip) else {
            return
        }
        attempt("rsa2048 decrypt") { [requester] _ in
            let secret = try Random.secret(32)
            let ciphertext = try key.area.key?.encrypt(secret, label: [], hash: .sha256) ?? []
            try Self.require(key.decrypt(ciphertext, hash: .sha256, requester).equalsInConstantTime(secret))
        }
    }

    private mutating func tryPCRs(on chip: TPMChip) {
        let secureBoot = PCRSelection([7])
        attempt("pcr 7") { [requester] _ in
            guard secureBoot.identifiesSystem(by: try chip.readPCRs(secureBoot, requester)) else {
                throw KeystoreError.unsupported(what: "binding keys to it, since nothing was measured into it")
            }
        }
        let template = KeyTemplate(.p256, for: .sign, pcrs: secureBoot.numbers)
        if let key = make("pcr key create", template, on: chip) {
            trySigning("pcr key sign", with: key, .sha256, .pkcs1)
        }
    }

    private mutating func tryAttestation(on chip: TPMChip) {
        let endorsementKey = attempt("endorsement key") { [requester] detail in
            let (key, certificates) = try chip.endorsement(requester)
            detail = certificates.isEmpty ? "works, and has no certificate in the chip" : "works, and has a certificate"
            return key
        }
        guard let endorsementKey else { return }
        attempt("attestation") { [requester] _ in
            let key = try Self.make(KeyTemplate(.p256, for: .sign), on: chip, requester)
            let (signer, area) = try chip.makeAttestationKey(requester)
            let secret = try Random.secret(32)
            let credential = try Credential(of: secret, for: area, to: endorsementKey)
            try Self.require(
                chip.activate(credential, attestationKey: signer, requester)?.equalsInConstantTime(secret) == true)
            let made = try chip.certify(key, attestationKey: signer, extraData: Random.bytes(32), requester)
            try Self.require(area.key?.isValid(signature: made.signature, for: made.info, hash: .sha256) == true)
        }
    }
}
