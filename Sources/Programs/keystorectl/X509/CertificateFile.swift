import Attestation
import CommandKit
import KeyFiles
import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// The certificates in a file, in any order and each counted once.
struct CertificateFile {
    private let name: String
    private var certificates: [Certificate] = []

    init(_ input: Descriptor) throws {
        name = input.name
        let file: SecretBytes = try input.readKeyFile()
        let blocks: [PEMBlock] = PEMBlock.all(in: file)
        let ders: [[UInt8]] =
            blocks.isEmpty
            ? Certificate.split(file.disclosed) : blocks.filter(\.isCertificate).map { $0.body?.disclosed ?? [] }
        guard !ders.isEmpty else {
            let isRequest: Bool = blocks.contains { $0.label.hasSuffix("REQUEST") }
            throw Failure.wrongInput(
                isRequest ? "\(name) holds a request, not a certificate" : "\(name) holds no certificate",
                "Give what the CA issued, as PEM or DER. 'openssl pkcs7 -print_certs' unpacks a .p7b file.")
        }
        var seen: Set<[UInt8]> = []
        for (index, der): (Int, [UInt8]) in ders.enumerated() where seen.insert(der).inserted {
            guard let certificate: Certificate = try? Certificate(der: der) else { throw damage(at: index) }
            certificates.append(certificate)
        }
        let rest: Int = blocks.isEmpty ? file.count - ders.joined().count : 0
        guard file.slice(file.count - rest..<file.count).withoutSurroundingBlanks.isEmpty else {
            throw damage(at: ders.count)
        }
    }

    /// The key's own certificate, then the issuer of each. One that has no place in that chain is an error.
    func chain(for key: Key) throws -> [Certificate] {
        let own: [UInt8] = try PublicHalf(of: key).der
        var chain: [Certificate] = certificates.filter { $0.keyID == key.id || $0.key?.der == own }
        guard chain.count == 1, var last: Certificate = chain.first else {
            throw chain.isEmpty
                ? Failure.wrongInput(
                    "no certificate in \(name) is for the key '\(key.alias)'",
                    "Check the alias, or ask for one with 'keystorectl csr'.")
                : Failure.wrongInput(
                    "\(name) holds \(chain.count) certificates for the key '\(key.alias)'",
                    "Keep the one that you mean.")
        }
        var rest: [Certificate] = certificates.filter { $0.der != last.der }
        while let stray: Certificate = rest.first {
            // As in RFC 5280, a name is the same in another string type or letter case.
            let issuer: String = DistinguishedName.text(of: last.issuer).lowercased()
            let named: [Int] = rest.indices.filter {
                DistinguishedName.text(of: rest[$0].subject).lowercased() == issuer
            }
            guard let next: Int = named.first(where: { last.isSigned(by: rest[$0].key) }) ?? named.first else {
                throw Failure.wrongInput(
                    "'\(stray.title)' in \(name) is not in the chain, which breaks off at '\(last.title)'",
                    "Take it out, or add the certificate of '\(DistinguishedName.text(of: last.issuer))'.")
            }
            last = rest.remove(at: next)
            chain.append(last)
        }
        return chain
    }

    private func damage(at index: Int) -> Failure {
        Failure(
            "DamagedInput", cause: "item \(index + 1) in \(name) is damaged, or is not a certificate",
            nextStep: "Get the file from the CA again.")
    }
}

extension PEMBlock {
    var isCertificate: Bool { label == "CERTIFICATE" || label == "X509CERTIFICATE" }
}

extension Certificate {
    /// Its subject, or without one its first other name.
    var title: String {
        let name: String = DistinguishedName.text(of: subject)
        return name.isEmpty ? AlternativeName.texts(in: self).first ?? "" : name
    }
}
