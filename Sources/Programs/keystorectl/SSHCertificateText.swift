import CommandKit
import KeystoreAPI
import KeystoreCryptography
import KeystorePEM
import KeystoreText
import SSHAgent
import SSHWire
import SecretMemory

extension SSHCertificate {
    /// Nil if the file has no line that is an OpenSSH certificate, or is PEM.
    static func read(_ file: SecretBytes, named name: String, for key: Key) throws -> SSHCertificate? {
        guard PEMBlock.all(in: file).isEmpty else { return nil }
        let blob = try PublicHalf(of: key).sshBlob
        let text = (try? file.text(of: name, allowsUTF16: true)) ?? file
        do throws(Fault) {
            return try text.withBytes { bytes throws(Fault) in try SSHCertificate(for: blob, in: bytes) }
        } catch {
            guard error != .absent else { return nil }
            throw Failure.wrongInput(
                "\(name) \(error)",
                "Have the CA sign what 'keystorectl public \(key.alias) --format ssh' prints, and give that one certificate."
            )
        }
    }

    /// The one that is kept with `key`.
    static func stored(with key: Key) throws -> SSHCertificate? {
        guard let line = key.attributes[KeyListing.certificateAttribute] else { return nil }
        let name = "the attribute \(KeyListing.certificateAttribute)"
        guard let certificate = try read(SecretBytes(copying: line.utf8), named: name, for: key) else {
            throw Failure.wrongInput("\(name) \(Fault.absent)", "Replace it with 'keystorectl certificate set'.")
        }
        return certificate
    }

    var rows: [[String]] {
        func text(_ bytes: [UInt8]) -> String { String(decoding: bytes, as: UTF8.self) }
        let signer = (try? sshFingerprint(of: authority.plainBlob)) ?? authority.type
        return [["OpenSSH id", text(identifier)]] + labelled("Principals", principals.map(text))
            + labelled("Critical options", criticalOptions.map(text))
            + [["Authority", signer], ["Serial", String(serial)], ["Valid", dates]]
    }

    var dates: String {
        "from \(Timestamp.format(validAfter)) " + (validBefore == .max ? "on" : "to \(Timestamp.format(validBefore))")
    }
}
