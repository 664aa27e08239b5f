import KeystoreCryptography
import SecretMemory

/// A server's public key. Of a certificate it is the key alone: who vouches for it is for `ssh` to judge.
struct HostKey {
    private enum Verifier {
        case edwards(PublicHalf)
        case curve(SubjectKey, HashFunction)
        case rsa(SubjectKey, size: Int)
    }

    private static let certificateSuffix: String = "-cert-v01@openssh.com"
    private static let edwardsID: ObjectID = [1, 3, 101, 112]
    private static let curves: [String: (bits: Int, hash: HashFunction)] = [
        "nistp256": (256, .sha256), "nistp384": (384, .sha384), "nistp521": (521, .sha512),
    ]
    private static let rsaHashes: [String: HashFunction] = ["rsa-sha2-256": .sha256, "rsa-sha2-512": .sha512]
    /// OpenSSH's own minimum.
    private static let shortestModulus: Int = 128

    /// The encoding of which a fingerprint is taken.
    let plainBlob: [UInt8]
    private let type: String
    private let verifier: Verifier

    init(parsing blob: [UInt8]) throws(MalformedSSH) {
        var reader: SSHReader = SSHReader(blob)
        let name: String = try reader.name()
        let isCertificate: Bool = name.hasSuffix(Self.certificateSuffix)
        type = isCertificate ? String(name.dropLast(Self.certificateSuffix.count)) : name
        // A certificate has a nonce before the key's fields.
        if isCertificate { _ = try reader.string() }
        let fields: ArraySlice<UInt8> = reader.rest
        verifier = try Self.verifier(for: type, reading: &reader)
        if !isCertificate { try reader.finish() }
        plainBlob = SSHWire.string(type) + fields.dropLast(reader.rest.count)
    }

    /// A signature over SHA-1 proves nothing.
    func hasSigned(_ message: [UInt8], signature: [UInt8]) -> Bool {
        (try? check(signature, of: message)) ?? false
    }

    private static func verifier(for type: String, reading reader: inout SSHReader<[UInt8]>) throws(MalformedSSH)
        -> Verifier
    {
        switch type {
        case "ssh-ed25519":
            let point: [UInt8] = Array(try reader.string())
            let der: [UInt8] = DER.sequence([DER.sequence([DER.identifier(edwardsID)]), DER.bits(point)])
            guard let key: PublicHalf = PublicHalf(der: der) else { throw MalformedSSH() }
            return .edwards(key)
        case "ssh-rsa":
            let (exponent, modulus): ([UInt8], [UInt8]) = try (Array(reader.magnitude()), Array(reader.magnitude()))
            guard modulus.count >= shortestModulus else { throw MalformedSSH() }
            return .rsa(.rsa(modulus: modulus, exponent: exponent), size: modulus.count)
        default:
            let name: String = try reader.name()
            guard type == "ecdsa-sha2-\(name)", let curve: (bits: Int, hash: HashFunction) = curves[name] else {
                throw MalformedSSH()
            }
            return .curve(.ec(bits: curve.bits, point: Array(try reader.string())), curve.hash)
        }
    }

    private func check(_ signature: [UInt8], of message: [UInt8]) throws -> Bool {
        var reader: SSHReader = SSHReader(signature)
        let (algorithm, value): (String, [UInt8]) = try (reader.name(), Array(reader.string()))
        try reader.finish()
        switch verifier {
        case .edwards(let key):
            return try algorithm == type && key.isValid(signature: value, for: .message(SecretBytes(copying: message)))
        case .curve(let key, let hash):
            var numbers: SSHReader = SSHReader(value)
            let der: [UInt8] = try ECDSASignature.der(r: Array(numbers.magnitude()), s: Array(numbers.magnitude()))
            try numbers.finish()
            return algorithm == type && key.isValid(signature: der, for: message, hash: hash)
        case .rsa(let key, let size):
            guard let hash: HashFunction = Self.rsaHashes[algorithm], value.count <= size else { return false }
            // Some servers drop leading zeros.
            let padded: [UInt8] = Array(repeating: 0, count: size - value.count) + value
            return key.isValid(signature: padded, for: message, hash: hash)
        }
    }
}
