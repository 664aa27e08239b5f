import KeystorePOSIX
import KeystoreText
import SecretMemory

/// An OpenSSH certificate whose signature is its authority's. Whether that authority can be trusted is not judged.
///
/// It is read as strictly as `ssh` reads it, since one certificate that `ssh` refuses spoils an agent's whole list.
package struct SSHCertificate: Sendable {
    package enum Fault: Error, Equatable, CustomStringConvertible {
        case absent, several, malformed, badSignature, forHost, forOtherKey

        package var description: String {
            switch self {
            case .absent: "holds no OpenSSH certificate"
            case .several: "holds several OpenSSH certificates for the key"
            case .malformed: "holds an OpenSSH certificate that is damaged or of an unknown kind"
            case .badSignature: "holds an OpenSSH certificate whose signature is wrong or uses SHA-1"
            case .forHost: "holds a host's certificate, not a user's"
            case .forOtherKey: "holds a certificate for another key"
            }
        }
    }

    /// OpenSSH's own limit.
    private static let principalLimit: Int = 256

    package let blob: [UInt8]
    package let serial: UInt64
    let isForHost: Bool
    package let identifier: [UInt8]
    package let principals: [[UInt8]]
    /// Seconds since 1970. The second is `Int.max` if there is no end.
    package let validAfter: Int
    package let validBefore: Int
    package let criticalOptions: [[UInt8]]
    package let authority: SSHKey
    private let type: String

    package init(parsing blob: [UInt8]) throws(Fault) {
        guard let (certificate, signature) = try? Self.read(blob) else { throw .malformed }
        guard certificate.authority.hasSigned(blob.dropLast(4 + signature.count), signature: signature) else {
            throw .badSignature
        }
        self = certificate
    }

    /// The one user certificate for the key `plainBlob` in a file such as `id_ecdsa-cert.pub`, or in what `ssh-add -L` prints.
    package init(for plainBlob: [UInt8], in file: some Collection<UInt8>) throws(Fault) {
        var blobs: Set<[UInt8]> = []
        var fault = Fault.absent
        for line in SSHText.lines(of: file) {
            let words = SSHText.words(of: line)
            guard let type = words.first, SSHKey.namesCertificate(type) else { continue }
            guard let blob = words.count > 1 ? SSHText.decode(words[1]) : nil, let key = try? SSHKey(parsing: blob)
            else {
                fault = .malformed
                continue
            }
            if key.plainBlob == plainBlob { blobs.insert(blob) } else if fault == .absent { fault = .forOtherKey }
        }
        guard let blob = blobs.first else { throw fault }
        guard blobs.count == 1 else { throw .several }
        try self.init(parsing: blob)
        guard !isForHost else { throw .forHost }
    }

    private static func read(_ blob: [UInt8]) throws(MalformedSSH) -> (SSHCertificate, signature: [UInt8]) {
        var reader = SSHReader(blob)
        let certificate = try SSHCertificate(blob, reading: &reader)
        let signature = Array(try reader.string())
        try reader.finish()
        return (certificate, signature)
    }

    private init(_ blob: [UInt8], reading reader: inout SSHReader<[UInt8]>) throws(MalformedSSH) {
        self.blob = blob
        type = try reader.name()
        _ = try SSHKey(named: type, reading: &reader)
        serial = try reader.uint64()
        let role = try reader.uint32()
        isForHost = role == 2
        identifier = Array(try reader.string())
        principals = try reader.strings()
        validAfter = Int(clamping: try reader.uint64())
        validBefore = Int(clamping: try reader.uint64())
        // Names and values take turns in these two. A reserved field follows.
        let options = try reader.strings()
        let extensions = try reader.strings()
        _ = try reader.string()
        criticalOptions = stride(from: 0, to: options.count, by: 2).map { options[$0] }
        var signer = SSHReader(Array(try reader.string()))
        let signerType = try signer.name()
        authority = try SSHKey(named: signerType, reading: &signer)
        try signer.finish()
        guard SSHKey.namesCertificate(type.utf8), !SSHKey.namesCertificate(signerType.utf8), role == 1 || role == 2,
            options.count % 2 == 0, extensions.count % 2 == 0, principals.count <= Self.principalLimit,
            !(principals + [identifier]).joined().contains(0)
        else { throw MalformedSSH() }
    }

    package func isValid(at time: Int) -> Bool { validAfter <= time && time < validBefore }

    /// As in its file, without a comment.
    package var line: String { "\(type) \(Base64.string(blob))" }
}
