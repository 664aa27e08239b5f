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
        case tooLong(limit: Int)
        /// The chain breaks off at `last`, which `issuer` issued.
        case notInChain(title: String, last: String, issuer: String)
    }

    private var certificates: [Certificate] = []

    package init(_ file: SecretBytes) throws(Fault) {
        let blocks = PEMBlock.all(in: file)
        let bare = blocks.isEmpty ? PEM.der(ofBare: file).disclosed : []
        let bundled = PKCS7.certificates(in: bare)
        let ders = bundled ?? Certificate.split(bare) + blocks.flatMap(\.certificates)
        guard !ders.isEmpty else { throw blocks.contains { $0.kind == .request } ? .onlyRequest : .noCertificate }
        var seen: Set<[UInt8]> = []
        for (index, der) in ders.enumerated() where seen.insert(der).inserted {
            guard let certificate = try? Certificate(der: der) else { throw .damaged(item: index + 1) }
            certificates.append(certificate)
        }
        guard
            bundled != nil || SecretBytes(copying: bare.dropFirst(ders.joined().count)).withoutSurroundingBlanks.isEmpty
        else {
            throw .damaged(item: ders.count + 1)
        }
    }

    /// The key's own certificate, then the issuer of each. Where an issuer has several certificates, one whole path comes
    /// first and the others follow. One that lies on no path is an error.
    package func chain(for key: PublicHalf, atMost limit: Int) throws(Fault) -> [Certificate] {
        let own = certificates.filter { $0.keyInAnyForm == key }
        guard own.count == 1 else { throw own.isEmpty ? .noneForKey : .severalForKey(own.count) }
        let byName = Dictionary(grouping: certificates) { Self.name($0.subject) }
        var chain: [Certificate] = []
        func isLeft(_ certificate: Certificate) -> Bool { !chain.contains { $0.der == certificate.der } }
        var pending = own
        while let next = pending.popLast() {
            guard isLeft(next) else { continue }
            guard chain.count < limit else { throw .tooLong(limit: limit) }
            chain.append(next)
            let named = byName[Self.name(next.issuer), default: []].filter(isLeft)
            let signers = named.filter { next.isSigned(by: $0.keyInAnyForm) }
            // OpenSSL follows the first issuer that it finds, and would never get past a root to its cross-signed twin.
            let issuers = (signers.isEmpty ? named : signers).sorted { !Self.isRoot($0) && Self.isRoot($1) }
            pending += issuers.reversed()
        }
        if let stray = certificates.first(where: isLeft), let last = chain.last {
            throw .notInChain(title: stray.title, last: last.title, issuer: DistinguishedName.text(of: last.issuer))
        }
        return chain
    }

    /// As in RFC 5280, a name is the same in another string type or letter case.
    private static func name(_ name: ASN1) -> String { DistinguishedName.text(of: name).lowercased() }

    private static func isRoot(_ certificate: Certificate) -> Bool {
        name(certificate.issuer) == name(certificate.subject)
    }
}

extension PEMBlock {
    /// The DER of each certificate in it. Damage gives an empty one.
    package var certificates: [[UInt8]] {
        guard ["CERTIFICATE", "X509CERTIFICATE", "TRUSTEDCERTIFICATE", "PKCS7"].contains(label) else { return [] }
        let der = body?.disclosed ?? []
        // OpenSSL's trust settings follow the certificate.
        if label == "TRUSTEDCERTIFICATE" { return [Certificate.split(der).first ?? []] }
        // Microsoft's CA labels a bundle as a certificate.
        return PKCS7.certificates(in: der) ?? [der]
    }
}

extension Certificate {
    /// Its subject, or without one its first other name.
    package var title: String {
        let name = DistinguishedName.text(of: subject)
        return name.isEmpty ? AlternativeName.texts(in: self).first ?? "" : name
    }
}
