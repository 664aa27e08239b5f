import CPKCS11
import KeystoreAPI

/// `C_SetAttributeValue` on an object of the token. Only a key's label and id can change, for all its objects at once.
struct Naming {
    private let entry: KeyEntry
    private let label: [UInt8]?
    private let id: [UInt8]?

    init(_ object: TokenObject, _ template: Template) throws {
        entry = object.entry
        // NSS names a key that it has just imported, and sends its certificate's subject along. It does the same whenever
        // it stores a certificate, with a label that may be made up, and there it takes a refusal in its stride.
        let subject = entry.isNameless && !entry.traits.isGenerated ? [CKA_SUBJECT] : []
        try object.attributes.requireSame(
            template, except: object.isIssuer ? [] : [CKA_LABEL, CKA_ID] + subject, else: CKR_ATTRIBUTE_READ_ONLY)
        label = try object.isIssuer ? nil : template.bytes(CKA_LABEL)
        id = try object.isIssuer ? nil : template.bytes(CKA_ID)
    }

    func perform(in library: Library) throws {
        let alias = try label.map(KeyEntry.alias)
        let attribute = try id.flatMap(KeyEntry.attribute)
        if let id, label == nil, library.renewal.awaits(id: id, of: entry) {
            return try library.renewal.finish(withID: id, of: entry)
        }
        // The label goes first, since it alone can still be refused.
        if let alias, label != entry.label { try library.token.rename(entry, to: alias) }
        // NSS sets its own id unasked. The key answers to that anyway, and a chosen one must not be lost.
        if let id, id != entry.id, id != entry.nssID { try library.token.choose(id: attribute, for: entry) }
    }
}
