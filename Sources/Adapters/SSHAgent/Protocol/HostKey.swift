import KeystoreCryptography
import SSHWire
import SecretMemory

/// A server's public key. Of a certificate it is the key alone: who vouches for it is for `ssh` to judge.
struct HostKey {
    private static let certificateSuffix: String = "-cert-v01@openssh.com"
    private static let curveHashes: [Int: HashFunction] = [256: .sha256, 384: .sha384, 521: .sha512]
    private static let rsaHashes: [String: HashFunction] = ["rsa-sha2-256": .sha256, "rsa-sha2-512": .sha512]
    /// OpenSSH's own minimum.
    private static let shortestModulus: Int = 128

    /// The encoding of which a fingerprint is taken.
    let plainBlob: [UInt8]
    private let key: PublicHalf

    init(parsing blob: [UInt8]) throws(MalformedSSH) {
        var reader = SSHReader(blob)
        let name = try reader.name()
        let isCertificate = name.hasSuffix(Self.certificateSuffix)
        let type = isCertificate ? String(name.dropLast(Self.certificateSuffix.count)) : name
        // A certificate has a nonce before the key's fields.
        if isCertificate { _ = try reader.string() }
        let fields = reader.rest
        guard let key = try PublicHalf(sshType: type, reading: &reader) else { throw MalformedSSH() }
        if case .rsa(let modulus, _) = key.numbers, modulus.count < Self.shortestModulus { throw MalformedSSH() }
        self.key = key
        if !isCertificate { try reader.finish() }
        plainBlob = SSHWriter.string(type) + fields.dropLast(reader.rest.count)
    }

    /// A signature over SHA-1 proves nothing.
    func hasSigned(_ message: [UInt8], signature: [UInt8]) -> Bool {
        (try? check(signature, of: message)) ?? false
    }

    private func check(_ signature: [UInt8], of message: [UInt8]) throws -> Bool {
        var reader = SSHReader(signature)
        let algorithm = try reader.name()
        let value = try Array(reader.string())
        try reader.finish()
        switch key.numbers {
        case .edwards:
            return try algorithm == key.sshType
                && key.isValid(signature: value, for: .message(SecretBytes(copying: message)))
        case .ec(let bits, _):
            guard algorithm == key.sshType, let hash = Self.curveHashes[bits] else { return false }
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
