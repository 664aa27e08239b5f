import KeystoreAPI
import KeystoreJSON

/// What making a key and importing one both say of it.
struct NewKey: Sendable {
    let owner: Owner?
    let alias: Alias
    let purpose: KeyPurpose?
    /// Nil asks for the best that the store has.
    let level: KeyLevel?
    let restrictions: Restrictions
    /// Set exactly when the policy has `pinAttempts`.
    let pin: WeakSecret?
    let requireTPMGuard: Bool
    let attributes: Attributes
    let isRecoverable: Bool

    init(from fields: inout Fields) throws {
        alias = try fields.required("alias")
        purpose = try fields.optional("purpose")
        level = try fields.optional("securityLevel")
        let policy = try fields.optional("policy") ?? Restrictions([])
        requireTPMGuard = try fields.optional("requireTPMGuard") ?? false
        owner = try fields.optional("owner")
        pin = try fields.optional("pin")
        attributes = try fields.optional("attributes") ?? Attributes()
        isRecoverable = try fields.optional("recoverable") ?? false

        restrictions = try policy.checked()
        try restrictions.checkFirstPin(pin)
        try require(!requireTPMGuard || pin != nil, "requireTPMGuard", "needs policy.pinAttempts")
        try attributes.checkSize()
    }
}
