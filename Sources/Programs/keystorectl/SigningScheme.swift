import CommandKit
import Glibc
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// How a key signs, as far as the command line has a say in it.
struct SigningScheme {
    static let options: [Option] = [hashOption, paddingOption]

    private static let hashOption: Option = Option(
        "hash", value: "HASH", kind: .choice(HashAlgorithm.allCases.map(\.rawValue)),
        summary: "The hash under an ECDSA or RSA signature")
    private static let paddingOption: Option = Option(
        "padding", value: "PADDING", kind: .choice(Padding.allCases.map(\.rawValue)),
        summary: "How an RSA key signs, by default pkcs1")

    let key: Key
    /// Nil for a key that takes the whole message.
    let hash: HashFunction?
    /// Nil unless the key is RSA.
    let padding: RSAPadding?

    init(for key: Key, _ invocation: Invocation, defaultHash: HashAlgorithm = .sha256) throws(UsageError) {
        self.key = key
        let isWhole = [.ed25519, .hmacSha256].contains(key.algorithm)
        let isRSA = PublicHalf.Kind(rawValue: key.algorithm.rawValue)?.isRSA == true
        hash = isWhole ? nil : HashFunction(rawValue: invocation[Self.hashOption] ?? defaultHash.rawValue)
        padding = !isRSA ? nil : invocation.term(Self.paddingOption) == Padding.pss ? .pss() : .pkcs1
        let unfit = (isWhole ? [Self.hashOption] : []) + (isRSA ? [] : [Self.paddingOption])
        if let stray = unfit.first(where: invocation.has), !key.invalidated {
            throw UsageError(
                "\(stray.spelling) does not apply to '\(key.alias)', which is \(key.algorithm)",
                nextStep: "Leave it out.")
        }
    }

    func signable(_ message: [UInt8]) throws -> Signable {
        guard let hash else { return .message(SecretBytes(copying: message)) }
        return .digest(try hash.hash(message), hash, padding ?? .pkcs1)
    }

    func read(_ input: Descriptor) throws -> Signable {
        if let hash { return .digest(try input.digest(hash), hash, padding ?? .pkcs1) }
        do {
            return .message(try SecretBytes(readingToEndOf: input, limit: Limits.data))
        } catch {
            guard error.code == EFBIG else { throw error }
            throw Failure(
                cause: "\(input.name) is longer than the \(Limits.data >> 20) MiB that an \(key.algorithm) key takes",
                nextStep: "Sign a digest of it, or use a p256 key.")
        }
    }

    func sign(_ signable: Signable, in keystore: Keystore, _ use: KeyUse) throws -> [UInt8] {
        let alias = key.alias
        let padding: Padding? = padding.map { $0 == .pkcs1 ? .pkcs1 : .pss }
        // Hashing and typing take time, in which the alias may pass to another key.
        let keystore = keystore.expecting(id: key.id)
        return try use.perform { pin, reason in
            switch signable {
            case .message(let message):
                try message.withBytes { try keystore.sign($0, with: alias, pin: pin, reason: reason) }
            case .digest(let digest, let hash, _):
                try keystore.sign(
                    digest: digest, with: alias, hash: HashAlgorithm(rawValue: hash.rawValue), padding: padding,
                    pin: pin, reason: reason)
            }
        }
    }
}

extension Descriptor {
    fileprivate func digest(_ hash: HashFunction) throws -> [UInt8] {
        let buffer: UnsafeMutableRawBufferPointer = .allocate(byteCount: 64 << 10, alignment: 16)
        defer { buffer.deallocate() }
        return try ProgressLine.during("Hashing", reading: self) { progress in
            var digester = try Digester(hash)
            var done = 0
            while case let count = try read(into: buffer), count > 0 {
                try digester.update(UnsafeRawBufferPointer(rebasing: buffer[..<count]))
                done += count
                progress(done)
            }
            return try digester.finish()
        }
    }
}
