import KeystoreAPI
import KeystoreClient
import KeystoreCryptography
import KeystorePEM
import KeystorePOSIX
import SSHWire
import SecretMemory

/// A signature of a file as `ssh-keygen -Y sign` makes it. OpenSSH's PROTOCOL.sshsig has the format.
package struct DocumentSignature: Sendable {
    private static let sizeLimit: Int = 64 << 20

    private let namespace: String
    private let key: PublicHalf
    private let digest: [UInt8]

    package var approvalScope: String { "document \(namespace)" }

    package init(of input: Descriptor, namespace: String, by key: PublicHalf) throws {
        self.namespace = namespace
        self.key = key
        digest = try HashFunction.sha512.hash(input.readToEnd(limit: Self.sizeLimit))
    }

    /// The text of a `.sig` file.
    package func sign(with alias: String, in keystore: Keystore, pin: SecretBytes?) throws -> String {
        let terms = SSHWriter.string(namespace) + SSHWriter.string("") + SSHWriter.string("sha512")
        let data = SignedData.documentMagic + terms + SSHWriter.string(digest)
        let reason = SSHPurpose(.document(namespace: SSHPurpose.Name(namespace.utf8)), from: .local).reason
        let scheme = try SignatureScheme(for: key, flags: SignatureScheme.rsaSHA512, data: data)
        let hash = scheme.hash.map { HashAlgorithm(rawValue: $0.rawValue) }
        let signature = try scheme.encode(keystore.sign(data, with: alias, hash: hash, pin: pin, reason: reason))
        return PEM.text(
            "SSH SIGNATURE",
            SignedData.documentMagic + SSHWriter.uint32(1) + SSHWriter.string(key.sshBlob) + terms
                + SSHWriter.string(signature))
    }
}
