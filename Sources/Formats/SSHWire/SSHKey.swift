import KeystoreCryptography
import SecretMemory

/// The public key of a host, a user or an authority, alone or out of a certificate.
package struct SSHKey: Sendable {
    private static let vendor: String = "@openssh.com"
    private static let certificateSuffix: String = "-cert-v01" + vendor
    /// The types of security keys, each with the type of the key inside.
    private static let securityKeys: [String: String] = [
        "sk-ssh-ed25519": "ssh-ed25519", "sk-ecdsa-sha2-nistp256": "ecdsa-sha2-nistp256",
    ]
    private static let curveHashes: [Int: HashFunction] = [256: .sha256, 384: .sha384, 521: .sha512]
    private static let rsaHashes: [String: HashFunction] = ["rsa-sha2-256": .sha256, "rsa-sha2-512": .sha512]
    /// OpenSSH's own minimum, in bits.
    private static let shortestModulus: Int = 1024

    /// Of the key alone.
    package let type: String
    /// The key alone, in its one shortest encoding. A fingerprint is taken of this.
    package let plainBlob: [UInt8]
    private let key: PublicHalf
    /// What a security key's signatures are for.
    private let application: [UInt8]?

    /// Of a certificate, only the key is read. `SSHCertificate` reads the rest.
    package init(parsing blob: [UInt8]) throws(MalformedSSH) {
        var reader = SSHReader(blob)
        let name = try reader.name()
        try self.init(named: name, reading: &reader)
        if !Self.namesCertificate(name.utf8) { try reader.finish() }
    }

    init(named name: String, reading reader: inout SSHReader<[UInt8]>) throws(MalformedSSH) {
        let isCertificate = Self.namesCertificate(name.utf8)
        let suffix = isCertificate ? Self.certificateSuffix : name.hasSuffix(Self.vendor) ? Self.vendor : ""
        let stem = String(name.dropLast(suffix.count))
        let inner = Self.securityKeys[stem]
        type = inner == nil ? stem : stem + Self.vendor
        // A certificate has a nonce before the key's fields.
        if isCertificate { _ = try reader.string() }
        guard isCertificate || name == type, let key = try PublicHalf(sshType: inner ?? stem, reading: &reader),
            !key.isRSA || key.bits >= Self.shortestModulus
        else { throw MalformedSSH() }
        self.key = key
        application = inner == nil ? nil : Array(try reader.string())
        let fields = key.sshBlob.dropFirst(SSHWriter.string(key.sshType).count)
        plainBlob = SSHWriter.string(type) + fields + (application.map { SSHWriter.string($0) } ?? [])
    }

    static func namesCertificate(_ type: some Collection<UInt8>) -> Bool {
        type.suffix(certificateSuffix.utf8.count).elementsEqual(certificateSuffix.utf8)
    }

    /// A signature over SHA-1 proves nothing.
    package func hasSigned(_ message: [UInt8], signature: [UInt8]) -> Bool {
        (try? check(signature, of: message)) ?? false
    }

    private func check(_ signature: [UInt8], of message: [UInt8]) throws -> Bool {
        var reader = SSHReader(signature)
        let algorithm = try reader.name()
        let value = try Array(reader.string())
        var message = message
        if let application {
            // As in OpenSSH's PROTOCOL.u2f, the token's flags and counter follow the signature, and are signed too.
            message = try HashFunction.sha256.hash(application) + reader.bytes(5) + HashFunction.sha256.hash(message)
        }
        try reader.finish()
        switch key.numbers {
        case .edwards:
            return try algorithm == type && key.isValid(signature: value, for: .message(SecretBytes(copying: message)))
        case .ec(let bits, _):
            guard algorithm == type, let hash = Self.curveHashes[bits] else { return false }
            var numbers = SSHReader(value)
            let der = try ECDSASignature.der(r: Array(numbers.magnitude()), s: Array(numbers.magnitude()))
            try numbers.finish()
            return key.isValid(signature: der, for: message, hash: hash)
        case .rsa(let modulus, _):
            guard let hash = Self.rsaHashes[algorithm], value.count <= modulus.count else { return false }
            // Some servers drop leading zeros.
            let padded = Array(repeating: 0, count: modulus.count - value.count) + value
            return key.isValid(signature: padded, for: message, hash: hash)
        }
    }
}
