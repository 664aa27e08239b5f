import KeystoreAPI
import KeystoreCryptography
import KeystoreJSON
import KeystoreText
import SecretMemory

/// A recoverable record as its copy has it, with its values and without a payload.
///
/// Anyone can make up a code and a kit for it. So a copy is checked as a call to make such a record would be, and its facts
/// are built anew from those that a restore keeps.
struct OpenedCopy {
    /// It has the id that it had, and the owner that it is to have.
    let record: GatedRecord
    /// Nil on the line that has only a secret's earlier value.
    let value: SecretBytes?
    let previous: SecretBytes?

    init(_ copy: RecordCopy, hasValue: Bool, id: RecordID, name: RecordName, facts json: JSON, _ opener: KitOpener)
        throws
    {
        let old = try RecordFacts(json: json, .refuseUnknown)
        var facts = RecordFacts(
            content: old.content, restrictions: Gate.withDefaults(try old.restrictions.checked(), for: name.owner),
            created: old.created, hasDefaultPolicy: old.hasDefaultPolicy, prints: old.prints)
        func open(_ part: [UInt8], version: Int) throws -> SecretBytes {
            try opener.open(part, as: RecordCopy.context(ofValue: version, of: id))
        }
        switch (old.content, name.kind) {
        case (.key(let key), .key) where key.isRecoverable:
            let material = try open(copy.value, version: 0)
            value = material
            previous = nil
            try old.attributes.checkSize()
            try Self.check(count: old.history?.revision ?? 0)
            try SecretChange(created: old.created, modified: old.history?.time).checkLimits()
            facts.content = .key(try Self.restored(key, holding: material, first: key.firstRecord ?? id))
            facts.attributes = old.attributes
            facts.history = try old.history.map {
                PolicyHistory(
                    first: try $0.first.checked(), firstPinEnforcer: nil, revision: $0.revision, time: $0.time)
            }
        case (.secret(let secret), .secret) where secret.isRecoverable:
            try Self.check(count: secret.version)
            try Gate.checkFitForSecret(facts.restrictions)
            value = try hasValue ? open(copy.value, version: secret.version) : nil
            previous = try hasValue && copy.previous.isEmpty ? nil : open(copy.previous, version: secret.version - 1)
            try SecretChange(value: previous).checkLimits()
            try SecretChange(
                value: value, label: secret.label, attributes: secret.attributes, contentType: secret.contentType,
                created: old.created, modified: secret.modified
            ).checkLimits()
        case (.key, _), (.secret, _): throw CryptographyError.notAuthentic
        }
        record = GatedRecord(id: id, owner: name.owner, alias: name.alias, facts: facts, payload: [])
    }

    private static func restored(_ key: KeyFacts, holding secret: SecretBytes, first: RecordID) throws -> KeyFacts {
        let id = try key.publicKey.map(HashFunction.sha256.hash) ?? [UInt8](hex: key.id)
        guard let id, id.count == 32, first.bytes.count <= RecordID.size, id.hex.isIdentical(to: key.id),
            try SoftwareEngine().isSound(KeyMaterial(secret: secret, publicKey: key.publicKey), as: key.type)
        else { throw CryptographyError.notAuthentic }
        return KeyFacts(
            id: key.id, type: key.type, purpose: try Gate.purpose(of: key.type, named: key.purpose), level: .software,
            publicKey: key.publicKey, origin: .restored,
            certificates: try CertificateChain(key.certificates ?? []).certificates(for: key), isUnattested: true,
            isRecoverable: true, firstRecord: first)
    }

    /// It must have room to go on counting.
    private static func check(count: Int) throws {
        guard (0..<1 << 48).contains(count) else { throw CryptographyError.notAuthentic }
    }
}
