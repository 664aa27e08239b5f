import CPKCS11
import KeystoreAPI
import KeystoreCryptography
import KeystoreX509

/// Stores certificates, and puts back the old ones when a replacement fails half way.
///
/// PKCS#11 has no call that replaces a chain. Java's `P11KeyStore.updatePkey` takes these steps, and undoes none:
///
/// 1. It destroys the key's certificate, and then each issuer that nothing else on the token needs.
/// 2. It creates the new certificate, with the alias as its label and id.
/// 3. It creates, without a label, each issuer that is nowhere on the token.
/// 4. It sets the private key's id to the alias.
///
/// The first step cannot be told from a deletion on purpose, so it takes effect at once and the chain is remembered.
final class Renewal {
    private let token: Token
    /// The key between the second step and the last.
    private var unfinished: KeyEntry?
    /// The alias that the second step gave.
    private var alias: [UInt8]?

    init(on token: Token) { self.token = token }

    /// The token refuses to destroy an issuer. Java tries only where it finds nothing that names one byte for byte.
    func destroy(_ handle: CK_OBJECT_HANDLE) throws {
        if let object = token.object(handle), object.isIssuer {
            func needs(_ chain: [[UInt8]]) -> Bool {
                chain.compactMap { try? Certificate(der: $0) }.contains { certificate in
                    certificate.issuer.encoded != certificate.subject.encoded
                        && certificate.issuer.encoded.withUnsafeBytes {
                            object.attributes[CKA_SUBJECT]?.equals($0) == true
                        }
                }
            }
            for entry in token.known where needs(entry.destroyedCertificates) && !needs(object.entry.certificates) {
                undo(entry)
            }
        }
        try token.destroy(handle)
    }

    func create(_ template: Template) throws -> CK_OBJECT_HANDLE {
        let label = try? template.bytes(CKA_LABEL)
        let certificate = try? Certificate(der: template.needed(CKA_VALUE))
        let key = certificate?.keyInAnyForm
        let isIssuer = unfinished != nil && label == nil && key != unfinished?.publicHalf
        do {
            let request = try CertificateTemplate(template)
            if isIssuer, let unfinished { return try add(issuer: request.certificate, to: unfinished) }
            return try replaceCertificate(request)
        } catch {
            let meant = token.known.filter { isIssuer ? $0 === unfinished : $0.label == label || $0.publicHalf == key }
            for entry in meant { undo(entry) }
            // Java could never find such a key again, and no authority has vouched for it.
            if Java.isHost, let certificate, certificate.isIssued(by: certificate),
                let stray = meant.first(where: { $0.publicHalf == key && isNewFromJava($0, label: label) })?.handles
                    .first
            {
                try? token.destroy(stray)
            }
            throw error
        }
    }

    /// Whether a new id for this key is the last step.
    func awaits(id: [UInt8], of entry: KeyEntry) -> Bool {
        entry === unfinished && id == alias && !entry.destroyedCertificates.isEmpty
    }

    /// The last step, after which the key still has the id that it had. Another alias becomes its label, or else keytool
    /// would go on to delete the key under its old one.
    func finish(withID id: [UInt8], of entry: KeyEntry) throws {
        do {
            if id != entry.label { try token.rename(entry, to: KeyEntry.alias(for: id)) }
        } catch {
            undo(entry)
            throw error
        }
        entry.proposedID = id
        entry.destroyedCertificates = []
        unfinished = nil
    }

    /// Java makes a key without a label, and then gives its alias to the key as an id and to the certificate as a label.
    private func isNewFromJava(_ entry: KeyEntry, label: [UInt8]?) -> Bool { entry.isNameless && entry.id == label }

    private func replaceCertificate(_ request: CertificateTemplate) throws -> CK_OBJECT_HANDLE {
        unfinished = nil
        let entry = try token.owner(of: request.certificate.keyInAnyForm, labelled: request.label)
        if request.issuersFollow { try restoreAuthorities(of: entry.destroyedCertificates) }
        try store([request.certificate], for: entry)
        if request.issuersFollow, isNewFromJava(entry, label: request.label) {
            try token.rename(entry, to: KeyEntry.alias(for: entry.id))
        }
        alias = request.label
        if request.issuersFollow { unfinished = entry } else { entry.destroyedCertificates = [] }
        return try required(entry.certificateHandles.first, else: CKR_FUNCTION_FAILED)
    }

    private func add(issuer: Certificate, to entry: KeyEntry) throws -> CK_OBJECT_HANDLE {
        let chain = try entry.certificates.map(Certificate.init(der:))
        if !entry.certificates.contains(issuer.der) {
            let issued = try required(chain.firstIndex { $0.isIssued(by: issuer) }, else: CKR_ATTRIBUTE_VALUE_INVALID)
            try store(chain[...issued] + [issuer], for: entry)
        }
        return try required(
            zip(entry.certificates, entry.certificateHandles).first { $0.0 == issuer.der }?.1, else: CKR_FUNCTION_FAILED
        )
    }

    /// Completes the chain from the key's old one, or else from another key's: Java sends no issuer that it sees there.
    private func store(_ start: [Certificate], for entry: KeyEntry) throws {
        let destroyed = entry.destroyedCertificates
        var chain = start
        var own = (entry.certificates.isEmpty ? destroyed : entry.certificates).dropFirst()
            .compactMap { try? Certificate(der: $0) }
        let others = token.known.filter { $0 !== entry }.flatMap(\.certificates).compactMap {
            try? Certificate(der: $0)
        }
        while chain.count < Limits.certificates, let last = chain.last, !last.isIssued(by: last) {
            if let place = own.firstIndex(where: last.isIssued) {
                chain += own[place...].filter { old in !chain.contains { $0.der == old.der } }
                own = []
            } else if let next = others.first(where: {
                $0.subject.encoded == last.issuer.encoded && last.isIssued(by: $0)
            }),
                !chain.contains(where: { $0.der == next.der })
            {
                chain.append(next)
            } else {
                break
            }
        }
        defer { entry.destroyedCertificates = destroyed }
        try token.setCertificates(chain.map(\.der), of: entry)
    }

    /// An issuer that the first step destroyed may have been the certificate of another of the token's keys.
    private func restoreAuthorities(of chain: [[UInt8]]) throws {
        let issuers = chain.compactMap { try? Certificate(der: $0).issuer.encoded }
        for other in token.known where other.certificates.isEmpty {
            let destroyed = other.destroyedCertificates
            guard destroyed != chain, let subject = try? destroyed.first.map(Certificate.init(der:))?.subject,
                issuers.contains(subject.encoded)
            else { continue }
            try token.setCertificates(destroyed, of: other)
            try restoreAuthorities(of: destroyed)
        }
    }

    /// The host gets the error that led here, whether or not this succeeds.
    private func undo(_ entry: KeyEntry) {
        if entry === unfinished { unfinished = nil }
        // What another program has stored meanwhile stands.
        guard !entry.destroyedCertificates.isEmpty, (try? token.list()) != nil, !entry.handles.isEmpty,
            case let chain = entry.destroyedCertificates, !chain.isEmpty
        else { return }
        try? restoreAuthorities(of: chain)
        try? token.setCertificates(chain, of: entry)
    }
}
