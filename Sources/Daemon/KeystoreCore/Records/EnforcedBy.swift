import KeystoreAPI
import KeystoreTPMStructures

/// What stands behind each restriction. Users and servers trust this, so a new case claims nothing until it is named here.
extension GatedRecord {
    /// By the name of each field that restricts the record.
    func enforcedBy(userHasPasscode: Bool) -> [String: Enforcer] {
        restrictions.all.reduce(into: [:]) { $0[$1.name.rawValue] = enforcer(of: $1, userHasPasscode: userHasPasscode) }
    }

    private func enforcer(of restriction: Restriction, userHasPasscode: Bool) -> Enforcer? {
        switch restriction {
        case .accessibility(.always): nil
        case .accessibility(.afterFirstUnlock), .accessibility(.whenUnlocked): userHasPasscode ? .cryptography : .daemon
        // Any one method will do, so the weakest counts.
        case .authentication(let methods, _):
            wrappings.isInPasscodeClass && methods.allSatisfy(Self.isCryptographic) ? .cryptography : .daemon
        case .pinAttempts: facts.pin?.enforcer
        case .pcrs(let numbers): isUsedOnlyInTPM && holdAgainstRoot(PCRSelection(numbers)) ? .tpm : .daemon
        case .notBefore, .notAfter, .maxUses, .lease: .daemon
        }
    }

    private static func isCryptographic(_ method: Method) -> Bool {
        switch method {
        case .passcode: true
        // These answer only yes or no.
        case .fingerprint, .polkit, .presence: false
        }
    }

    /// The TPM checks PCRs only for what it does itself.
    private var isUsedOnlyInTPM: Bool {
        guard let key = try? key else { return false }
        let isHeld =
            switch key.type {
            case .p256, .p384, .rsa2048, .rsa3072, .rsa4096, .aes256, .hmacSha256: Gate.isInTPM(key.level)
            case .ed25519: false
            }
        return isHeld
            && Gate.operations(for: key.purpose).allSatisfy { operation in
                switch operation {
                case .sign, .unseal, .agree, .decrypt: true
                // Sealing needs the TPM or the public key alone, and certifying does not use the key.
                case .seal, .attest: true
                // It only wraps the key anew.
                case .restrict: true
                case .getSecret: false
                }
            }
    }

    /// Format 1 also took PCRs that anyone can reset, or into which nothing was measured.
    private func holdAgainstRoot(_ pcrs: PCRSelection) -> Bool {
        if facts.hasMeasuredPCRs { return true }
        guard let policy = facts.pcrPolicy, !pcrs.hasResettable else { return false }
        return (try? PolicyDigest(boundTo: pcrs, values: pcrs.initialValues))?.bytes != policy
    }
}
