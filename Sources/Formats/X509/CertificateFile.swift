import KeystoreCryptography
import KeystorePEM
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// The certificates in a file, in any order and each counted once. In PEM, a private key may lie among them.
package struct CertificateFile {
    package enum Fault: Error, Equatable {
        case noCertificate
        case onlyRequest
        /// The first item is 1.
        case damaged(item: Int)
        case noneForKey
        case severalForKey(Int)
        /// The chain breaks off at `last`, which `issuer` issued.
        case notInChain(title: String, last: String, issuer: String)
    }

    private var certificates: [Certificate] = []

    package init(_ file: SecretBytes) throws(Fault) {
        let blocks = PEMBlock.all(in: file)
        let ders =
            blocks.isEmpty
            ? Certificate.split(file.disclosed) : blocks.filter(\.isCertificate).map { $0.body?.disclosed ?? [] }
        guard !ders.isEmpty else { throw blocks.contains { $0.kind == .request } ? .onlyRequest : .noCertificate }
        var seen: Set<[UInt8]> = []
        for (index, der) in ders.enumerated() where seen.insert(der).inserted {
            guard let certificate = try? Certificate(der: der) else { throw .damaged(item: index + 1) }
            certificates.append(certificate)
        }
        guard !blocks.isEmpty || file.slice(ders.joined().count..<file.count).withoutSurroundingBlanks.isEmpty else {
            throw .damaged(item: ders.count + 1)
        }
    }

    /// The key's own certificate, then the issuer of each. One that has no place in that chain is an error.
    package func chain(for key: PublicHalf) throws(Fault) -> [Certificate] {
        var chain = certificates.filter { $0.key == key }
        guard chain.count == 1, var last = chain.first else {
            throw chain.isEmpty ? .noneForKey : .severalForKey(chain.count)
        }
        var rest = certificates.filter { $0.der != last.der }
        while let stray = rest.first {
            // As in RFC 5280, a name is the same in another string type or letter case.
            let issuer = DistinguishedName.text(of: last.issuer).lowercased()
            let named = rest.indices.filter {
                DistinguishedName.text(of: rest[$0].subject).lowercased() == issuer
            }
            guard let next = named.first(where: { last.isSigned(by: rest[$0].key) }) ?? named.first else {
                throw .notInChain(title: stray.title, last: last.title, issuer: DistinguishedName.text(of: last.issuer))
            }
            last = rest.remove(at: next)
            chain.append(last)
        }
        return chain
    }
}

extension PEMBlock {
    package var isCertificate: Bool { label == "CERTIFICATE" || label == "X509CERTIFICATE" }
}

extension Certificate {
    /// Its subject, or without one its first other name.
    package var title: String {
        let name = DistinguishedName.text(of: subject)
        return name.isEmpty ? AlternativeName.texts(in: self).first ?? "" : name
    }
}
