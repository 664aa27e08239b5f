internal import CTSS2
import KeystoreCryptography
import KeystoreTPMStructures
import SecretMemory

/// Operations with a loaded key. Input and output are encrypted wherever the TPM allows.
extension Context {
    /// The most that one command takes.
    static let bufferSize: Int = 1024

    /// A DER ECDSA signature with a key whose coordinates have `size` bytes: P-256 or P-384.
    func sign(digest: [UInt8], size: Int, with key: Resource, session: Resource) throws -> [UInt8] {
        // ECDSA takes as many leading bytes as the curve has, as a number. So any digest can be given the length of the
        // curve's own hash, and needs no other that the chip may lack.
        try sign(
            Array(digest.prefix(size)).padded(to: size), size == HashFunction.sha384.size ? .sha384 : .sha256,
            by: .ecdsa,
            with: key, session: session, read: Self.der)
    }

    /// An RSA signature that the TPM pads.
    func sign(digest: [UInt8], _ hash: HashFunction, _ padding: RSAPadding, with key: Resource, session: Resource)
        throws -> [UInt8]
    {
        try sign(digest, TPMAlgorithm(hash), by: padding == .pkcs1 ? .rsassa : .rsapss, with: key, session: session) {
            Marshal.bytes(&$0.signature.rsassa.sig)
        }
    }

    private func sign(
        _ digest: [UInt8], _ hash: TPMAlgorithm, by algorithm: TPMAlgorithm, with key: Resource, session: Resource,
        read: (inout TPMT_SIGNATURE) throws -> [UInt8]
    ) throws -> [UInt8] {
        var input = TPM2B_DIGEST()
        try Marshal.fill(&input, with: digest)
        var scheme = TPMT_SIG_SCHEME()
        scheme.scheme = algorithm.rawValue
        scheme.details.any.hashAlg = hash.rawValue
        var noTicket = TPMT_TK_HASHCHECK(tag: TPM2_ST_HASHCHECK, hierarchy: TPM2_RH_NULL, digest: .init())
        try prepare(session, encrypting: .command)
        return try run(
            .sign, { Esys_Sign(esys, key.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE, &input, &scheme, &noTicket, &$0) },
            read: read)
    }

    /// RSA's private operation. With a hash the TPM also takes off OAEP's padding. Without one, a chip may leave out
    /// leading zeros.
    func decrypt(_ block: [UInt8], oaep hash: HashFunction?, with key: Resource, session: Resource) throws
        -> SecretBytes
    {
        var input = TPM2B_PUBLIC_KEY_RSA()
        var scheme = TPMT_RSA_DECRYPT()
        var noLabel = TPM2B_DATA()
        try Marshal.fill(&input, with: block)
        scheme.scheme = hash == nil ? TPMAlgorithm.null.rawValue : TPM2_ALG_OAEP
        if let hash { scheme.details.oaep.hashAlg = TPMAlgorithm(hash).rawValue }
        try prepare(session, encrypting: [.command, .response])
        return try run(.rsaDecrypt) {
            Esys_RSA_Decrypt(esys, key.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE, &input, &scheme, &noLabel, &$0)
        } read: {
            Marshal.secret(&$0)
        }
    }

    func agree(with peer: PublicKey, key: Resource, session: Resource) throws -> SecretBytes {
        var point = TPM2B_ECC_POINT()
        try Marshal.fill(&point.point.x, with: peer.coordinates.x)
        try Marshal.fill(&point.point.y, with: peer.coordinates.y)
        try prepare(session, encrypting: [.command, .response])
        let x = try run(.ecdhZGen) {
            Esys_ECDH_ZGen(esys, key.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE, &point, &$0)
        } read: {
            Marshal.secret(&$0.point.x)
        }
        guard x.count <= peer.curve.size else { throw MalformedStructure() }
        // A chip may leave out leading zeros.
        return SecretBytes(joining: [UInt8](repeating: 0, count: peer.curve.size - x.count), x)
    }

    /// HMAC-SHA256 of up to `bufferSize` bytes.
    func hmac(_ message: SecretBytes, key: Resource, session: Resource) throws -> SecretBytes {
        var input = try Self.buffer(message)
        try prepare(session, encrypting: [.command, .response])
        return try run(.hmac) {
            Esys_HMAC(esys, key.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE, &input, TPMAlgorithm.sha256.rawValue, &$0)
        } read: {
            Marshal.secret(&$0)
        }
    }

    /// Starts an HMAC of a longer message. The sequence takes an object slot until it is completed or flushed.
    func startHMAC(key: Resource, sequenceAuthorization: SecretBytes, session: Resource) throws -> Resource {
        var authorization = TPM2B_AUTH()
        try Marshal.fill(&authorization, with: sequenceAuthorization)
        var sequence: Resource = .absent
        try prepare(session, encrypting: .command)
        try run(.hmacStart) {
            Esys_HMAC_Start(
                esys, key.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE, &authorization, TPMAlgorithm.sha256.rawValue,
                &sequence.id)
        }
        return sequence
    }

    func update(_ sequence: Resource, with part: SecretBytes, session: Resource) throws {
        var input = try Self.buffer(part)
        try prepare(session, encrypting: .command)
        try run(.sequenceUpdate) {
            Esys_SequenceUpdate(esys, sequence.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE, &input)
        }
    }

    func complete(_ sequence: Resource, session: Resource) throws -> SecretBytes {
        var nothing = TPM2B_MAX_BUFFER()
        try prepare(session, encrypting: .response)
        return try run(.sequenceComplete) {
            Esys_SequenceComplete(
                esys, sequence.id, session.id, ESYS_TR_NONE, ESYS_TR_NONE, &nothing, ESYS_TR_RH_NULL, &$0, nil)
        } read: {
            Marshal.secret(&$0)
        }
    }

    static func der(_ made: inout TPMT_SIGNATURE) throws -> [UInt8] {
        try ECDSASignature.der(
            r: Marshal.bytes(&made.signature.ecdsa.signatureR), s: Marshal.bytes(&made.signature.ecdsa.signatureS))
    }

    private static func buffer(_ bytes: SecretBytes) throws(MalformedStructure) -> TPM2B_MAX_BUFFER {
        var buffer = TPM2B_MAX_BUFFER()
        try Marshal.fill(&buffer, with: bytes)
        return buffer
    }
}

extension TPMAlgorithm {
    fileprivate init(_ hash: HashFunction) {
        self =
            switch hash {
            case .sha1: .sha1
            case .sha256: .sha256
            case .sha384: .sha384
            case .sha512: .sha512
            }
    }
}

extension [UInt8] {
    /// The same big-endian number in at least `size` bytes.
    func padded(to size: Int) -> [UInt8] { Array(repeating: 0, count: Swift.max(size - count, 0)) + self }
}
