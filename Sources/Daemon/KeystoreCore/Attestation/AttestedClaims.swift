import KeystoreAPI
import KeystoreAttestation
import KeystoreCryptography
import KeystoreJSON

/// A key in the words of Android's attestation. If they leave out any of its policy, the whole policy goes along.
extension SoftwareClaim {
    /// Android's bits for the kinds of authenticator.
    private static let password: Int = 1
    private static let biometric: Int = 2

    init(_ record: GatedRecord, publicKey: PublicHalf) throws {
        self.init(publicKey: publicKey, owner: record.owner.description, created: record.facts.created)
        let key = try record.key
        guard let claimed = Gate.operations(for: key.purpose).compactMap({ Self.purpose(of: $0, with: key.type) }).first
        else { throw KeystoreError.unsupported(what: "evidence for a key of this kind") }
        purpose = claimed
        var isComplete = true
        for restriction in record.restrictions.all {
            switch restriction {
            case .notBefore(let time): notBefore = time
            case .notAfter(let time): notAfter = time
            case .maxUses(let count): maxUses = count
            case .accessibility(.always): break
            case .accessibility(.whenUnlocked): needsUnlockedDevice = true
            case .accessibility(.afterFirstUnlock), .pinAttempts, .pcrs, .lease: isComplete = false
            case .authentication(let methods, let seconds):
                var verifiesUser = true
                for method in methods {
                    switch method {
                    case .passcode: authenticators |= Self.password
                    case .fingerprint: authenticators |= Self.biometric
                    // Its dialog usually asks for the login password, which is not the device's own.
                    case .polkit:
                        authenticators |= Self.password
                        isComplete = false
                    case .presence: verifiesUser = false
                    }
                }
                // Any one method will do, so one that verifies nobody leaves nothing to claim.
                if verifiesUser {
                    authenticationTimeout = seconds
                } else {
                    authenticators = 0
                    isComplete = false
                }
            }
        }
        policy = isComplete ? nil : record.restrictions.policy.json.text
    }

    /// Nil where Android has no word for it.
    private static func purpose(of operation: Operation, with type: KeyType) -> Purpose? {
        switch type {
        case .aes256, .hmacSha256: nil
        case .p256, .p384, .rsa2048, .rsa3072, .rsa4096, .ed25519:
            switch operation {
            case .sign: .sign
            case .decrypt: .decrypt
            // A key pair unseals by agreeing.
            case .unseal, .agree: .agree
            case .seal, .attest, .restrict, .getSecret: nil
            }
        }
    }
}

extension GatedRecord {
    /// Whether a call that has passed the gates has just had the user's yes. A lasting approval does not show that.
    var provesPresence: Bool {
        restrictions.all.contains { restriction in
            switch restriction {
            case .authentication(let methods, let seconds): seconds == 0 && methods.allSatisfy(Self.needsPerson)
            case .notBefore, .notAfter, .maxUses, .lease, .pcrs, .accessibility, .pinAttempts: false
            }
        }
    }

    private static func needsPerson(_ method: Method) -> Bool {
        switch method {
        case .passcode, .fingerprint, .polkit, .presence: true
        }
    }
}
