/// As much of a key's description as an engine needs.
package struct KeyTemplate: Sendable {
    package let type: KeyType
    /// What the key's purpose allows.
    package let operations: [Operation]
    /// The PCRs that the key is bound to. When one has changed, a use fails with `KeystoreError.platformStateChanged`.
    package private(set) var pcrs: [Int]
    package let isImported: Bool
    /// The key is not always open, so once it is released nothing of it may stay in memory.
    package private(set) var isGated: Bool = false

    package init(_ type: KeyType, for purpose: KeyPurpose, pcrs: [Int] = [], isImported: Bool = false) {
        self.type = type
        self.operations = Gate.operations(for: purpose)
        self.pcrs = pcrs
        self.isImported = isImported
    }

    init(_ type: KeyType, _ purpose: KeyPurpose, _ restrictions: Restrictions, _ origin: KeyOrigin) {
        self.init(type, for: purpose, isImported: origin.isImport)
        for restriction in restrictions.all {
            switch restriction {
            case .pcrs(let numbers): pcrs = numbers
            case .accessibility(.afterFirstUnlock), .accessibility(.whenUnlocked), .pinAttempts: isGated = true
            case .authentication(let methods, _):
                for method in methods {
                    // These are passed before a key is opened, so no engine has a part in them.
                    switch method {
                    case .passcode, .fingerprint, .polkit, .presence: isGated = true
                    }
                }
            case .accessibility(.always), .notBefore, .notAfter, .maxUses, .lease: break
            }
        }
    }
}
